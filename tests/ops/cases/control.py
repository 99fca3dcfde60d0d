"""Branches and loops, each both as TensorFlow 1's frames and as TensorFlow 2's functions."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from recording import Case, graph, refused, values

ROWS = values(4, 3)
STEPS = values(5, 2, 4, low=-1, high=1)
WIDTH = 16


def weights(*shape: int) -> tf.Tensor:
    return tf.constant(values(*shape, low=-0.5, high=0.5))


def branches_nest(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    return tf.cond(n > 0, lambda: tf.cond(n > 2, lambda: x[1:], lambda: tf.nn.relu(x)), lambda: tf.transpose(x))


def untaken_branch_fails(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    return tf.cond(n < 4, lambda: tf.gather(x, n), lambda: -x[0])


def index_picks_branch(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    return tf.switch_case(n, [lambda: x + 1, lambda: x * x, lambda: tf.reduce_sum(x, 0)])


def tensor_grows(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    def body(i: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return i + 1, tf.concat([rows, rows[-1:] * 0.5], 0)

    return tf.while_loop(lambda i, _: i < n, body, [0, x], [tf.TensorShape([]), tf.TensorShape(None)])[1]


def variables_swap(x: tf.Tensor, n: tf.Tensor) -> list[tf.Tensor]:
    return tf.while_loop(lambda i, a, b, c: i < n, lambda i, a, b, c: (i + 1, b, a + b, a), [0, x, -2 * x, x])


def loops_nest(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    def body(i: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        inner = tf.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, tf.tanh(z + x)), [0, y])[1]
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: inner * 2, lambda: inner - y)

    return tf.while_loop(lambda i, _: i < n, body, [0, x])[1]


def loop_in_branch(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    def halve() -> tf.Tensor:
        return tf.while_loop(lambda y: tf.reduce_max(y) > 0.5, lambda y: [y / 2], [x])[0]

    return tf.cond(n > 0, halve, lambda: x)


def rows_are_scanned(x: tf.Tensor, n: tf.Tensor) -> list[tf.Tensor]:
    return [tf.scan(lambda total, row: total * 0.5 + row, x[:n]), tf.map_fn(tf.sort, x)]


def array_grows(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    def body(i: tf.Tensor, array: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        return i + 1, array.write(i, x[: i + 1])

    start = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    return tf.while_loop(lambda i, _: i < n, body, [0, start])[1].concat()


def variable_accumulates(x: tf.Tensor, n: tf.Tensor) -> tf.Tensor:
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[3], shared_name="total")

    def body(i: tf.Tensor) -> list[tf.Tensor]:
        with tf.control_dependencies([tf.raw_ops.AssignAddVariableOp(resource=handle, value=x[i])]):
            return [i + 1]

    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=x[0])]):
        done = tf.while_loop(lambda i: i < n, body, [tf.constant(0)], parallel_iterations=1)
    with tf.control_dependencies(done):
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def lstm(steps: tf.Tensor) -> list[tf.Tensor]:
    inputs, recurrent, bias = weights(4, 4 * WIDTH), weights(WIDTH, 4 * WIDTH), weights(4 * WIDTH)

    def cell(state: list[tf.Tensor], step: tf.Tensor) -> list[tf.Tensor]:
        write, keep, new, show = tf.split(tf.nn.bias_add(step @ inputs + state[0] @ recurrent, bias), 4, 1)
        memory = tf.sigmoid(keep) * state[1] + tf.sigmoid(write) * tf.tanh(new)
        return [tf.sigmoid(show) * tf.tanh(memory), memory]

    return tf.scan(cell, tf.ensure_shape(steps, [None, 2, 4]), [tf.zeros([2, WIDTH])] * 2)


def gru(steps: tf.Tensor) -> tf.Tensor:
    inputs, recurrent = weights(4, 3 * WIDTH), weights(WIDTH, 3 * WIDTH)

    def cell(state: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        x, h = tf.split(step @ inputs, 3, 1), tf.split(state @ recurrent, 3, 1)
        keep = tf.sigmoid(x[0] + h[0])
        return keep * state + (1 - keep) * tf.tanh(x[2] + tf.sigmoid(x[1] + h[1]) * h[2])

    return tf.scan(cell, tf.ensure_shape(steps, [None, 2, 4]), tf.zeros([2, WIDTH]), reverse=True)


def as_frames(build: Callable[..., Any]) -> Callable[..., Any]:
    def framed(*inputs: tf.Tensor) -> Any:
        tf.compat.v1.disable_control_flow_v2()
        try:
            return build(*inputs)
        finally:
            tf.compat.v1.enable_control_flow_v2()

    return framed


def both_ways(build: Callable[..., Any], *inputs: Any) -> list[Case]:
    return [graph(build.__name__, build, *inputs), graph(f"{build.__name__}_in_frames", as_frames(build), *inputs)]


def cases() -> Iterator[Case]:
    for build in (branches_nest, index_picks_branch, tensor_grows, loop_in_branch):
        for n in (0, 3):
            yield from both_ways(build, ROWS, n)
    for build in (variables_swap, loops_nest, rows_are_scanned, array_grows, variable_accumulates):
        yield from both_ways(build, ROWS, 3)
    yield from both_ways(untaken_branch_fails, ROWS, 9)
    yield from map(refused, both_ways(untaken_branch_fails, ROWS, -1))
    yield from map(refused, both_ways(variable_accumulates, ROWS, 5))
    for build in (lstm, gru):
        yield from both_ways(build, STEPS)
