"""TensorArray, TensorList, and writes to parts of a variable."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf
from recording import Case, graph, refused, values

raw = tf.raw_ops
ROWS = values(3, 2)
FLOAT = {"element_dtype": tf.float32}


def stack(handle: tf.Tensor) -> tf.Tensor:
    return raw.TensorListStack(input_handle=handle, element_shape=-1, **FLOAT)


def from_rows(rows: tf.Tensor) -> tf.Tensor:
    return raw.TensorListFromTensor(tensor=rows, element_shape=-1)


def lists_are_values(rows: tf.Tensor) -> list[tf.Tensor]:
    original = from_rows(rows)
    changed = raw.TensorListSetItem(input_handle=original, index=1, item=-rows[0])
    shorter, last = raw.TensorListPopBack(input_handle=changed, element_shape=-1, **FLOAT)
    longer = raw.TensorListPushBack(input_handle=changed, tensor=last * 2)
    return [stack(handle) for handle in (original, changed, shorter, longer, tf.add_n([original, changed]))]


def unset_items_are_zeros(rows: tf.Tensor) -> list[tf.Tensor]:
    handle = raw.TensorListScatterV2(tensor=rows, indices=[4, 0, 2], element_shape=[-1], num_elements=6)
    return [
        raw.TensorListGetItem(input_handle=handle, index=1, element_shape=-1, **FLOAT),
        raw.TensorListGetItem(input_handle=handle, index=3, element_shape=np.int64([2]), **FLOAT),
        raw.TensorListGather(input_handle=handle, indices=[3, 4], element_shape=-1, **FLOAT),
        raw.TensorListElementShape(input_handle=handle, shape_type=tf.int32),
        stack(raw.TensorListResize(input_handle=handle, size=7)),
        stack(raw.ZerosLike(x=handle)),
    ]


def split_and_concat(rows: tf.Tensor) -> list[tf.Tensor]:
    handle = raw.TensorListSplit(tensor=rows, element_shape=[-1, 2], lengths=np.int64([2, 0, 1]))
    return [*raw.TensorListConcat(input_handle=handle, **FLOAT), raw.TensorListLength(input_handle=handle)]


def push_past_capacity(rows: tf.Tensor) -> tf.Tensor:
    handle = raw.EmptyTensorList(element_shape=-1, max_num_elements=0, **FLOAT)
    return stack(raw.TensorListPushBack(input_handle=handle, tensor=rows))


def array_grows(rows: tf.Tensor) -> list[tf.Tensor]:
    handle, flow = raw.TensorArrayV3(size=1, dtype=tf.float32, dynamic_size=True, clear_after_read=False)
    flow = raw.TensorArrayScatterV3(handle=handle, indices=[2, 0, 1], value=rows, flow_in=flow)
    flow = raw.TensorArrayWriteV3(handle=handle, index=3, value=-rows[0], flow_in=flow)
    return [
        raw.TensorArraySizeV3(handle=handle, flow_in=flow),
        raw.TensorArrayReadV3(handle=handle, index=2, flow_in=flow, dtype=tf.float32),
        raw.TensorArrayGatherV3(handle=handle, indices=[3, 1], flow_in=flow, dtype=tf.float32),
        *raw.TensorArrayConcatV3(handle=handle, flow_in=flow, dtype=tf.float32),
    ]


def array_is_split(rows: tf.Tensor) -> list[tf.Tensor]:
    handle, flow = raw.TensorArrayV3(size=2, dtype=tf.float32)
    flow = raw.TensorArraySplitV3(handle=handle, value=rows, lengths=np.int64([1, 2]), flow_in=flow)
    return [raw.TensorArrayReadV3(handle=handle, index=1, flow_in=flow, dtype=tf.float32)]


def array_written_twice(rows: tf.Tensor) -> tf.Tensor:
    handle, flow = raw.TensorArrayV3(size=2, dtype=tf.float32)
    return raw.TensorArrayScatterV3(handle=handle, indices=[0, 1, 0], value=rows, flow_in=flow)


def after(change: Callable[[tf.Tensor], tf.Operation]) -> Callable[[tf.Tensor], list[tf.Tensor]]:
    def build(rows: tf.Tensor) -> list[tf.Tensor]:
        handle = raw.VarHandleOp(dtype=tf.float32, shape=[3, 2], shared_name="v")
        with tf.control_dependencies([raw.AssignVariableOp(resource=handle, value=rows)]):
            changed = change(handle)
        with tf.control_dependencies([changed]):
            return [raw.ResourceGather(resource=handle, indices=[2, 1, 0], dtype=tf.float32), rows]

    return build


def cases() -> Iterator[Case]:
    for build in (lists_are_values, unset_items_are_zeros, split_and_concat, array_grows, array_is_split):
        yield graph(build.__name__, build, ROWS)
    for build in (push_past_capacity, array_written_twice):
        yield refused(graph(build.__name__, build, ROWS))
    for how in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        scatter = getattr(raw, f"ResourceScatter{how}")
        yield graph(f"Scatter{how}", after(lambda v, f=scatter: f(resource=v, indices=[2, 0], updates=1.5)), ROWS)
    yield graph("ScatterNd", after(lambda v: raw.ResourceScatterNdAdd(ref=v, indices=[[2, 1]], updates=[1.0])), ROWS)
    yield refused(graph("Outside", after(lambda v: raw.ResourceScatterAdd(resource=v, indices=[3], updates=1.0)), ROWS))
    bounds = {"begin": [2], "end": [0], "strides": [-1]}
    yield graph("Slice", after(lambda v: raw.ResourceStridedSliceAssign(ref=v, value=values(2, 2), **bounds)), ROWS)
