#!/usr/bin/env python3
"""Writes small models with variables inside loops, branches and calls, as cases for load_in_tensorflow.py.

    make_control_flow_cases.py OUT_FOLDER

They are what convert finds hardest to write back. Needs TensorFlow.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as tf1
from tensorflow.python.ops import ref_variable, resource_variable_ops

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 6, 6, 8), np.float32)
Network = Callable[[Any, Any], Any]  # From an image and a flag to an image.


def weights(*shape: int, low: float = -0.2) -> Any:
    return tf.Variable(RANDOM.uniform(low, low + 0.4, shape).astype(np.float32))


def block() -> Callable[[Any], Any]:
    kernel, bias = weights(9, 9, 8, 8), weights(8)  # Too large to be copied into a body.
    scale, offset, mean, variance = weights(8), weights(8), weights(8), weights(8, low=0.5)

    def apply(x: Any) -> Any:
        x = tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias)
        return tf.tanh(tf1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0])

    return apply


def repeat(count: int, step: Callable[[Any, Any], Any], x: Any) -> Any:
    return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, tf.ensure_shape(step(i, y), X.shape)), (0, x))[1]


def loop() -> Network:
    layer = block()
    return lambda x, _: repeat(3, lambda _, y: layer(y), x)


def branch_in_loop() -> Network:
    one, other = block(), block()
    return lambda x, flag: repeat(2, lambda _, y: tf.cond(flag, lambda: one(y), lambda: other(y) * 2), x)


def loops_in_branch() -> Network:
    layer, shift = block(), weights(8)

    def inner(i: Any, y: Any) -> Any:
        return repeat(2, lambda j, z: layer(z) + tf.sqrt(tf.abs(shift)) * tf.cast(i + j, tf.float32), y)

    return lambda x, flag: tf.cond(flag, lambda: -x, lambda: repeat(2, inner, x))


def case_of_three() -> Network:
    layers = [block() for _ in range(3)]
    return lambda x, _: repeat(3, lambda i, y: tf.switch_case(i, [lambda f=f: f(y) for f in layers]), x)


def scan_of_rows() -> Network:
    matrix, table = weights(8, 8), weights(5, 8)

    def step(state: Any, row: Any) -> Any:
        return tf.tanh(tf.matmul(state, tf.transpose(matrix)) + row + tf.gather(table, tf.argmax(row, -1) % 5))

    return lambda x, _: tf.scan(step, x)


def counter_in_loop() -> Network:
    layer, count = block(), tf.Variable(1.0)

    def step(_: Any, y: Any) -> Any:
        with tf.control_dependencies([y]):
            return layer(y) * count.assign_add(0.5)

    return lambda x, flag: repeat(3, lambda i, y: tf.cond(flag, lambda: y, lambda: step(i, y)), x)


def nested_calls() -> Network:
    inner = tf.function(block())
    outer = tf.function(lambda y: (inner(y), inner(-y)))
    return lambda x, flag: tf.cond(flag, lambda: x, lambda: tf.add(*outer(x)))


def save_v2(make: Callable[[], Network], folder: Path) -> np.ndarray:
    module = tf.Module()
    network = make()
    specs = [tf.TensorSpec(X.shape, name="x"), tf.TensorSpec([], tf.bool, name="flag")]
    serve = tf.function(lambda x, flag: {"y": network(x, flag)}).get_concrete_function(*specs)
    module.all_variables = list(serve.variables)
    tf.saved_model.save(module, str(folder), serve)
    return serve(tf.constant(X), tf.constant(False))["y"].numpy()


def save_v1(make: Callable[[], Network], folder: Path, resources: bool) -> np.ndarray:
    def make_variable(_: Any, **options: Any) -> Any:
        return variable_class(options["initial_value"])

    variable_class = resource_variable_ops.ResourceVariable if resources else ref_variable.RefVariable
    tf1.disable_control_flow_v2()
    with tf1.Session(graph=tf.Graph()) as session, tf.variable_creator_scope(make_variable):
        x, flag = tf1.placeholder(tf.float32, X.shape), tf1.placeholder(tf.bool, [])
        y = make()(x, flag)
        session.run(tf1.global_variables_initializer())
        tf1.saved_model.simple_save(session, str(folder), {"x": x, "flag": flag}, {"y": y})
        result = session.run(y, {x: X, flag: False})
    tf1.enable_control_flow_v2()
    return result


def main() -> None:
    out = Path(sys.argv[1])
    for make in (loop, branch_in_loop, loops_in_branch, case_of_three, scan_of_rows, counter_in_loop, nested_calls):
        # A function cannot capture a reference variable, and tf.switch_case has no frames.
        older = ("frames", "references") if make not in (nested_calls, case_of_three) else ()
        for style in ("functions", *older):
            folder = out / f"{make.__name__}-{style}"
            model = folder / "model"
            y = save_v2(make, model) if style == "functions" else save_v1(make, model, style == "frames")
            for name, settings in ((folder.name, []), (folder.name + "-set", ["flag=false"])):
                (out / name).mkdir(exist_ok=True)
                np.savez(out / name / "feeds.npz", x=X, **({} if settings else {"flag": np.array(False)}))
                np.savez(out / name / "expected.npz", y=y)
                spec = {"model": f"../{folder.name}/model", "set": settings, "rtol": 1e-3, "atol": 1e-4}
                (out / name / "case.json").write_text(json.dumps(spec))


if __name__ == "__main__":
    main()
