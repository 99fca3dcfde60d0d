"""Networks of what tf.keras and Keras 3 added: ops as layers, attention and preprocessing."""

from __future__ import annotations

from typing import Any

import numpy as np

from .kit import Fan, Feed, L, backend, chain, floats, gaps, graph, ids, keras, version, whole

ROW = np.linspace(-1, 2, 4, dtype="float32")
MATRIX = np.linspace(-1, 2, 8, dtype="float32").reshape(4, 2)
BLOCK = floats(3, 4)

Fan("op-operators", BLOCK, lambda x: x + 1, lambda x: 2 - x, lambda x: x * ROW, lambda x: -x / 255.0, lambda x: x**2)
Fan("op-pairs", [BLOCK, BLOCK], lambda p: p[0] - p[1], lambda p: p[0] * p[1] + p[0], lambda p: p[0] > p[1])
Fan("op-slices", BLOCK, lambda x: x[:, 0], lambda x: x[:, ::-1, None], lambda x: x[:, -1, ::2])
Fan("op-ellipsis", BLOCK, lambda x: x[..., 1:3])

if version < (3,):
    import tensorflow as tf

    Fan("op-unary", BLOCK, tf.abs, tf.exp, tf.square, tf.tanh, tf.sigmoid, tf.nn.relu6, tf.identity, tf.math.erf)
    Fan("op-nn", BLOCK, tf.nn.softmax, tf.nn.leaky_relu, tf.nn.swish, lambda x: tf.nn.l2_normalize(x, 1))
    Fan("op-limits", BLOCK, lambda x: tf.clip_by_value(x, -0.5, 0.2), lambda x: tf.where(x > 0, x, tf.zeros_like(x)))
    Fan("op-cast", BLOCK, lambda x: tf.cast(x * 3, tf.int32), lambda x: tf.one_hot(tf.argmax(x, 2), 4))
    Fan("op-reduce", BLOCK, lambda x: tf.reduce_mean(x, 1), lambda x: tf.reduce_max(x, [1, 2], keepdims=True))
    Fan("op-reshape", BLOCK, lambda x: tf.reshape(x, [-1, 12]), lambda x: tf.reshape(x, [tf.shape(x)[0], 2, -1]))
    Fan("op-axes", BLOCK, lambda x: tf.transpose(x, [0, 2, 1]), lambda x: tf.squeeze(tf.expand_dims(x, 1), 1))
    Fan("op-join", BLOCK, lambda x: tf.concat([x, x * 2], -1), lambda x: tf.stack([x, -x], 1))
    Fan("op-split", BLOCK, lambda x: tf.split(x, 2, -1), lambda x: tf.unstack(x, axis=1))
    Fan("op-split-sizes", BLOCK, lambda x: L.Concatenate()(tf.split(x, [1, 3], 2)[::-1]))
    Fan("op-gather", BLOCK, lambda x: tf.gather(x, [2, 0], axis=1), lambda x: tf.tile(x, [1, 2, 1]))
    Fan("op-pad", BLOCK, lambda x: tf.pad(x, [[0, 0], [1, 2], [0, 1]], "REFLECT"), lambda x: tf.pad(x, [[0, 0]] * 3))
    Fan("op-matmul", BLOCK, lambda x: tf.matmul(x, x, transpose_b=True), lambda x: tf.matmul(x[:, 0], MATRIX))
    if version < (2, 4):  # TFOpLambda does not save einsum's operands
        Fan("op-einsum", BLOCK, lambda x: tf.einsum("bij,bkj->bik", x, x))
    Fan("op-keywords", BLOCK, lambda x: tf.subtract(x=ROW, y=x), lambda x: tf.maximum(x, y=tf.constant(ROW)))
    Fan("op-backend", BLOCK, lambda x: keras.backend.sum(x, axis=1), lambda x: keras.backend.sqrt(x))
    Fan("op-image", floats(3, 4, 4), lambda x: tf.image.resize(x, (5, 7)), lambda x: tf.nn.depth_to_space(x, 2))
    Fan("op-preprocess", floats(3, 4, 3), keras.applications.resnet50.preprocess_input)
    Fan("op-masked", gaps(6, 3), (L.Masking(), lambda x: x * 2.0 + 1.0, L.GRU(2)))
    Fan("time-major", floats(3, 4), L.LSTM(2, time_major=True, return_sequences=True))
else:
    ops = keras.ops
    Fan("op-unary", BLOCK, ops.abs, ops.exp, ops.square, ops.tanh, ops.sigmoid, ops.relu6, ops.softmax, ops.gelu)
    Fan("op-limits", BLOCK, lambda x: ops.clip(x, -0.5, 0.2), lambda x: ops.where(x > 0, x, ops.zeros_like(x)))
    Fan("op-cast", BLOCK, lambda x: ops.cast(x * 3, "int32"), lambda x: ops.one_hot(ops.argmax(x, 2), 4))
    Fan("op-reduce", BLOCK, lambda x: ops.mean(x, 1), lambda x: ops.max(x, (1, 2), keepdims=True))
    Fan("op-axes", BLOCK, lambda x: ops.transpose(x, (0, 2, 1)), lambda x: ops.squeeze(ops.expand_dims(x, 1), 1))
    Fan("op-join", BLOCK, lambda x: ops.concatenate([x, x * 2], -1), lambda x: ops.stack([x, -x], 1))
    Fan("op-split", BLOCK, lambda x: ops.split(x, 2, -1), lambda x: ops.reshape(x, (-1, 12)))
    Fan("op-matmul", BLOCK, lambda x: ops.matmul(x, MATRIX), lambda x: ops.einsum("bij,bkj->bik", x, x))

