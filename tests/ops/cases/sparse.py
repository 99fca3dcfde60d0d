"""Sparse and ragged tensors, sets and feature crosses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values

ints = np.array
SHAPE = ints([4, 3])
A = [ints([[0, 1], [0, 2], [2, 0], [3, 2]]), values(4), SHAPE]
B = [ints([[0, 2], [1, 1], [3, 2]]), values(3), SHAPE]
SHUFFLED = [A[0][[2, 0, 3, 1]], *A[1:]]
OUTSIDE = [A[0] + 1, *A[1:]]
WORDS = [A[0], ["a", "b", "c", "a"], SHAPE]
NUMBERS = [B[0], ints([7, 2**40, -1]), SHAPE]
RAGGED = [(ints([0, 2, 2, 3]), ints([0, 1, 4, 6])), values(6, 2)]


def rearranging() -> Iterator[Case]:
    yield op("SparseToDense", A[0], SHAPE, A[1], -1.0)
    yield op("SparseToDense", [3, 1], [5], "x", "-", validate_indices=False)
    yield refused(op("SparseToDense", SHUFFLED[0], SHAPE, A[1], 0.0))
    yield refused(op("SparseToDense", OUTSIDE[0], SHAPE, A[1], 0.0))
    yield op("SparseReorder", *SHUFFLED)
    yield op("SparseReshape", A[0], SHAPE, ints([2, -1, 2]))
    yield refused(op("SparseReshape", A[0], SHAPE, ints([5, -1])))
    yield op("SparseSlice", *A, ints([0, 1]), ints([3, 9]))
    yield op("SparseSplit", np.int64(0), *WORDS, num_split=3)
    yield op("SparseConcat", *zip(A, B, strict=True), concat_dim=-1)
    yield op("SparseFillEmptyRows", *SHUFFLED, 9.0)
    yield refused(op("SparseFillEmptyRows", *OUTSIDE, 9.0))
    yield op("RaggedFillEmptyRows", ints([1, 1, 3]), values(3), np.int64(5), 9.0)


def arithmetic() -> Iterator[Case]:
    yield op("SparseAdd", *A, *B, 2.0)
    yield op("SparseSparseMaximum", *A, *B)
    yield op("SparseSparseMinimum", *A, *B)
    for name in ["Add", "Mul", "Div"]:
        yield op("SparseDenseCwise" + name, *A, values(4, 1))
    yield op("SparseTensorDenseAdd", *A, values(4, 3))
    yield refused(op("SparseTensorDenseAdd", *OUTSIDE, values(4, 3)))
    yield op("SparseTensorDenseMatMul", *SHUFFLED, values(3, 2))
    complex_a = [A[0], values(4, dtype=np.complex64), SHAPE]
    yield op("SparseTensorDenseMatMul", *complex_a, values(2, 4, dtype=np.complex64), adjoint_a=True, adjoint_b=True)
    yield refused(op("SparseTensorDenseMatMul", *OUTSIDE, values(3, 2)))
    for name in ["Sum", "Max", "SumSparse", "MaxSparse"]:
        yield op("SparseReduce" + name, *SHUFFLED, [0])
        yield op("SparseReduce" + name, *A, -1, keep_dims=True)
    yield op("SparseSoftmax", *A)


def sets() -> Iterator[Case]:
    dense = values(4, 3, dtype=np.int32, low=0)
    sparse = [A[0], [1, 1, 3, 0], SHAPE]
    yield op("SetSize", *sparse)
    for operation in ["a-b", "b-a", "intersection", "union"]:
        yield op("DenseToSparseSetOperation", dense, *sparse, set_operation=operation)
    yield op("DenseToDenseSetOperation", dense, dense[::-1, :2], set_operation="a-b")
    yield op("SparseToSparseSetOperation", *WORDS, B[0], ["b", "x", "y"], SHAPE, set_operation="union")


def ragged_cross(cross: Any, flat: tf.Tensor) -> list[tf.Tensor]:
    rows = tf.RaggedTensor.from_row_splits(tf.reshape(flat, [3]), [0, 2, 2, 2, 3], validate=False)
    crossed = cross(
        [tf.SparseTensor(*WORDS), tf.constant(values(4, 2, dtype=tf.string)), rows, tf.SparseTensor(*NUMBERS)]
    )
    return [crossed.values, crossed.row_splits]


def crosses() -> Iterator[Case]:
    columns = [*zip(WORDS, NUMBERS, strict=True), (values(4, 2, dtype=tf.string),)]
    for dtype in [tf.string, tf.int64]:
        attrs = {"hashed_output": dtype == tf.int64, "num_buckets": 1000, "hash_key": 0xDECAFCAFFE}
        yield op("SparseCross", *columns, out_type=dtype, internal_type=dtype, **attrs)
    yield graph("RaggedCross", lambda x: ragged_cross(tf.ragged.cross, x), ["p", "q", "r"])
    yield graph("RaggedCrossHashed", lambda x: ragged_cross(tf.ragged.cross_hashed, x), ints([5, 6, 7]))
    yield op("SparseCrossV2", *columns, "+")
    for strong, given in [(False, columns), (True, [*zip(WORDS), columns[3]])]:
        yield op("SparseCrossHashed", *given, np.int64(0), strong, ints([137, 173]))
    yield op("SparseCrossHashed", (), (), (), (ints([[5, 2**40]]),), np.int64(0), False, ints([137, 173]))


def through_variants(outer: tf.Tensor, inner: tf.Tensor, flat: tf.Tensor) -> Any:
    rows = tf.raw_ops.RaggedTensorToVariant(rt_nested_splits=[outer, inner], rt_dense_values=flat, batched_input=True)
    ranks = {"input_ragged_rank": 1, "output_ragged_rank": 3}
    return tf.raw_ops.RaggedTensorFromVariant(encoded_ragged=tf.stack([rows, rows[::-1]]), Tvalues=flat.dtype, **ranks)


def ragged() -> Iterator[Case]:
    yield op("RaggedGather", *RAGGED, [[2, 0], [1, 0]], OUTPUT_RAGGED_RANK=3)
    yield refused(op("RaggedGather", *RAGGED, [3], OUTPUT_RAGGED_RANK=2))
    yield op("RaggedRange", [0, 5, 9], 7, [3, 1, -1])
    yield op("RaggedRange", 0.5, [2.0, 0.0], 0.4, Tsplits=tf.int32)
    yield refused(op("RaggedRange", 0, 7, 0))
    yield op("RaggedTensorToSparse", *RAGGED)
    yield refused(op("RaggedTensorToSparse", (ints([0, 4, 2, 6]),), RAGGED[1]))
    splits = {"row_partition_types": ["ROW_SPLITS"] * 2}
    yield op("RaggedTensorToTensor", np.int64(-1), RAGGED[1], [8.0, 9.0], RAGGED[0], **splits)
    yield op("RaggedTensorToTensor", ints([4, -1, 2, 2]), RAGGED[1], 0.0, RAGGED[0], **splits)
    ids = {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]}
    yield op("RaggedTensorToTensor", np.int64(-1), WORDS[1], "", (np.int64(4), ints([0, 0, 2, 2])), **ids)
    yield graph("RaggedVariants", through_variants, *RAGGED[0], RAGGED[1])


def cases() -> Iterator[Case]:
    for family in [rearranging, arithmetic, sets, crosses, ragged]:
        yield from family()
