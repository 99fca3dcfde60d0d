"""The ops that only XLA runs in TensorFlow."""

from collections.abc import Iterator

import numpy as np
from recording import Case, compiled, graph, op, refused, values
from tensorflow.compiler.tf2xla.python import xla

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


def cases() -> Iterator[Case]:
    for group in (slices,):
        yield from map(compiled, group())
