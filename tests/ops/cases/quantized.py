"""Quantization, its imitation in floats, and the layers of 8-bit graphs."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values

X = values(3, 4)
IMAGES = values(1, 4, 3, 2)
RAW = tf.raw_ops
WINDOW = {"strides": [1, 2, 2, 1], "padding": "SAME"}


def plain(results: Any) -> list[tf.Tensor]:
    """Quantized tensors as their integers."""
    storage = {tf.quint8: tf.uint8, tf.qint8: tf.int8, tf.quint16: tf.uint16, tf.qint16: tf.int16, tf.qint32: tf.int32}
    return [tf.bitcast(t, storage[t.dtype]) if t.dtype.is_quantized else t for t in results]


def round_trip(dtype: tf.DType, **attrs: Any) -> Callable[..., list[tf.Tensor]]:
    def build(x: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> list[tf.Tensor]:
        quantized, low, high = RAW.QuantizeV2(input=x, min_range=low, max_range=high, T=dtype, **attrs)
        return plain([quantized, low, high, RAW.Dequantize(input=quantized, min_range=low, max_range=high, **attrs)])

    return build


def eight_bit(x: tf.Tensor, low: float = -3, high: float = 5) -> Any:
    return RAW.QuantizeV2(input=x, min_range=low, max_range=high, T=tf.quint8, mode="MIN_FIRST")


def narrowed(results: Any) -> list[tf.Tensor]:
    wide = dict(zip(["input", "input_min", "input_max"], results, strict=True))
    low, high = RAW.RequantizationRange(**wide)
    shrunk = RAW.QuantizeDownAndShrinkRange(**wide, out_type=tf.quint8)
    requantized = RAW.Requantize(**wide, requested_output_min=low, requested_output_max=high, out_type=tf.quint8)
    return plain([*shrunk, *requantized])


def binary(name: str, first: str, second: str, **attrs: Any) -> Callable[..., list[tf.Tensor]]:
    def build(x: tf.Tensor, y: tf.Tensor) -> list[tf.Tensor]:
        operands = {}
        for key, quantized in [(first, eight_bit(x)), (second, eight_bit(y, -4, 2))]:
            operands |= zip([key, f"min_{key}", f"max_{key}"], quantized, strict=True)
        return narrowed(getattr(RAW, name)(**operands, **attrs))

    return build


def unary(name: str, key: str, **attrs: Any) -> Case:
    keys = [key, f"min_{key}", f"max_{key}"]
    return graph(
        name,
        lambda x: plain(getattr(RAW, name)(**dict(zip(keys, eight_bit(x, -3, 9), strict=True)), **attrs)),
        IMAGES * 2,
    )


def concat(x: tf.Tensor) -> list[tf.Tensor]:
    parts, lows, highs = zip(eight_bit(x), eight_bit(x, -1, 2), strict=True)
    return plain(RAW.QuantizedConcat(concat_dim=1, values=parts, input_mins=lows, input_maxes=highs))


def uniform(dtype: tf.DType, axis: int, low: int, high: int) -> Callable[..., list[tf.Tensor]]:
    def build(x: tf.Tensor, scales: tf.Tensor, zero_points: tf.Tensor) -> list[tf.Tensor]:
        shared = {"scales": scales, "zero_points": zero_points, "quantization_axis": axis}
        shared |= {"quantization_min_val": low, "quantization_max_val": high}
        quantized = RAW.UniformQuantize(input=x, Tout=dtype, **shared)
        return plain([quantized, RAW.UniformDequantize(input=quantized, Tout=tf.float32, **shared)])

    return build


def cases() -> Iterator[Case]:
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0":
        raise ValueError("set TF_ENABLE_ONEDNN_OPTS=0: oneDNN's kernels round otherwise than TensorFlow's own")
    for mode in ["MIN_COMBINED", "MIN_FIRST", "SCALED"]:
        for dtype in [tf.quint8, tf.qint8, tf.qint16]:
            yield graph(f"Quantize_{mode}", round_trip(dtype, mode=mode), X, -2.5, 3.1)
    per_row = round_trip(tf.qint8, mode="SCALED", axis=0, narrow_range=True)
    yield graph("QuantizeRows", per_row, X, [-1.0, -2.0, 0.5], [1.0, 5.0, 3.0])
    yield refused(graph("QuantizeBackwards", round_trip(tf.quint8), X, 1.0, -1.0))
    yield graph("Uniform", uniform(tf.qint8, -1, -127, 127), X, 0.02, -9)
    yield graph("UniformHalves", uniform(tf.qint8, -1, -128, 127), [-1.25, -0.25, 0.25, 0.75], 0.5, 0)
    yield graph("UniformRows", uniform(tf.qint32, 0, -(2**31), 2**31 - 1), X, [1e-4, 0.5, 3.0], [0, 7, -2])
    yield refused(graph("UniformWithoutScale", uniform(tf.qint8, -1, -128, 127), X, 0.0, 0))
    yield op("FakeQuantWithMinMaxArgs", X, min=-1.3, max=2.0, num_bits=4)
    yield op("FakeQuantWithMinMaxVars", X, 0.5, 3.0, narrow_range=True)
    yield op("FakeQuantWithMinMaxVars", X, 0.0, 0.0)
    yield op("FakeQuantWithMinMaxVarsPerChannel", X, [-1.0, -2.0, 0.0, -3.0], [1.5, 0.0, 3.0, -1.0], num_bits=3)
    yield op("QuantizeAndDequantizeV2", X, 0.0, 0.0, num_bits=4)
    yield op("QuantizeAndDequantizeV3", X, -1.0, 2.0, 3, narrow_range=True)
    yield op("QuantizeAndDequantizeV4", X, np.zeros(4, np.float32), np.zeros(4, np.float32), axis=1, num_bits=5)
    yield op("QuantizeAndDequantizeV4", X, 0.0, 3.0, signed_input=False, range_given=True, round_mode="HALF_UP")
    yield graph("QuantizedConv2D", binary("QuantizedConv2D", "input", "filter", **WINDOW), IMAGES, values(2, 2, 2, 3))
    yield graph("QuantizedMatMul", binary("QuantizedMatMul", "a", "b", transpose_b=True), X, values(2, 4))
    yield graph("QuantizedBiasAdd", binary("QuantizedBiasAdd", "input", "bias", out_type=tf.qint32), X, values(4))
    yield graph("QuantizedAdd", binary("QuantizedAdd", "x", "y"), X, values(4))
    yield graph("QuantizedMul", binary("QuantizedMul", "x", "y"), X, values(4))
    yield unary("QuantizedRelu", "features")
    yield unary("QuantizedRelu6", "features")
    yield unary("QuantizedMaxPool", "input", ksize=[1, 2, 2, 1], **WINDOW)
    yield unary("QuantizedAvgPool", "input", ksize=[1, 3, 3, 1], **WINDOW)
    yield graph("QuantizedConcat", concat, X)
