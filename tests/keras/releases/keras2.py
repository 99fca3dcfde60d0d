"""Networks of the layers that Keras 2.0 to 2.3 had. Later releases run them too."""

from __future__ import annotations

import tempfile
from functools import partial
from typing import Any

import numpy as np

from .kit import (
    Fan,
    L,
    Network,
    backend,
    chain,
    floats,
    functional,
    gaps,
    graph,
    ids,
    keras,
    sequential,
    version,
    whole,
)

SAME, SEQUENCES = {"padding": "same"}, {"return_sequences": True}
ACTIVATIONS = ["relu", "tanh", "sigmoid", "hard_sigmoid", "softmax", "softplus", "softsign", "elu", "selu"]

chain("dense", floats(5), L.Dense(4, activation="relu"), L.Dropout(0.5), L.Dense(3), L.Activation("softmax"))
chain("noise", floats(4, 5), L.Dense(4, use_bias=False), L.GaussianNoise(0.5), L.SpatialDropout1D(0.5))
Fan("activations", floats(4, 5), *map(L.Activation, [*ACTIVATIONS, "exponential"]))
Fan("rectifiers", floats(4, 5), L.LeakyReLU(0.2), L.ELU(0.7), L.ThresholdedReLU(0.4), L.PReLU(shared_axes=[1]))
Fan("relu", floats(4, 5), L.ReLU(), L.ReLU(0.8), L.ReLU(1.0, negative_slope=0.1, threshold=0.3), L.Softmax(axis=1))
chain("reshapes", floats(6), L.RepeatVector(4), L.Reshape((2, -1, 4)), L.Permute((3, 1, 2)), L.Flatten())
norms = [{}, {"axis": 1, "epsilon": 0.1}, {"scale": False}, {"center": False}]
Fan("norm", floats(3, 4, 5), *(L.BatchNormalization(**options) for options in norms))

Fan("conv1d", floats(9, 2), L.Conv1D(4, 3), L.Conv1D(3, 2, strides=2), L.Conv1D(4, 3, dilation_rate=2))
Fan("conv1d-same", floats(8, 2), L.Conv1D(3, 4, **SAME), L.Conv1D(4, 3, strides=2, **SAME))
Fan("conv1d-causal", floats(8, 2), L.Conv1D(4, 3, padding="causal", dilation_rate=2))
Fan("separable1d", floats(8, 2), L.SeparableConv1D(5, 3, depth_multiplier=2))
Fan("local1d", floats(7, 2), L.LocallyConnected1D(4, 3, strides=2))
Fan("pool1d", floats(8, 2), L.MaxPooling1D(), L.AveragePooling1D(3, 2, **SAME), L.GlobalMaxPooling1D())
Fan("resize1d", floats(5, 2), L.ZeroPadding1D((1, 2)), L.Cropping1D((1, 2)), L.UpSampling1D(3))
chain("text-cnn", ids(8), L.Embedding(7, 4), L.Conv1D(5, 3), L.MaxPooling1D(2), L.Flatten(), L.Dense(2))
chain("masked-average", ids(6), L.Embedding(7, 4, mask_zero=True), L.GlobalAveragePooling1D())

for order in ("last", "first"):
    at = {"data_format": f"channels_{order}"}
    same = {**at, **SAME}
    image = floats(2, 8, 9) if order == "first" else floats(8, 9, 2)
    volume = floats(2, 5, 6, 7) if order == "first" else floats(5, 6, 7, 2)
    conv, transposed = partial(L.Conv2D, 4, **at), partial(L.Conv2DTranspose, 4, **at)
    chain(f"cnn-{order}", image, conv((3, 2), activation="relu"), L.MaxPooling2D(**at), L.Flatten(), L.Dense(3))
    chain(f"flatten-{order}", image, L.ZeroPadding2D(**at), L.Flatten(**at), L.Dense(3))
    Fan(f"conv2d-{order}", image, conv((2, 3), strides=(2, 3)), conv((3, 2), dilation_rate=2, use_bias=False))
    Fan(f"conv2d-same-{order}", image, conv((2, 4), **SAME), conv((3, 5), strides=2, **SAME))
    separable = L.SeparableConv2D(5, (3, 2), depth_multiplier=2, **at)
    Fan(f"separable-{order}", image, separable, L.DepthwiseConv2D((3, 2), depth_multiplier=2, **at))
    Fan(f"transposed-{order}", image, transposed((3, 2)), transposed((3, 2), strides=2))
    Fan(f"transposed-same-{order}", image, *(transposed(kernel, strides=2, **SAME) for kernel in ((3, 5), (2, 4))))
    padded = [transposed((3, 5), strides=2, output_padding=(1, 0), padding=padding) for padding in ("valid", "same")]
    Fan(f"transposed-padded-{order}", image, *padded)
    Fan(f"local2d-{order}", image, L.LocallyConnected2D(3, (3, 2), strides=(2, 3), **at))
    Fan(f"conv3d-{order}", volume, L.Conv3D(3, (2, 3, 4), **at), L.Conv3DTranspose(3, (1, 2, 3), **at))
    pools = (L.MaxPooling2D, L.AveragePooling2D)
    Fan(f"pool2d-{order}", image, *(pool((3, 2), (2, 1), **at) for pool in pools), L.GlobalAveragePooling2D(**at))
    Fan(f"pool2d-same-{order}", image, *(pool(size, 2, **same) for pool in pools for size in (2, 3)))
    Fan(f"pool3d-{order}", volume, L.MaxPooling3D((1, 2, 3), **at), L.GlobalMaxPooling3D(**at))
    edges = ((1, 0), (2, 3))
    Fan(f"resize2d-{order}", image, L.ZeroPadding2D(edges, **at), L.Cropping2D(edges, **at), L.UpSampling2D(**at))
    if (version, order) != ((3, 0), "first"):  # which resizes the wrong axes
        Fan(f"bilinear-{order}", image, *(L.UpSampling2D(size, interpolation="bilinear", **at) for size in (2, (2, 3))))
    frames = floats(4, *image.shape)
    Fan(f"convlstm-{order}", frames, L.ConvLSTM2D(3, (3, 2), **at), L.ConvLSTM2D(3, (3, 5), **same, **SEQUENCES))
