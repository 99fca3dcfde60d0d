"""Seeded random ops."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values

SEEDS = {"seed": 7, "seed2": -3}
SEED = [5, -11]
STREAM = [np.array([99], np.uint64), np.array([2**64 - 1, 4], np.uint64), 1]  # The counter carries.


def generator(start: tf.Tensor) -> list[tf.Tensor]:
    handle = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[3], shared_name="generator")
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=start)]):
        before = tf.raw_ops.RngReadAndSkip(resource=handle, alg=1, delta=np.uint64(3))
    with tf.control_dependencies([before]):
        return [before, tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.int64)]


def cases() -> Iterator[Case]:
    for dtype in [tf.float32, tf.float64, tf.float16, tf.bfloat16]:
        for name in ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"]:
            yield op(name, [3, 7], dtype=dtype, **SEEDS)
    for name in ["StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"]:
        yield op(name, [9], SEED)
        yield op(name + "V2", [9], *STREAM)
    for dtype in [np.int32, np.int64]:
        yield op("RandomUniformInt", [9], dtype(-5), dtype(1000), **SEEDS)
        yield op("StatelessRandomUniformInt", [9], SEED, dtype(-5), dtype(1000))
        yield op("StatelessRandomUniformFullIntV2", [5], *STREAM, dtype=dtype)
    yield refused(op("RandomUniformInt", [2], 3, 3))
    yield refused(op("RandomUniform", [-2], dtype=tf.float32))
    yield op("StatelessRandomGetKeyCounter", SEED)
    yield op("Multinomial", values(2, 5, high=-2), 7, **SEEDS)
    yield op("StatelessMultinomial", [[0.0, -np.inf, 1.0]], 9, SEED, output_dtype=tf.int32)
    yield op("RandomShuffle", values(9, 2), **SEEDS)
    yield op("StatelessShuffle", values(9, dtype=tf.string), *STREAM)
    yield graph("Generator", generator, np.array([-1, 0, 5]))
    for dtype in [np.float16, np.float32, np.float64]:
        yield op("RandomGamma", [4], np.array([0.3, 1, 5], dtype), **SEEDS)
        yield op("RandomPoissonV2", [4], np.array([0, 2.5, 40], dtype), **SEEDS)
    yield op("StatelessRandomGammaV2", [4, 3], SEED, [0.3, 1.0, 5.0])
    yield op("StatelessRandomGammaV3", [4, 3], *STREAM, [0.3, 1.0, 5.0])
    yield op("StatelessRandomPoisson", [4, 2], SEED, [2.5, 400.0], dtype=tf.int32)
