"""The ops that only XLA runs in TensorFlow."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from recording import Case, compiled, graph, op, refused, values
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2

BLOCK = values(3, 4, 5)


def slices() -> Iterator[Case]:
    for starts in ([1, 0, 2], [-3, 9, 4]):
        yield op("XlaDynamicSlice", BLOCK, starts, [2, 1, 3])
        yield op("XlaDynamicUpdateSlice", BLOCK, values(2, 1, 3), starts)
    yield op("XlaDynamicSlice", values(4, dtype=bool), np.int64([1]), np.int64([0]))
    yield op("XlaDynamicUpdateSlice", values(4, dtype=np.int64), values(0, dtype=np.int64), np.int64([4]))
    yield graph("UpdateKeepsItsInput", lambda x: [xla.dynamic_update_slice(-x, x[:2], [3]), -x], values(6))
    yield graph("UpdateOfItself", lambda x: xla.dynamic_update_slice(y := -x, y, [1]), values(6))
    yield refused(op("XlaDynamicSlice", BLOCK, [0, 0, 0], [2, 5, 3]))
    yield refused(op("XlaDynamicSlice", BLOCK, [0, 0], [2, 1, 3]))
    yield refused(op("XlaDynamicUpdateSlice", BLOCK, values(4, 1, 1), [0, 0, 0]))
    yield op("XlaPad", BLOCK, 7.0, [1, -2, 0], [0, 1, -3], [0, 2, 1])
    yield op("XlaPad", values(3), 7.0, [-4], [3], [0])
    yield op("XlaPad", values(0, 2), 7.0, [1, 0], [1, 0], [3, 1])
    yield graph("XlaSetDynamicDimensionSize", lambda x, n: xla.set_dynamic_dimension_size(x, 1, n), BLOCK, 3)


def dot_axes(contracting: Any, batch: Any = ([], [])) -> dict[str, bytes]:
    numbers = xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=contracting[0],
        rhs_contracting_dimensions=contracting[1],
        lhs_batch_dimensions=batch[0],
        rhs_batch_dimensions=batch[1],
    )
    return {"dimension_numbers": numbers.SerializeToString(), "precision_config": b""}


def matmuls() -> Iterator[Case]:
    yield op("XlaDot", BLOCK, values(5, 2, 4), **dot_axes(([2], [0]), ([1], [2])))
    yield op("XlaDot", BLOCK, values(5, 3), **dot_axes(([2, 0], [0, 1])))
    yield op("XlaDot", values(2), values(3), **dot_axes(([], [])))
    small = values(2, 3, dtype=np.int8, low=-100, high=100)
    yield op("XlaDotV2", small, small, preferred_element_type="int32", **dot_axes(([1], [1])))
    yield refused(op("XlaDot", BLOCK, BLOCK, **dot_axes(([2], [1]))))
    yield op("XlaEinsum", BLOCK, values(3, 5, 2), equation="bij,bjk->bki")


def convolution_axes(image: str, kernel: str, output: str) -> dict[str, bytes]:
    """Each names its axes with N and C, or I and O, and digits for the spatial ones."""

    def spatial(labels: str) -> list[int]:
        return [labels.index(str(i)) for i in range(len(labels) - 2)]

    numbers = xla_data_pb2.ConvolutionDimensionNumbers(
        input_batch_dimension=image.index("N"),
        input_feature_dimension=image.index("C"),
        input_spatial_dimensions=spatial(image),
        kernel_input_feature_dimension=kernel.index("I"),
        kernel_output_feature_dimension=kernel.index("O"),
        kernel_spatial_dimensions=spatial(kernel),
        output_batch_dimension=output.index("N"),
        output_feature_dimension=output.index("C"),
        output_spatial_dimensions=spatial(output),
    )
    return {"dimension_numbers": numbers.SerializeToString(), "precision_config": b""}


def convolutions() -> Iterator[Case]:
    image, axes = values(1, 5, 4, 4), convolution_axes("N01C", "01IO", "N01C")
    yield op("XlaConv", image, values(3, 2, 4, 2), [2, 1], [[1, 1], [0, 1]], [1, 1], [1, 2], 1, **axes)
    yield op("XlaConv", image, values(2, 2, 1, 4), [1, 2], [[0, 0], [1, 0]], [1, 1], [1, 1], 4, **axes)
    yield refused(op("XlaConv", image, values(2, 2, 2, 4), [1, 1], [[0, 0], [0, 0]], [1, 1], [1, 1], 1, **axes))
    axes = convolution_axes("NC10", "OI01", "0CN1") | {"preferred_element_type": "float32"}
    yield op("XlaConvV2", values(2, 4, 3, 4), values(2, 2, 2, 3), [1, 2], [[-1, 1], [2, 0]], [2, 2], [1, 1], 2, **axes)
    axes = convolution_axes("N0C", "0IO", "NC0") | {"preferred_element_type": "float64"}
    yield op("XlaConvV2", np.float64(BLOCK), values(2, 5, 1, dtype=np.float64), [1], [[1, 0]], [1], [1], 1, **axes)


def gather(indices: Any, sizes: list[int], **axes: Any) -> Case:
    numbers = xla_data_pb2.GatherDimensionNumbers(**axes).SerializeToString()
    return op("XlaGather", BLOCK, indices, sizes, dimension_numbers=numbers, indices_are_sorted=False)


def gathers() -> Iterator[Case]:
    rows = {"offset_dims": [1, 2], "collapsed_slice_dims": [0], "start_index_map": [0], "index_vector_dim": 1}
    yield gather([2, -1, 7], [1, 4, 2], **rows)
    yield gather([[1], [0]], [1, 1, 5], **rows)
    yield refused(gather([[1], [0]], [2, 1, 5], **rows))
    indices = values(2, 2, 3, dtype=np.int32, low=0, high=5)
    yield gather(
        indices, [2, 1, 3], offset_dims=[0, 2], collapsed_slice_dims=[1], start_index_map=[2, 1], index_vector_dim=1
    )


def sorts() -> Iterator[Case]:
    yield op("XlaSort", values(2, 6))
    yield op("XlaSort", values(7, dtype=np.int64))
    yield op("XlaKeyValueSort", values(2, 6), values(2, 6, dtype=np.int32, high=100))
    yield op("ApproxTopK", values(2, 9), k=3)
    yield op("ApproxTopK", values(2, 5, 3), k=2, reduction_dimension=1, is_max_k=False)


def hints() -> Iterator[Case]:
    yield op("XlaSharding", values(3))
    yield op("XlaOptimizationBarrier", (values(3), [1, 2]))
    yield op("XlaSetBound", 3, 8)
    yield op("Range", *np.uint64([2**63 - 2, 2**63 + 3, 2]))
    yield op("XlaBroadcastHelper", values(3, 5), BLOCK, [0, 2])
    yield op("XlaBroadcastHelper", values(2), 1.0, np.int32([]))
    yield refused(op("XlaBroadcastHelper", values(3, 5), BLOCK, [2, 0]))


def cases() -> Iterator[Case]:
    for group in (slices, matmuls, convolutions, gathers, sorts, hints):
        yield from map(compiled, group())