chain("frames", floats(3, 5, 6, 2), L.TimeDistributed(L.Conv2D(4, (3, 2))), L.TimeDistributed(L.Flatten()), L.GRU(2))
chain("any-size", floats(8, 9, 2, free=2), L.Conv2D(4, (3, 5), strides=2, **SAME), L.UpSampling2D())

for cell in (L.SimpleRNN, L.GRU, L.LSTM):
    kind = cell().name.lower()
    chain(kind, floats(5, 3, free=1), cell(4, **SEQUENCES), cell(2))
    backwards = cell(4, go_backwards=True, **SEQUENCES)
    Fan(f"{kind}-options", floats(5, 3), backwards, cell(2, activation="softsign", unroll=True, use_bias=False))
    chain(f"{kind}-mask-zero", ids(6), L.Embedding(7, 3, mask_zero=True), cell(4, **SEQUENCES), cell(2))
    Fan(f"{kind}-masking", gaps(6, 3), (L.Masking(), cell(4, return_state=True, **SEQUENCES)), (L.Masking(), backwards))
Fan("gru-reset", floats(5, 3), L.GRU(4, reset_after=True), L.GRU(4, reset_after=False), L.GRU(4, implementation=2))
Fan("cells", floats(5, 3), L.RNN(L.GRUCell(4)), L.RNN([L.LSTMCell(4), L.GRUCell(2)], return_state=True))
both = partial(L.Bidirectional, L.LSTM(2, **SEQUENCES))
Fan("bidirectional", floats(5, 3), *(both(merge_mode=mode) for mode in ("concat", "sum", "mul", "ave", None)))
Fan("bidirectional-masked", gaps(6, 3), (L.Masking(), both()), (L.Masking(), both(), L.Bidirectional(L.GRU(3))))
chain("tagger", ids(6), L.Embedding(7, 3, mask_zero=True), L.LSTM(4, **SEQUENCES), L.TimeDistributed(L.Dense(2)))

pair = [floats(3, 4), floats(3, 4)]
Fan("merge", pair, L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum(), L.Concatenate(1))
Fan("merge-ranks", [floats(3, 4), floats(4)], L.Add(), L.Multiply())
Fan("dot", pair, L.Dot(1), L.Dot((2, 2)), L.Dot(-1, normalize=True))
Fan("dot-vectors", [floats(4), floats(4)], L.Dot(1), L.Dot(1, normalize=True))
Fan("dot-mixed", [floats(3, 4), floats(4)], L.Dot((2, 1)))
if version < (2, 2) and hasattr(keras.layers, "Merge"):  # Keras 1's layers, as Keras 2 still saved them
    Fan("legacy-merge", pair, *(L.Merge(mode=mode) for mode in ("sum", "concat", "dot")))
    Fan("legacy-dense", floats(5), L.Highway(activation="relu"), L.MaxoutDense(3))


@graph(ids(6), ids(6))
def merge_masked(a: Any, b: Any) -> Any:
    parts = [L.Embedding(7, 3, mask_zero=True)(a), L.Embedding(7, 3)(b)]
    return [L.GRU(2)(merge(parts)) for merge in (L.Add(), L.Concatenate())]


@graph(floats(5, 3), floats(4), floats(4))
def initial_state(x: Any, h: Any, c: Any) -> Any:
    return [*L.LSTM(4, return_state=True)(x, initial_state=[h, c]), L.GRU(4)(x, initial_state=h)]


