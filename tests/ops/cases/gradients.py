"""Gradient ops, mostly as tf.gradients makes them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from recording import Case, graph, judged_by, op, refused, values

IMAGE = values(2, 5, 4, 2)
VOLUME = values(1, 3, 4, 3, 2)
TIES = np.round(IMAGE / 3)
WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}


def differentiated(function: Callable[..., tf.Tensor]) -> Callable[..., Any]:
    """The gradients of a sum whose terms have different weights, with respect to each input."""

    def build(*inputs: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        weights = tf.reshape(tf.range(tf.size(y)) % 11 - 4, tf.shape(y))
        return list(map(tf.convert_to_tensor, tape.gradient(y, inputs, tf.cast(weights, y.dtype))))

    return build


def gradient(name: str, function: Callable[..., tf.Tensor], *inputs: Any) -> Case:
    def shaped(*tensors: tf.Tensor) -> list[tf.Tensor]:
        """Some gradients can only be built for a known rank."""
        return [tf.ensure_shape(t, [None] * np.ndim(value)) for t, value in zip(tensors, inputs, strict=True)]

    return graph(name, lambda *tensors: differentiated(function)(*shaped(*tensors)), *inputs)


def channels_first(name: str, function: Callable[..., tf.Tensor], image: np.ndarray, *rest: Any) -> Case:
    """`function` takes a data_format. TensorFlow's CPU kernels need the channels last."""
    spatial = "DHW"[5 - image.ndim :]
    to_last, to_first = [0, *range(2, image.ndim), 1], [0, image.ndim - 1, *range(1, image.ndim - 1)]

    def transposed(x: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        return tf.transpose(function(tf.transpose(x, to_last), *others, data_format=f"N{spatial}C"), to_first)

    case = gradient(name, partial(function, data_format=f"NC{spatial}"), image.transpose(to_first), *rest)
    return judged_by(differentiated(transposed), case)


def both_formats(name: str, function: Callable[..., tf.Tensor], image: np.ndarray, *rest: Any) -> Iterator[Case]:
    yield gradient(name, partial(function, data_format="NHWC" if image.ndim == 4 else "NDHWC"), image, *rest)
    yield channels_first(name, function, image, *rest)


def activations() -> Iterator[Case]:
    points = np.float32([-100, -2, -0.5, 0, 0, 0.5, 3, 6, 7, 100])
    slopes = np.float32([1, np.inf, 3, 0, -2, 0.5, 1.5, 2, -3, 4])
    for name in ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"):
        yield op(f"{name}Grad", slopes, points)
    for name in ("Sigmoid", "Tanh", "Sqrt", "Rsqrt", "Reciprocal", "Inv"):
        yield op(f"{name}Grad", np.float32([0, np.inf, 0.5, -2, 0]), np.float32([0, 0, 3, 2, 1]))
        yield op(f"{name}Grad", values(3, dtype=np.complex64), values(3, dtype=np.complex64, low=-2))
    yield op("LeakyReluGrad", values(5, dtype=np.float64), values(5, dtype=np.float64, low=-3), alpha=1.5)
    yield op("ReluGrad", values(5, dtype=np.float16), values(5, dtype=np.float16, low=-3))
    yield op("ReluGrad", values(5, dtype=np.int32), values(5, dtype=np.int32, low=-3))
    yield refused(op("ReluGrad", values(2, 3), values(3)))


def pools() -> Iterator[Case]:
    for name, pool in (("Max", tf.nn.max_pool2d), ("Avg", tf.nn.avg_pool2d)):
        yield from both_formats(f"{name}PoolGrad", partial(pool, ksize=(3, 2), strides=(2, 1), padding="SAME"), TIES)
        yield gradient(f"{name}PoolGrad", partial(pool, ksize=2, strides=2, padding="VALID"), np.float64(IMAGE))
    for name, pool in (("Max", tf.nn.max_pool3d), ("Avg", tf.nn.avg_pool3d)):
        pool = partial(pool, ksize=(2, 3, 2), strides=(2, 1, 1), padding="SAME")
        yield from both_formats(f"{name}Pool3DGrad", pool, np.round(VOLUME / 2))
    edges = [[0, 0], [1, 0], [1, 1], [0, 0]]
    yield gradient("MaxPoolGrad", partial(tf.nn.max_pool2d, ksize=2, strides=2, padding=edges), IMAGE)
    yield gradient("MaxPoolGradV2", lambda x: tf.raw_ops.MaxPoolV2(input=x, **WINDOW), IMAGE)
    for has_batch in (False, True):
        pool = partial(tf.raw_ops.MaxPoolWithArgmax, include_batch_in_index=has_batch, **WINDOW)
        yield gradient("MaxPoolGradWithArgmax", lambda x, pool=pool: pool(input=x)[0], TIES)
    yield refused(op("MaxPoolGrad", IMAGE, IMAGE, IMAGE, **WINDOW))
    yield refused(op("AvgPoolGrad", [2, 5, 4], values(2, 3, 4, 2), **WINDOW))


def convolutions() -> Iterator[Case]:
    def depthwise(x: tf.Tensor, kernel: tf.Tensor, data_format: str) -> tf.Tensor:
        strides = [1, 2, 2, 1] if data_format == "NHWC" else [1, 1, 2, 2]
        return tf.nn.depthwise_conv2d(x, kernel, strides, "SAME", data_format)

    def volumetric(x: tf.Tensor, kernel: tf.Tensor, data_format: str) -> tf.Tensor:
        strides = [1, 1, 2, 1, 1] if data_format == "NDHWC" else [1, 1, 1, 2, 1]
        return tf.nn.conv3d(x, kernel, strides, "SAME", data_format)

    kernel = values(3, 2, 2, 3)
    yield from both_formats("Conv2D", partial(tf.nn.conv2d, strides=(2, 1), padding="SAME"), IMAGE, kernel)
    edges = [[0, 0], [2, 0], [0, 1], [0, 0]]
    yield gradient("Conv2D", partial(tf.nn.conv2d, strides=1, padding=edges), np.float64(IMAGE), np.float64(kernel))
    dilated = partial(tf.nn.conv2d, strides=1, padding="SAME", dilations=(2, 3))
    compiled = tf.function(differentiated(dilated), jit_compile=True)
    yield judged_by(compiled, gradient("Dilated", dilated, IMAGE, kernel))
    grouped = partial(tf.nn.conv2d, strides=1, padding="VALID")
    compiled = tf.function(differentiated(grouped), jit_compile=True)
    yield judged_by(compiled, gradient("Grouped", grouped, values(1, 3, 3, 4), values(2, 2, 2, 6)))

    def many_pixels(kernel: tf.Tensor) -> tf.Tensor:
        return tf.nn.conv2d(tf.reshape(tf.cos(tf.range(1200.0) % 7), [1, 30, 20, 2]), kernel, 1, "SAME")

    yield gradient("ManyPixels", many_pixels, kernel)
    for multiplier in (1, 2):
        yield from both_formats("Depthwise", depthwise, IMAGE, values(3, 3, 2, multiplier))
    yield from both_formats("Conv3D", volumetric, VOLUME, values(2, 2, 3, 2, 2))
    plain = partial(tf.nn.conv2d, strides=1, padding="VALID")
    for i, name in enumerate(("Conv2DBackpropInputV2", "Conv2DBackpropFilterV2")):

        def oracle(x: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, i: int = i) -> tf.Tensor:
            with tf.GradientTape() as tape:
                tape.watch([x, kernel])
                y = plain(x, kernel)
            return tape.gradient(y, [x, kernel], dy)[i]

        yield judged_by(oracle, op(name, IMAGE, kernel, values(2, 3, 3, 3), strides=[1] * 4, padding="VALID"))
    yield refused(op("Conv2DBackpropFilter", IMAGE, [3, 2, 2, 3], IMAGE, strides=[1] * 4, padding="SAME"))
    yield op("Conv2DBackpropFilter", IMAGE[:0], [1, 1, 2, 2], IMAGE[:0], strides=[1] * 4, padding="SAME")
    for image in (IMAGE, values(3, 4), values(0, 3)):
        yield op("BiasAddGrad", image)
    yield op("BiasAddGrad", IMAGE, data_format="NCHW")


def normalizations() -> Iterator[Case]:
    scale, offset, mean, variance = values(4, 2, low=0.5, high=2)
    for trains in (False, True):

        def norm(x: tf.Tensor, *weights: tf.Tensor, data_format: str, trains: bool = trains) -> tf.Tensor:
            return tf.compat.v1.nn.fused_batch_norm(x, *weights, mean, variance, 0.01, data_format, trains)[0]

        for image in (IMAGE, VOLUME):
            yield from both_formats("FusedBatchNormGradV3", norm, image, scale, offset)
        for name in ("FusedBatchNormGrad", "FusedBatchNormGradV2"):
            yield op(name, TIES, IMAGE, scale, mean, variance, is_training=trains)
    yield refused(op("FusedBatchNormGrad", IMAGE, IMAGE, values(3), mean, variance))
    yield gradient("LRNGrad", partial(tf.nn.lrn, depth_radius=1, bias=2, alpha=0.3, beta=0.75), values(1, 2, 2, 5))


def arrays() -> Iterator[Case]:
    yield gradient("StridedSliceGrad", lambda x: x[1, None, ::-2, ..., :1], IMAGE)
    yield op("StridedSliceGrad", np.int64([4]), np.int64([2]), np.int64([2]), np.int64([1]), values(0))
    yield refused(op("StridedSliceGrad", [4], [0], [2], [1], values(3)))
    for mode in ("REFLECT", "SYMMETRIC"):
        yield gradient("MirrorPadGrad", partial(tf.pad, paddings=[[1, 1], [0, 0], [3, 2]], mode=mode), values(2, 2, 4))
    yield refused(op("MirrorPadGrad", values(5), [[2, 1]], mode="REFLECT"))
    for a, b in (([2, 1, 3], [4, 1]), ([1, 3], [1, 3]), ([1, 3], [3]), ([], [1, 1]), ([0, 1], [1, 1]), ([], [])):
        yield op("BroadcastGradientArgs", np.int32(a), np.int32(b))
    yield refused(op("BroadcastGradientArgs", [2, 3], [2]))
    yield gradient("Broadcast", lambda x, y: x * y, values(2, 1, 3), values(4, 1))


def resizes() -> Iterator[Case]:
    image = values(2, 3, 4, 1)
    for name in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"):
        for grid in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
            resize = partial(getattr(tf.raw_ops, name), size=[7, 3], **grid)
            yield gradient(f"{name}Grad", lambda x, resize=resize: resize(images=x), image)
    yield op("ResizeBilinearGrad", IMAGE, values(2, 2, 3, 2, dtype=np.float16))
    lanczos = partial(tf.image.resize, size=[7, 3], method="lanczos3", antialias=True)
    yield gradient("ScaleAndTranslateGrad", lanczos, IMAGE)
    boxes = np.float32([[0.1, 0.2, 0.8, 0.9], [1.2, 0, -0.1, 0.7], [0, 0, 1, 1]])
    for method in ("bilinear", "nearest"):
        crops = values(3, 4, 2, 2)
        yield op("CropAndResizeGradImage", crops, boxes, [1, 0, 1], [2, 5, 4, 2], T="float32", method=method)


def quantization() -> Iterator[Case]:
    dy, x = values(6, 3, low=1), values(6, 3)
    yield op("FakeQuantWithMinMaxArgsGradient", dy, x, min=-1.1, max=2, num_bits=2)
    for bounds in ((-1.1, 2.0), (0.0, 0.0)):
        yield op("FakeQuantWithMinMaxVarsGradient", dy, x, *bounds, num_bits=3, narrow_range=True)
    yield op("FakeQuantWithMinMaxVarsPerChannelGradient", dy, x, [-1.0, 0.0, 1.0], [2.0, 0.0, 3.0])
    yield op("QuantizeAndDequantizeV4Grad", dy, x, -1.0, 2.0)
    yield op("QuantizeAndDequantizeV4Grad", dy, x, [-1.0, 0.0, 1.0], [2.0, 0.0, 3.0], axis=1)


def control_flow() -> Iterator[Case]:
    def branch(x: tf.Tensor) -> tf.Tensor:
        return tf.cond(x[0] > 0, lambda: tf.tanh(x * x) * x, lambda: tf.sigmoid(-x) * x)

    def loop(x: tf.Tensor) -> tf.Tensor:
        return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, branch(y) - x), (0, x))[1]

    for x in ([1.0, -0.5], [-1.0, 0.5]):
        yield gradient("Branch", branch, x)
    yield gradient("BranchInLoop", loop, [1.0, -0.5])

    def read(optional: tf.Tensor) -> Any:
        return tf.raw_ops.OptionalGetValue(optional=optional, output_types=["float32"], output_shapes=[[None]])

    def arithmetic(x: tf.Tensor) -> Any:
        some, none = tf.raw_ops.OptionalFromValue(components=[x]), tf.raw_ops.OptionalNone()
        has_values = [tf.raw_ops.OptionalHasValue(optional=optional) for optional in (some, none)]
        return [read(tf.raw_ops.AddN(inputs=[some, some])), read(tf.raw_ops.ZerosLike(x=some)), has_values]

    yield graph("Optionals", arithmetic, values(3))
    yield refused(graph("NoValue", lambda: read(tf.raw_ops.OptionalNone())))
    yield graph("FakeParam", lambda: tf.shape(tf.raw_ops.FakeParam(dtype="float32", shape=[None, 3]), "int64"))


def cases() -> Iterator[Case]:
    for group in (activations, pools, convolutions, normalizations, arrays, resizes, quantization, control_flow):
        yield from group()
