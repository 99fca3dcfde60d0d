"""Networks for Keras 1."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .kit import Fan, L, Network, chain, floats, functional, gaps, graph, ids, keras, sequential, whole

SAME, FULL, SEQUENCES = {"border_mode": "same"}, {"border_mode": "full"}, {"return_sequences": True}
ACTIVATIONS = ["relu", "tanh", "sigmoid", "hard_sigmoid", "softmax", "softplus", "softsign", "elu", "linear"]


def merge(mode: str, **options: Any) -> Any:
    return lambda inputs: keras.layers.merge(inputs, mode=mode, **options)


chain("dense", floats(5), L.Dense(4, activation="relu"), L.Dropout(0.5), L.Dense(3), L.Activation("softmax"))
chain("no-bias", floats(5), L.Dense(4, bias=False), L.GaussianNoise(1.0), L.ActivityRegularization(l1=0.1))
chain("frozen", floats(5), L.Dense(4, trainable=False), L.BatchNormalization(trainable=False), L.Dense(2))
Fan("activations", floats(4, 5), *map(L.Activation, ACTIVATIONS))
Fan("rectifiers", floats(4, 5), L.LeakyReLU(0.2), L.ELU(0.7), L.ThresholdedReLU(0.4), L.PReLU())
Fan("srelu", floats(4, 5), L.SReLU(), L.ParametricSoftplus())
Fan("shared-axes", floats(3, 4, 5), *(make(shared_axes=[1, 2]) for make in (L.PReLU, L.SReLU, L.ParametricSoftplus)))
Fan("highway", floats(5), L.Highway(activation="relu"), L.Highway(), L.Highway(bias=False))
Fan("maxout", floats(5), L.MaxoutDense(3, nb_feature=4), L.MaxoutDense(2, bias=False))
chain("reshapes", floats(6), L.RepeatVector(4), L.Reshape((2, 3, 4)), L.Permute((3, 1, 2)), L.Flatten())
chain("norm-dense", floats(5), L.Dense(4), L.BatchNormalization(epsilon=0.1))
chain("norm-axis1", floats(3, 4, 5), L.BatchNormalization(axis=1, epsilon=0.1))
for mode in (1, 2):
    Fan(f"norm-mode{mode}", floats(5), L.BatchNormalization(mode=mode, epsilon=0.1))
    Fan(f"norm-mode{mode}-image", floats(3, 4, 5), *(L.BatchNormalization(mode=mode, axis=axis) for axis in (1, -1)))

Fan("conv1d", floats(9, 2), L.Convolution1D(4, 3), L.Convolution1D(3, 2, subsample_length=2, activation="tanh"))
Fan("conv1d-square", floats(9, 3), L.Convolution1D(3, 3), L.Convolution1D(3, 1))
Fan("conv1d-same", floats(8, 2), *(L.Convolution1D(5, n, subsample_length=s, **SAME) for n in (3, 4) for s in (1, 2)))
Fan("conv1d-full", floats(8, 2), L.Convolution1D(4, 3, **FULL))
Fan("atrous1d", floats(9, 2), *(L.AtrousConvolution1D(4, 3, atrous_rate=2, **border) for border in ({}, SAME)))
Fan("local1d", floats(7, 2), L.LocallyConnected1D(4, 3), L.LocallyConnected1D(3, 2, subsample_length=2))
Fan("pool1d", floats(9, 2), L.MaxPooling1D(), L.AveragePooling1D(3, stride=2), L.MaxPooling1D(3, stride=1))
Fan("pool1d-same", floats(8, 2), L.MaxPooling1D(3, stride=2, **SAME), L.AveragePooling1D(2, **SAME))
Fan("global1d", floats(5, 2), L.GlobalMaxPooling1D(), L.GlobalAveragePooling1D())
Fan("resize1d", floats(5, 2), L.ZeroPadding1D(2), L.ZeroPadding1D((1, 2)), L.Cropping1D((1, 2)), L.UpSampling1D(3))
Fan("pad1d-dict", floats(5, 2), L.ZeroPadding1D({"left_pad": 2}))
chain("text-cnn", ids(8), L.Embedding(7, 4), L.Convolution1D(5, 3), L.MaxPooling1D(2), L.Flatten(), L.Dense(2))

for order in ("th", "tf"):
    at = {"dim_ordering": order}
    same = {**at, **SAME}
    image = floats(2, 8, 9) if order == "th" else floats(8, 9, 2)
    volume = floats(2, 5, 6, 7) if order == "th" else floats(5, 6, 7, 2)
    conv = partial(L.Convolution2D, 4, **at)
    norm = L.BatchNormalization(axis=1 if order == "th" else -1)
    chain(f"cnn-{order}", image, conv(3, 2, activation="relu"), L.MaxPooling2D(**at), L.Flatten(), L.Dense(3))
    chain(f"vgg-{order}", image, L.ZeroPadding2D(**at), conv(3, 3), norm, L.Activation("relu"), conv(1, 1), L.Flatten())
    Fan(f"conv2d-{order}", image, conv(3, 2), conv(2, 3, subsample=(2, 3)), conv(1, 3, bias=False))
    Fan(f"conv2d-same-{order}", image, conv(3, 5, **SAME), conv(2, 4, **SAME))
    Fan(f"conv2d-strided-{order}", image, *(conv(*k, subsample=(2, 3), **SAME) for k in ((3, 5), (2, 4), (1, 1))))
    Fan(f"conv2d-full-{order}", image, conv(3, 2, **FULL), conv(2, 3, subsample=(2, 2), **FULL))
    atrous = partial(L.AtrousConvolution2D, 4, atrous_rate=(2, 2), **at)
    Fan(f"atrous2d-{order}", image, atrous(3, 2), atrous(3, 5, **SAME))
    Fan(f"atrous2d-even-{order}", image, atrous(2, 4, **SAME))
    separable = partial(L.SeparableConvolution2D, 5, 3, 2, **at)
    Fan(f"separable-{order}", image, separable(), separable(depth_multiplier=2, subsample=(2, 2), **SAME))
    for name, kernel, size, options in [
        ("valid", (3, 2), (10, 10), {}),
        ("strided", (3, 2), (17, 18), {"subsample": (2, 2)}),
        ("same", (3, 5), (16, 18), {"subsample": (2, 2), **SAME}),
        ("same-odd", (3, 5), (15, 17), {"subsample": (2, 2), **SAME}),
        ("longer", (3, 2), (18, 19), {"subsample": (2, 2)}),
    ]:
        shape = (3, 4, *size) if order == "th" else (3, *size, 4)
        chain(f"deconv-{name}-{order}", image, L.Deconvolution2D(4, *kernel, output_shape=shape, **options, **at))
    Fan(f"local2d-{order}", image, L.LocallyConnected2D(3, 3, 2, subsample=(2, 3), **at))
    conv3d = partial(L.Convolution3D, 3, 2, 3, 4)
    Fan(f"conv3d-{order}", volume, conv3d(**at), conv3d(subsample=(2, 1, 2), **at))
    Fan(f"conv3d-same-{order}", volume, conv3d(**same), conv3d(subsample=(2, 2, 2), **same))
    pools = (L.MaxPooling2D, L.AveragePooling2D)
    Fan(f"pool2d-{order}", image, *(pool((3, 2), strides, **at) for pool in pools for strides in (None, (2, 1))))
    windows = [((2, 2), None), ((3, 3), (2, 2)), ((3, 3), (1, 1)), ((5, 4), (1, 2))]
    Fan(f"pool2d-same-{order}", image, *(pool(*window, **same) for pool in pools for window in windows))
    Fan(f"pool3d-{order}", volume, L.MaxPooling3D((1, 2, 3), **at), L.AveragePooling3D((2, 3, 2), (1, 2, 2), **at))
    Fan(f"global2d-{order}", image, L.GlobalMaxPooling2D(**at), L.GlobalAveragePooling2D(**at))
    hint = conv(1, 1)  # padding, cropping and upsampling do not save their dim_ordering
    Fan(f"pad2d-{order}", image, hint, *(L.ZeroPadding2D(p, **at) for p in ((1, 2), (1, 0, 2, 3), {"top_pad": 1})))
    Fan(f"crop2d-{order}", image, hint, L.Cropping2D(((1, 2), (3, 1)), **at))
    Fan(f"up2d-{order}", image, hint, L.UpSampling2D((2, 3), **at))
    crop = (L.Cropping3D(((1, 2), (2, 1), (1, 3)), **at), L.Convolution3D(3, 1, 1, 1, **at))
    Fan(f"resize3d-{order}", volume, L.ZeroPadding3D((1, 2, 3), **at), L.UpSampling3D((1, 2, 3), **at), crop)
    frames = floats(4, *image.shape)
    chain(f"frames-{order}", frames, L.TimeDistributed(conv(3, 2)), L.TimeDistributed(L.Flatten()), L.Flatten())
    chain(f"convlstm-{order}", frames, L.ConvLSTM2D(3, 3, 2, **same, **SEQUENCES))

for cell in (L.SimpleRNN, L.GRU, L.LSTM):
    kind = cell().name.lower()
    for less in ("cpu", "mem", "gpu"):
        chain(f"{kind}-{less}", floats(5, 3), cell(4, consume_less=less, **SEQUENCES), cell(2, consume_less=less))
    backwards = cell(4, go_backwards=True, **SEQUENCES)
    Fan(f"{kind}-options", floats(5, 3), backwards, cell(2, activation="softsign", unroll=True, dropout_W=0.5))
    chain(f"{kind}-mask-zero", ids(6), L.Embedding(7, 3, mask_zero=True), cell(4, **SEQUENCES), cell(2))
    Fan(f"{kind}-masking", gaps(6, 3), (L.Masking(), cell(4, **SEQUENCES)), (L.Masking(), backwards))
chain("inner-activation", floats(5, 3), L.GRU(4, inner_activation="sigmoid", **SEQUENCES))
chain("any-length", floats(5, 3, free=1), L.LSTM(4, consume_less="gpu"), L.Dense(2))
chain("embedding-dropout", ids(6), L.Embedding(7, 3, dropout=0.3), L.Flatten())
both = partial(L.Bidirectional, L.LSTM(2, **SEQUENCES))
Fan("bidirectional", floats(5, 3), *(both(merge_mode=mode) for mode in ("concat", "sum", "mul", "ave")))
chain("bidirectional-masked", ids(6), L.Embedding(7, 3, mask_zero=True), both(), L.Bidirectional(L.GRU(3)))
chain("seq2seq", floats(5, 3), L.LSTM(4), L.RepeatVector(2), L.GRU(3, **SEQUENCES), L.TimeDistributed(L.Dense(2)))
chain("distributed-dense", floats(5, 3), L.TimeDistributedDense(4, activation="tanh"), L.Activation("softmax"))

pair = [floats(3, 4), floats(3, 4)]
Fan("merge", pair, *map(merge, ("sum", "mul", "ave", "max", "concat")), merge("concat", concat_axis=1))
Fan("merge-three", [floats(4)] * 3, *map(merge, ("sum", "mul", "ave", "max", "concat")))
for mode in ("dot", "cos"):
    Fan(f"merge-{mode}", pair, merge(mode), merge(mode, dot_axes=1), merge(mode, dot_axes=(2, 2)))
    Fan(f"merge-{mode}-vectors", [floats(4), floats(4)], merge(mode, dot_axes=1))
Fan("merge-dot-mixed", [floats(3, 4), floats(4, 2)], merge("dot", dot_axes=(2, 1)))


def branches(mode: str) -> Any:
    parts = [sequential(floats(n), L.Dense(4), L.BatchNormalization()) for n in (5, 3)]
    return keras.models.Sequential([keras.layers.Merge(parts, mode=mode, dot_axes=1), L.Activation("tanh").make()])


for mode in ("sum", "mul", "ave", "max", "concat", "dot", "cos"):
    Network(f"branches-{mode}", [floats(5), floats(3)], partial(branches, mode))


@whole(floats(5), floats(3), ids(6))
def branches_nested() -> Any:
    text = sequential(ids(6), L.Embedding(7, 3), L.LSTM(2))
    return keras.models.Sequential([keras.layers.Merge([branches("sum"), text], mode="concat"), L.Dense(2).make()])


@graph(ids(6), ids(6))
def merge_masked(a: Any, b: Any) -> Any:
    parts = [L.Embedding(7, 3, mask_zero=True)(a), L.Embedding(7, 3)(b)]
    return [L.GRU(2)(merge(mode)(parts)) for mode in ("sum", "concat")]


@graph(floats(5), floats(5))
def shared_layer(a: Any, b: Any) -> Any:
    dense = L.Dense(5, activation="tanh").make()
    return merge("concat")([dense(dense(a)), dense(b)])


@graph(floats(5), floats(5))
def shared_sequential(a: Any, b: Any) -> Any:
    tower = sequential(floats(5), L.Dense(4, activation="tanh"), L.Dense(3))
    return merge("concat")([tower(a), tower(b)])


@graph(floats(5))
def nested_model(x: Any) -> Any:
    inner = functional([floats(5)], lambda x: [L.Dense(2)(L.BatchNormalization()(L.Dense(4)(x))), L.Dense(3)(x)])
    return merge("concat")(inner(x)[::-1])


@whole(floats(5))
def nested_sequential() -> Any:
    encoder = sequential(floats(5), L.Dense(4), L.BatchNormalization(), L.Dense(3))
    return keras.models.Sequential([encoder, sequential(floats(3), L.Dense(4), L.PReLU()), L.Dense(2).make()])


@whole(floats(5))
def nested_frozen() -> Any:
    base = sequential(floats(5), L.Dense(4), L.BatchNormalization(), L.Dense(4), L.Dense(4))
    base.layers[2].trainable = False
    return keras.models.Sequential([base, L.Dense(2).make()])


@whole(floats(5))
def trained() -> Any:
    model = sequential(floats(5), L.Dense(4, W_regularizer="l2", W_constraint="maxnorm"), L.Dense(2))
    model.compile("adam", "mse", metrics=["accuracy"])
    model.train_on_batch(np.ones((2, 5)), np.ones((2, 2)))
    return model
