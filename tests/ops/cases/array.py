"""Ops that move, pick and make elements."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values

X = values(2, 3, 4)
MATRIX = values(3, 4)
WORDS = values(2, 3, dtype=tf.string)


def shapes() -> Iterator[Case]:
    yield op("Shape", X, out_type=tf.int64)
    yield op("ShapeN", (X, MATRIX))
    yield op("Size", X)
    yield op("Rank", X)
    yield op("Reshape", X, [4, -1])
    yield refused(op("Reshape", X, [5, -1]))
    yield op("ExpandDims", MATRIX, -1)
    yield op("Squeeze", values(1, 3, 1))
    yield op("BroadcastArgs", [2, 1], [3, 1, 4])
    yield graph("ShapeArithmetic", lambda x: tf.reshape(x, tf.concat([tf.shape(x)[:1] * 3, [-1]], 0)), X)


def joins() -> Iterator[Case]:
    yield op("Pack", (MATRIX, -MATRIX), axis=-1)
    yield op("Pack", (WORDS, WORDS), axis=1)
    yield refused(op("Pack", (MATRIX, X)))
    yield op("Unpack", X, num=3, axis=1)
    yield op("ConcatV2", (X, values(2, 0, 4), values(2, 1, 4)), -2)
    yield op("Concat", 0, (WORDS, WORDS))
    yield refused(op("ConcatV2", (X, values(2, 3, 5)), 1))
    yield op("ConcatOffset", 1, ([2, 3], [2, 5], [2, 1]))
    yield op("Split", 2, X, num_split=2)
    yield refused(op("Split", 1, X, num_split=2))
    yield op("SplitV", X, [1, -1, 0], -1, num_split=3)
    yield refused(op("SplitV", X, [1, 1], 1, num_split=2))


def slices() -> Iterator[Case]:
    yield op("Slice", X, [1, 0, 1], [1, -1, 2])
    yield refused(op("Slice", X, [1, 0, 3], [1, 1, 2]))
    yield op("StridedSlice", X, [0, -1, 9], [0, 0, -9], [1, 1, -2], begin_mask=1, end_mask=1, shrink_axis_mask=2)
    yield op("StridedSlice", X, [0, 0, 1], [0, 0, 3], [1, 1, 1], new_axis_mask=1, ellipsis_mask=2)
    yield op("StridedSlice", WORDS, [1], [0], [1])
    yield refused(op("StridedSlice", X, [2], [3], [1], shrink_axis_mask=1))
    yield refused(op("StridedSlice", X, [0], [1], [0]))
    yield op("TensorStridedSliceUpdate", MATRIX, [2, 0], [0, 4], [-1, 2], values(2, 2))


def orders() -> Iterator[Case]:
    for dtype in (np.uint8, np.float16, np.float32, np.int64, np.complex128, tf.string):
        yield op("Transpose", values(2, 5, 6, dtype=dtype), [0, 2, 1])
    yield op("Transpose", values(67, 70, dtype=np.int8), [1, 0])
    yield refused(op("Transpose", X, [0, 1, 1]))
    yield op("ConjugateTranspose", values(2, 3, dtype=np.complex64), [1, 0])
    yield op("InvertPermutation", [2, 0, 1])
    yield refused(op("InvertPermutation", [2, 0, 0]))
    yield op("Reverse", X, [True, False, True])
    yield op("ReverseV2", X, [-2])
    yield op("ReverseSequence", X, np.int64([3, 0]), seq_dim=2)
    yield refused(op("ReverseSequence", X, np.int64([5, 0]), seq_dim=2))
    yield op("Roll", X, [1, -5, 2], [1, 2, 2])
    yield op("SpaceToBatchND", values(2, 4, 5, 1), [2, 3], [[1, 1], [0, 1]])
    yield op("BatchToSpaceND", values(12, 2, 2, 1), [2, 3], [[1, 0], [2, 1]])
    yield op("SpaceToBatch", values(1, 2, 4, 2), [[0, 0], [0, 0]], block_size=2)
    yield op("BatchToSpace", values(4, 2, 1, 2), [[0, 1], [0, 0]], block_size=2)
    yield op("SpaceToDepth", values(2, 2, 4, 3), block_size=2)
    yield op("DepthToSpace", values(2, 1, 2, 8), block_size=2)
    yield op("DataFormatDimMap", [0, -1, 2])
    yield op("DataFormatVecPermute", [[1, 2], [3, 4], [5, 6], [7, 8]])


def expansions() -> Iterator[Case]:
    yield op("Pad", X, [[1, 0], [0, 2], [1, 1]])
    yield op("PadV2", WORDS, [[0, 1], [2, 0]], "-")
    for mode in ("REFLECT", "SYMMETRIC"):
        yield op("MirrorPad", MATRIX, [[2, 1], [3, 2]], mode=mode)
    yield refused(op("MirrorPad", MATRIX, [[3, 0], [0, 0]], mode="REFLECT"))
    yield op("Tile", MATRIX, [2, 3])
    yield op("Tile", MATRIX, [0, 1])
    yield op("BroadcastTo", values(3, 1), [2, 3, 5])
    yield refused(op("BroadcastTo", MATRIX, [3, 5]))
    yield op("Fill", [2, 3], "x")
    yield op("ZerosLike", WORDS)
    yield op("OnesLike", values(3, dtype=np.complex64))
    yield op("Empty", [2, 2], dtype=tf.int32, init=True)
    yield op("Range", 7, -2, -3)
    yield op("Range", 0.0, 1.0, 0.3)
    yield refused(op("Range", 0, 3, 0))
    yield op("LinSpace", 1.0, -2.0, 5)
    yield op("OneHot", [[0, -1], [2, 3]], 3, 1.0, -1.0, axis=1)
    yield op("Cast", [-1.7, 0.0, 2.5], DstT=tf.int8)
    yield op("Cast", [1.00585, -3.999], DstT=tf.bfloat16, Truncate=True, tolerance=1e-9)
    yield op("Bitcast", MATRIX, type=tf.uint8)
    yield op("Bitcast", values(3, 2, dtype=np.int16), type=tf.int32)
    yield op("CheckNumerics", MATRIX, message="weights")
    yield refused(op("CheckNumerics", [1.0, np.inf], message="weights"))


def indexing() -> Iterator[Case]:
    yield op("Gather", WORDS, [[1], [0]])
    yield op("GatherV2", X, [[3, 0], [1, 1]], 2, batch_dims=1)
    yield op("GatherV2", X, 2, -2)
    yield refused(op("GatherV2", X, [-1], 0))
    yield op("GatherNd", X, [[1, 2], [0, 0]])
    yield op("GatherNd", X, [[1, 3], [0, 0]], bad_indices_policy="IGNORE")
    yield refused(op("GatherNd", X, [[1, 3]]))
    yield op("Where", X > 2)
    yield op("UnravelIndex", [5, 22], [2, 3, 4])
    yield op("ScatterNd", [[1], [1], [0]], MATRIX, [2, 4])
    yield op("ScatterNd", [[1], [1]], WORDS, [2, 3])
    yield refused(op("ScatterNd", [[2]], values(1, 4), [2, 4]))
    for how in ("Update", "Add", "Sub", "Min", "Max"):
        yield op(f"TensorScatter{how}", X, [[1, 2], [0, 1], [1, 0]], MATRIX)
    yield op("InplaceAdd", MATRIX, [2, 0], values(2, 4))
    yield op("DynamicPartition", X, [[0, 2, 0], [2, 2, 0]], num_partitions=3)
    yield op("DynamicStitch", ([2, 0], 1), (values(2, 4), values(4)))
    yield op("UniqueWithCounts", [0.0, -0.0, np.nan, 2.0, np.nan, 2.0])
    yield op("Unique", values(200, dtype=np.int32, high=90))
    yield op("UniqueV2", [["a", "b", "a"], ["c", "c", "c"]], [1])
    yield op("ListDiff", [1, 2, 3, 2], [3, 7])
    hypothesis = np.int64([[0, 0], [0, 1], [2, 0]]), [1, 2, 3], np.int64([3, 2])
    yield op("EditDistance", *hypothesis, np.int64([[0, 0], [0, 1], [0, 2], [1, 0]]), [2, 2, 4, 1], np.int64([4, 3]))


def diagonals() -> Iterator[Case]:
    yield op("Diag", values(2, 2))
    yield op("DiagPart", values(2, 3, 2, 3))
    yield op("MatrixDiag", MATRIX)
    yield op("MatrixDiagPart", X)
    yield op("MatrixSetDiag", X, values(2, 3))
    yield op("MatrixDiagV2", values(2, 3), [-1, 0], -1, 4, 9.0)
    for align in ("RIGHT_LEFT", "LEFT_RIGHT"):
        yield op("MatrixDiagV3", MATRIX, [-1, 1], -1, -1, 9.0, align=align)
        yield op("MatrixDiagPartV3", X, [-1, 2], 9.0, align=align)
        yield op("MatrixSetDiagV3", X, values(2, 4, 3), [-1, 2], align=align)
    yield refused(op("MatrixDiagPartV3", X, [4], 0.0))
    yield op("MatrixBandPart", X, np.int64(1), np.int64(-1))


def cases() -> Iterator[Case]:
    for group in (shapes, joins, slices, orders, expansions, indexing, diagonals):
        yield from group()
