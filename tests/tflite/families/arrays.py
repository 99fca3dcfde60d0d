"""Ops that move elements."""

from networks import ALL, FLOAT, Net, family


@family(*ALL)
def shapes(net: Net) -> list[int]:
    x = net.input([2, 1, 6])
    return [
        net.op("RESHAPE", [x, net.constant([-1, 3])], net.like(x)),
        net.op("RESHAPE", [x], net.like(x), "Reshape", newShape=[4, 3]),
        net.op("SQUEEZE", [x], net.like(x), "Squeeze", squeezeDims=[-2]),
        net.op("EXPAND_DIMS", [x, net.constant([-1])], net.like(x)),
        net.op("TRANSPOSE", [x, net.constant([2, 0, 1])], net.like(x)),
        net.op("BROADCAST_TO", [x, net.constant([2, 3, 6])], net.like(x), version=2),
        net.op("TILE", [x, net.constant([1, 2, 2])], net.like(x)),
        net.op("REVERSE_V2", [x, net.constant([2])], net.like(x)),
        net.op("SHAPE", [x], net.tensor("int64"), "Shape", outType=4),
        net.op("RANK", [x], net.tensor("int32")),
    ]


@family(*ALL)
def slices(net: Net) -> list[int]:
    x = net.input([4, 6, 5])
    bounds = [net.constant(values) for values in ([1, 5, 0], [3, 0, 4], [1, -2, 2])]
    masks = {"beginMask": net.between(0, 7), "endMask": net.between(0, 7), "shrinkAxisMask": net.between(0, 1)}
    lengths = [net.constant(values) for values in ([1, 2, 0], [2, 3, 4], [1, 1, 1])]
    three = [net.like(x) for _ in range(3)]
    return [
        net.op("SLICE", [x, net.constant([1, 2, 0]), net.constant([2, -1, 3])], net.like(x)),
        net.op("STRIDED_SLICE", [x, *bounds], net.like(x), "StridedSlice", **masks),
        net.op("STRIDED_SLICE", [x, *lengths], net.like(x), "StridedSlice", offset=True),
        *net.op("SPLIT", [net.constant(1), x], [net.like(x), net.like(x)], "Split", numSplits=2),
        *net.op("SPLIT_V", [x, net.constant([1, -1, 2]), net.constant([-1])], three, "SplitV", numSplits=3),
        *net.op("UNPACK", [x], [net.like(x) for _ in range(4)], "Unpack", num=4, axis=0),
    ]


@family(*ALL)
def joins(net: Net) -> list[int]:
    x = net.input([3, 4])
    y = net.input([3, 4], like=x)
    other = net.input([3, 2], -1, 3, like=None if net.dtype == "uint8" else x)
    return [
        net.op("CONCATENATION", [x, other, y], net.like(x), "Concatenation", axis=-1),
        net.op("CONCATENATION", [x], net.like(x), "Concatenation"),
        net.op("PACK", [x, y], net.like(x), "Pack", valuesCount=2, axis=1),
        net.op("SELECT", [net.given([1, 0, 1], "bool"), x, y], net.like(x)),
        net.op("SELECT_V2", [net.given([1, 0, 1, 1], "bool"), x, y], net.like(x)),
    ]


@family(*ALL)
def padding(net: Net) -> list[int]:
    x, amounts = net.input([2, 4, 6, 4]), net.constant([[0, 0], [1, 2], [2, 0], [0, 1]])
    block, edges = net.constant([2, 2]), net.constant([[1, 1], [0, 2]])
    blocks = net.op("SPACE_TO_BATCH_ND", [x, block, edges], net.like(x))
    return [
        net.op("PAD", [x, amounts], net.like(x)),
        net.op("PADV2", [x, amounts, net.fixed([1], like=x)], net.like(x)),
        net.op("MIRROR_PAD", [x, amounts], net.like(x), "MirrorPad", mode=net.between(0, 1)),
        blocks,
        net.op("BATCH_TO_SPACE_ND", [blocks, block, edges], net.like(x)),
    ]


@family("float32", "int8", "uint8")
def depth_and_space(net: Net) -> list[int]:
    x = net.input([1, 4, 6, 8])
    return [
        net.op("SPACE_TO_DEPTH", [x], net.like(x), "SpaceToDepth", blockSize=2),
        net.op("DEPTH_TO_SPACE", [x], net.like(x), "DepthToSpace", blockSize=2),
    ]


@family("float32", "int8")
def gathers(net: Net) -> list[int]:
    x, picks = net.input([2, 5, 3]), net.given([[1, 0], [1, 4]], "int32")
    return [
        net.op("GATHER", [x, picks], net.like(x), "Gather", axis=1, batchDims=net.between(0, 1)),
        net.op("GATHER_ND", [x, picks], net.like(x)),
        net.op("DYNAMIC_UPDATE_SLICE", [x, net.input([1, 2, 3], like=x), net.given([1, 4, 0], "int32")], net.like(x)),
    ]


@family(*FLOAT)
def scatters(net: Net) -> list[int]:
    x, rows, places = net.input([2, 3, 3]), net.input([2, 3]), net.given([[3], [0]], "int32")
    one, zero, lengths = net.constant(1, "float32"), net.constant(0.5, "float32"), net.given([2, 3], "int32")
    return [
        net.op("SCATTER_ND", [places, rows, net.constant([4, 3])], net.result()),
        net.op("SPARSE_TO_DENSE", [lengths, net.constant([5]), one, zero], net.result(), "SparseToDense"),
        net.op("ONE_HOT", [lengths, net.constant(4), one, zero], net.result(), "OneHot", axis=net.pick(-1, 0)),
        net.op("MATRIX_DIAG", [rows], net.result()),
        net.op("MATRIX_SET_DIAG", [x, rows], net.result()),
        net.op("REVERSE_SEQUENCE", [x, lengths], net.result(), "ReverseSequence", seqDim=1),
        net.op("FILL", [lengths, one], net.result()),
        net.op("RANGE", [zero, net.given(4, "float32"), one], net.result()),
        net.op("BROADCAST_ARGS", [lengths, net.constant([4, 1, 1])], net.tensor("int32")),
        net.op("DILATE", [rows, lengths, zero], net.result()),
        *net.op("UNIQUE", [net.given([4, 1, 4], "float32")], [net.result(), net.tensor("int32")], "Unique"),
    ]
