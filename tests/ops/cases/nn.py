"""Matmuls, convolutions, pooling and normalization."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values

IMAGE = values(2, 6, 5, 3)
VOLUME = values(1, 4, 3, 5, 2)
ONES = [1, 1, 1, 1]


def matmuls() -> Iterator[Case]:
    for dtype in (np.float32, np.float64, np.int32, np.complex64):
        yield op("MatMul", values(3, 7, dtype=dtype), values(5, 7, dtype=dtype), transpose_b=True)
    yield op("MatMul", values(3, 0), values(0, 2))
    yield refused(op("MatMul", values(3, 4), values(5, 2)))
    yield op("BatchMatMulV2", values(2, 1, 4, 3, dtype=np.complex64), values(3, 4, 2, dtype=np.complex64), adj_x=True)
    yield op("Einsum", (values(2, 3, 4), values(4, 5)), equation="...ij,jk->k...i")
    yield op("Einsum", (values(3, 3, 2),), equation="iij->j")


def windows() -> Iterator[Case]:
    for padding in ("SAME", "VALID"):
        yield op("Conv2D", IMAGE, values(3, 2, 3, 4), strides=[1, 2, 1, 1], padding=padding)
        yield op("DepthwiseConv2dNative", IMAGE, values(3, 3, 3, 2), strides=[1, 2, 2, 1], padding=padding)
        yield op("Conv3D", VOLUME, values(2, 2, 3, 2, 3), strides=[1, 2, 1, 1, 1], padding=padding)
        for kind in ("Max", "Avg"):
            yield op(f"{kind}Pool", IMAGE, ksize=[1, 3, 2, 1], strides=[1, 2, 2, 1], padding=padding)
            yield op(f"{kind}Pool3D", VOLUME, ksize=[1, 2, 2, 3, 1], strides=[1, 1, 2, 2, 1], padding=padding)
    yield op("Conv2D", IMAGE, values(2, 2, 3, 1), strides=ONES, padding="SAME", dilations=[1, 2, 3, 1])
    yield op(
        "Conv2D",
        IMAGE,
        values(2, 2, 3, 1),
        strides=ONES,
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 2, 0, 0, 1, 0, 0],
    )
    yield refused(op("Conv2D", IMAGE, values(1, 1, 2, 4), strides=ONES, padding="SAME"))
    yield op("Conv2DBackpropInput", [2, 11, 10, 2], values(3, 3, 2, 3), IMAGE, strides=[1, 2, 2, 1], padding="SAME")
    yield op("MaxPoolV2", IMAGE, [1, 2, 2, 1], [1, 2, 1, 1], padding="SAME")
    yield op("MaxPoolWithArgmax", IMAGE, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


def normalizations() -> Iterator[Case]:
    statistics = values(4, 3, low=0.5, high=2)
    for trains in (False, True):
        norm = tf.compat.v1.nn.fused_batch_norm
        yield graph("FusedBatchNormV3", lambda *x, f=norm, t=trains: f(*x, is_training=t)[0], IMAGE, *statistics)
    yield op("LRN", IMAGE, depth_radius=1, alpha=0.3, beta=0.75)
    yield op("Softmax", values(3, 20, low=-90, high=90))
    yield op("LogSoftmax", values(3, 20, dtype=np.float64))


def cases() -> Iterator[Case]:
    for group in (matmuls, windows, normalizations):
        yield from group()