@graph(ids(6, free=1), ids(5, free=1))
def seq2seq(source: Any, target: Any) -> Any:
    _, *state = L.LSTM(4, return_state=True)(L.Embedding(7, 3, mask_zero=True)(source))
    decoded = L.LSTM(4, **SEQUENCES)(L.Embedding(7, 3, mask_zero=True)(target), initial_state=state)
    return L.Dense(7, activation="softmax")(decoded)


@graph(floats(5, 3))
def bidirectional_state(x: Any) -> Any:
    _, *state = L.Bidirectional(L.LSTM(2, return_state=True))(x)
    return both()(x, initial_state=state)


@graph(floats(5), floats(5))
def shared_layer(a: Any, b: Any) -> Any:
    dense = L.Dense(5, activation="tanh").make()
    return L.Concatenate()([dense(dense(a)), dense(b)])


@graph(floats(5), floats(5))
def shared_sequential(a: Any, b: Any) -> Any:
    tower = sequential(floats(5), L.Dense(4), L.BatchNormalization(), L.Dense(3))
    return L.Concatenate()([tower(a), tower(b)])


@graph(floats(5), floats(5))
def shared_model(a: Any, b: Any) -> Any:
    inner = functional([floats(5)], lambda x: [L.Dense(2)(L.BatchNormalization()(L.Dense(4)(x))), L.Dense(3)(x)])
    return L.Concatenate()([*inner(a)[::-1], inner(b)[0]])


@whole(floats(5))
def nested_sequential() -> Any:
    encoder = sequential(floats(5), L.Dense(4), L.BatchNormalization(), L.Dense(3))
    return keras.models.Sequential([encoder, sequential(floats(3), L.Dense(4), L.PReLU()), L.Dense(2).make()])


def transfer(frozen: int | None) -> Any:
    """A nested model with one layer frozen, or all of it. That changes the order of its weights in the file."""
    base = functional([floats(4)], lambda x: L.Dense(4)(L.Dense(4)(L.BatchNormalization()(L.Dense(4)(x)))))
    (base if frozen is None else base.layers[frozen]).trainable = False
    return functional([floats(4)], lambda x: L.Dense(2)(base(x)))


for name, frozen in {"whole": None, "dense": 1, "norm": 2}.items():
    Network(f"frozen-{name}", [floats(4)], partial(transfer, frozen))


@graph(floats(3, 5))
def distributed_model(x: Any) -> Any:
    return keras.layers.TimeDistributed(sequential(floats(5), L.Dense(4), L.BatchNormalization(), L.Dense(2)))(x)


@graph(floats(5))
def training_argument(x: Any) -> Any:
    return L.BatchNormalization()(L.Dropout(0.5)(x, training=False), training=False)


@graph(floats(5))
def mobilenet_relu6(x: Any) -> Any:
    def relu6(x: Any) -> Any:
        return keras.backend.relu(x, max_value=6)

    return L.Activation(relu6 if version < (3,) else "relu6")(L.Multiply()([L.Add()([x, x, x, x]), L.Dense(5)(x)]))


@whole(floats(5))
def trained() -> Any:
    model = sequential(floats(5), L.Dense(4, kernel_regularizer="l2", kernel_constraint="max_norm"), L.Dense(2))
    model.compile("adam", "mse", metrics=["accuracy"])
    model.train_on_batch(np.ones((2, 5)), np.ones((2, 2)))
    return model


def cudnn_twin(build: Any, model: Any) -> Any:
    """Keras converts the weights of CuDNN layers when it loads them into plain ones."""
    twin = build()
    with tempfile.TemporaryDirectory() as folder:
        model.save_weights(f"{folder}/weights.h5")
        twin.load_weights(f"{folder}/weights.h5")
    return twin


def cudnn(kind: str, plain: bool, wrap: Any) -> Any:
    import tensorflow as tf

    if plain:
        options = {"reset_after": True} if kind == "GRU" else {}
        cell = partial(getattr(keras.layers, kind), recurrent_activation="sigmoid", **options)
    else:
        cell = getattr(keras.layers if hasattr(keras.layers, "CuDNNGRU") else tf.compat.v1.keras.layers, f"CuDNN{kind}")
        if hasattr(keras.backend, "set_session"):  # so that the weights can be set with no kernel for the layer
            config = tf.ConfigProto(graph_options=tf.GraphOptions(place_pruned_graph=True))
            keras.backend.set_session(tf.Session(config=config))
    return functional([floats(5, 3)], lambda x: cell(2, go_backwards=True)(wrap(cell(4, **SEQUENCES))(x)))


if backend == "tensorflow" and version < (2, 3):
    for kind in ("LSTM", "GRU"):
        for name, wrap in {"": lambda layer: layer, "-bidirectional": keras.layers.Bidirectional}.items():
            twin = partial(cudnn_twin, partial(cudnn, kind, True, wrap))
            Network(f"cudnn-{kind.lower()}{name}", [floats(5, 3)], partial(cudnn, kind, False, wrap), twin)
