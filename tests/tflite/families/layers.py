"""Convolutions, matmuls, pools and resizes."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from networks import ABSENT, ALL, FLOAT, SIGNED, Net, family

WITH_WEIGHTS = (*ALL, "dynamic", "int4")


def window(net: Net) -> dict[str, int]:
    return {"padding": net.between(0, 1), "strideH": net.between(1, 2), "strideW": net.between(1, 3)}


def dilation(net: Net) -> dict[str, int]:
    return {"dilationHFactor": net.pick(1, 1, 2), "dilationWFactor": net.pick(1, 1, 3)}


def image(net: Net, channels: int) -> int:
    return net.input([net.between(1, 2), net.between(7, 9), net.between(7, 10), channels])


def channel_axis(net: Net, axis: int) -> int | None:
    return net.pick(axis, axis, None)


@family(*WITH_WEIGHTS)
def convolution(net: Net) -> int:
    groups = net.pick(1, 1, 2) if net.precision != "dynamic" else 1
    channels, filters, taps = net.between(1, 9), groups * net.between(2, 11), [net.between(1, 3), net.between(1, 3)]
    x = image(net, groups * channels)
    weights = net.weights([filters, *taps, channels], taps[0] * taps[1] * channels, channel_axis(net, 0))
    options = window(net) | dilation(net) | {"fusedActivationFunction": net.activation()}
    return net.op("CONV_2D", [x, weights, net.bias(filters, x, weights)], net.result(), "Conv2D", **options)


@family(*WITH_WEIGHTS)
def depthwise(net: Net) -> int:
    channels, multiplier, taps = net.between(2, 19), net.pick(1, 1, 3), [net.between(1, 3), net.between(1, 3)]
    x = image(net, channels)
    axis = 3 if net.precision == "dynamic" else channel_axis(net, 3)
    weights = net.weights([1, *taps, channels * multiplier], taps[0] * taps[1], axis)
    options = window(net) | dilation(net) | {"fusedActivationFunction": net.activation(), "depthMultiplier": multiplier}
    inputs = [x, weights, net.bias(channels * multiplier, x, weights)]
    return net.op("DEPTHWISE_CONV_2D", inputs, net.result(), "DepthwiseConv2D", **options)


@family(*ALL, "dynamic")
def transposed_convolution(net: Net) -> int:
    channels, filters, options = net.between(1, 9), net.between(2, 9), window(net)
    sizes, taps = np.array([net.between(2, 5), net.between(2, 5)]), np.array([net.between(1, 4), net.between(1, 4)])
    strides = np.array([options["strideH"], options["strideW"]])
    grown = (sizes - 1) * strides + taps if options["padding"] else sizes * strides - net.between(0, 1) * (strides - 1)
    x = net.input([2, *sizes, channels])
    weights = net.weights([filters, *taps, channels], 2 * channels, 0)
    inputs = [net.constant([2, *grown, filters]), weights, x] + [net.bias(filters, x, weights)] * net.between(0, 1)
    options["fusedActivationFunction"] = net.activation()
    return net.op("TRANSPOSE_CONV", inputs, net.result(), "TransposeConv", **options)


@family(*FLOAT)
def convolution_3d(net: Net) -> int:
    x, weights = net.input([1, 5, 7, 7, 2]), net.weights([2, 3, 2, 2, 3], 24)
    options = window(net) | dilation(net) | {"strideD": net.between(1, 2), "fusedActivationFunction": net.activation()}
    return net.op("CONV_3D", [x, weights, net.bias(3, x, weights)], net.result(), "Conv3D", **options)


@family(*FLOAT)
def transposed_convolution_3d(net: Net) -> int:
    x, weights = net.input([1, 2, 3, 3, 2]), net.weights([2, 3, 2, 4, 2], 8)
    inputs = [net.constant([1, 4, 3, 6, 4]), weights, x, net.bias(4, x, weights)]
    return net.op("CONV_3D_TRANSPOSE", inputs, net.result(), "Conv3D", strideD=2, strideH=1, strideW=2)


@family(*WITH_WEIGHTS)
def dense(net: Net) -> int:
    depth, units = 2 * net.between(1, 20), net.between(2, 40)
    keeps_axes = net.pick(False, True)
    x = net.input([net.between(1, 3), net.between(1, 4), depth] if keeps_axes else [net.between(1, 9), 2, depth // 2])
    weights = net.weights([units, depth], depth, channel_axis(net, 0))
    options = {"keepNumDims": keeps_axes, "asymmetricQuantizeInputs": net.pick(False, True)}
    inputs = [x, weights, net.pick(ABSENT, net.bias(units, x, weights))]
    options["fusedActivationFunction"] = net.activation()
    return net.op("FULLY_CONNECTED", inputs, net.result(), "FullyConnected", **options)


@family(*SIGNED, "dynamic")
def batch_matmul(net: Net) -> int:
    rows, depth, columns = net.between(1, 9), net.between(1, 20), net.between(1, 20)
    flips = {"adjX": net.pick(False, True), "adjY": net.pick(False, True)}
    # With quantized weights alone, LiteRT mixes up the rows' scales over a second batch axis.
    inner = 1 if net.precision == "dynamic" else net.pick(1, 3)
    x = net.input([2, inner, *[rows, depth][:: -1 if flips["adjX"] else 1]])
    shape = [inner if net.precision == "dynamic" else net.pick(1, 3), *[depth, columns][:: -1 if flips["adjY"] else 1]]
    y = net.weights(shape, depth) if net.precision == "dynamic" else net.pick(net.input, net.fixed)(shape)
    flips["asymmetricQuantizeInputs"] = net.pick(False, True)
    product = net.op("BATCH_MATMUL", [x, y], net.result(-9, 9), "BatchMatMul", **flips)
    return net.roughly(product) if net.dtype == "int16" else product


@family("float32", "int8")
def sparse_weights(net: Net) -> int:
    """In blocks of 1 by 4, whose rows are compressed."""
    kept = net.random.random((5, 3)) < 0.5
    quantization = net.quantization(-2, 2) | ({"zero_point": 0} if net.dtype == "int8" else {})
    stored = net.constant(net.values([kept.sum(), 4], -2, 2, **quantization), net.dtype, **quantization)
    tensor = net.graph.tensors[stored]
    tensor.shape, tensor.sparsity = [5, 12], schema.SparsityParametersT()
    rows, blocks, within = tensor.sparsity.dimMetadata = [schema.DimensionMetadataT() for _ in range(3)]
    tensor.sparsity.traversalOrder, tensor.sparsity.blockMap = [0, 1, 2], [1]
    rows.denseSize, within.denseSize, blocks.format = 5, 4, schema.DimensionType.SPARSE_CSR
    blocks.arraySegmentsType, blocks.arraySegments = schema.SparseIndexVector.Int32Vector, schema.Int32VectorT()
    blocks.arrayIndicesType, blocks.arrayIndices = schema.SparseIndexVector.Uint8Vector, schema.Uint8VectorT()
    blocks.arraySegments.values = [0, *np.cumsum(kept.sum(1)).tolist()]
    blocks.arrayIndices.values = np.nonzero(kept)[1].tolist()
    weights = net.op("DENSIFY", [stored], net.like(stored))
    return net.op("FULLY_CONNECTED", [net.input([3, 12]), weights, ABSENT], net.result(-9, 9), "FullyConnected")


@family("float32", "dynamic")
def embedding(net: Net) -> int:
    table = net.weights([7, 6], 1, channel_axis(net, 0))
    return net.op("EMBEDDING_LOOKUP", [net.given([3, 0, 6, 3], "int32"), table], net.result())


def pool(net: Net, name: str) -> int:
    x = image(net, net.between(1, 40))
    options = window(net) | {"filterHeight": net.between(1, 4), "filterWidth": net.between(1, 4)}
    return net.op(name, [x], net.like(x), "Pool2D", fusedActivationFunction=net.activation(), **options)


family(*ALL, name="max_pool")(lambda net: pool(net, "MAX_POOL_2D"))
family(*ALL, name="average_pool")(lambda net: pool(net, "AVERAGE_POOL_2D"))
family(*FLOAT, name="l2_pool")(lambda net: pool(net, "L2_POOL_2D"))


def resize(net: Net, name: str, table: str) -> int:
    x, grid = image(net, 3), net.between(0, 2)
    net.steps = int(name == "RESIZE_BILINEAR" and net.dtype == "uint8")
    inputs = [x, net.constant([net.between(1, 19), net.between(2, 19)])]
    return net.op(name, inputs, net.like(x), table, alignCorners=grid == 1, halfPixelCenters=grid == 2)


family(*ALL, name="bilinear")(lambda net: resize(net, "RESIZE_BILINEAR", "ResizeBilinear"))
family(*ALL, name="nearest")(lambda net: resize(net, "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"))


@family(*ALL)
def softmax(net: Net) -> int:
    x = net.input([9, net.between(1, 30)], -net.between(1, 20), 5)
    return net.op("SOFTMAX", [x], net.unit(False), "Softmax", beta=net.pick(1, 0.6))


@family("float32", "int8")
def log_softmax(net: Net) -> int:
    net.steps = 1
    result = net.tensor("int8", scale=1 / 16, zero_point=127) if net.dtype == "int8" else net.result()
    return net.op("LOG_SOFTMAX", [net.input([4, 9])], result)


@family("float32", "int8", "uint8")
def l2_normalization(net: Net) -> int:
    return net.op("L2_NORMALIZATION", [net.input([9, net.between(1, 30)])], net.unit(True), "L2Norm")


@family(*FLOAT)
def local_response_normalization(net: Net) -> int:
    options = {"radius": net.between(1, 3), "bias": 1.5, "alpha": 0.3, "beta": 0.7}
    inputs = [net.input([1, 2, 3, 9])]
    net.kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"  # The reference kernel's window lacks its last channel.
    return net.op("LOCAL_RESPONSE_NORMALIZATION", inputs, net.result(), "LocalResponseNormalization", **options)