Fan("new-activations", BLOCK, *map(L.Activation, ["swish", "gelu", "mish", "leaky_relu", "hard_silu"]))
Fan("layer-norm", BLOCK, L.LayerNormalization(), L.LayerNormalization([1, 2], scale=False))
Fan("other-norms", BLOCK, L.GroupNormalization(2), L.UnitNormalization())
Fan("renorm", BLOCK, L.BatchNormalization(renorm=True))
Fan("grouped", floats(6, 7, 4), L.Conv2D(6, (3, 2), groups=2), L.GlobalAveragePooling2D(keepdims=True))
Fan("new-conv1d", floats(6, 2), L.Conv1DTranspose(4, 3, 2, "same"), L.DepthwiseConv1D(3, depth_multiplier=2))
Fan("einsum", BLOCK, L.EinsumDense("abc,cde->abde", (3, 2, 5), bias_axes="de"))
Fan("backward-layer", BLOCK, L.Bidirectional(L.LSTM(2), backward_layer=L.GRU(3, go_backwards=True)))
pair = [floats(3, 4), floats(5, 4)]
Fan("attention", pair, L.Attention(), L.Attention(use_scale=True), L.AdditiveAttention())
Fan("attention-causal", [BLOCK, BLOCK], lambda p: L.Attention()(p, use_causal_mask=True))
if version < (2, 10):  # Keras 2.13 takes this option, but does not save it
    Fan("attention-causal-option", [BLOCK, BLOCK], L.Attention(causal=True))
heads = L.MultiHeadAttention(2, 3)
Fan("heads-value-dim", pair, lambda p: L.MultiHeadAttention(2, 3, value_dim=5)(*p))
Fan("heads", pair, lambda p: heads(*p), lambda p: heads(query=p[0], value=p[1], return_attention_scores=True))
Fan("heads-causal", BLOCK, lambda x: heads(x, x, use_causal_mask=True))
embedded = L.Embedding(7, 4, mask_zero=True)
Fan("attention-masked", ids(6), (embedded, lambda x: L.Attention()([x, x])), (embedded, lambda x: heads(x, x)))


@graph(floats(4), floats(4))
def dictionaries(a: Any, b: Any) -> Any:
    y, x = floats(4).tensor(), floats(4).tensor()
    inner = keras.Model({"y": y, "x": x}, {"q": L.Dense(2)(y), "p": L.Dense(3)(x)})
    outputs = inner({"x": a, "y": b})
    return L.Concatenate()([outputs["q"], outputs["p"]])


@whole(floats(5))
def deferred_sequential() -> Any:
    model = keras.Sequential([L.Dense(4).make(), L.Dense(2).make()])
    model.build((None, 5))
    return model


def adapted(layer: Any, data: Any) -> Any:
    def apply(x: Any) -> Any:
        made = layer.make()
        made.adapt(np.array(data))
        return made(x)

    return apply


if version >= (2, 2):
    image = floats(6, 7, 2)
    Fan("rescaling", image, L.Rescaling(0.5), L.Rescaling(0.25, offset=-1))
    Fan("resizing", image, L.Resizing(4, 9), L.Resizing(4, 9, "nearest"), L.CenterCrop(3, 4))
    chain("augmentation", image, L.RandomFlip(), L.RandomRotation(0.2), L.RandomZoom(0.2), L.RandomContrast(0.2))
    Fan("normalization", floats(2), adapted(L.Normalization(), MATRIX), L.Normalization(mean=[1, 2], variance=[3, 4]))
    Fan("discretization", floats(4), L.Discretization([-0.5, 0.0, 1.0]))
    Fan("encoding", ids(5), *(L.CategoryEncoding(7, output_mode=mode) for mode in ("multi_hot", "count")))

if version >= (2, 2) and backend == "tensorflow":  # tables and strings need TensorFlow
    words = Feed((2,), ["a", "b", "", "zebra", "c", "a"], "string")
    lines = Feed((1,), ["The cat, the DOG!", "a bird", "dog sat on the mat now"], "string")
    corpus = [["the cat sat"], ["the dog sat"], ["the dog"], ["the"]]
    Fan("integer-lookup", ids(5), L.IntegerLookup(vocabulary=[5, 2, 3]))
    Fan("integer-adapted", ids(5), adapted(L.IntegerLookup(), [4, 4, 4, 1, 1, 6]))
    Fan("string-lookup", words, L.StringLookup(vocabulary=["c", "a"]))
    Fan("string-adapted", words, adapted(L.StringLookup(output_mode="multi_hot"), ["b", "b", "a"]))
    Fan("hashing", words, L.Hashing(5), L.Hashing(5, salt=[3, 4]))
    if version >= (2, 13):  # Keras 2.6 takes this vocabulary, but does not save it
        Fan("text-given", lines, L.TextVectorization(vocabulary=["dog", "the"], output_sequence_length=5))
    Fan("text-adapted", lines, (adapted(L.TextVectorization(output_sequence_length=5), corpus), L.Embedding(7, 2)))
    Fan("text-bigrams", lines, adapted(L.TextVectorization(ngrams=2, output_mode="count"), corpus))
    weighted = L.TextVectorization(output_mode="tf_idf" if version >= (2, 6) else "tf-idf")
    Fan("text-tf-idf", lines, adapted(weighted, corpus))
