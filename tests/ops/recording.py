"""Asks TensorFlow for the results of small graphs, and writes them in the form that recorded_cases_test.cc reads.

A file of cases is one GraphDef. Each case is a run of nodes under one name scope, closed by a NoOp of that name:

    7_Pack/input_0      Placeholder, of unknown shape if TensorFlow allows
    7_Pack/feed_0       Const: its value
    7_Pack/output_0     Identity of a result
    7_Pack/expected_0   Const: what TensorFlow computed. Missing if TensorFlow refused.
    7_Pack              NoOp with the attributes _version, _tolerance and _refused
"""

import dataclasses
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_library, op_def_registry

VERSION = 1
TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "complex64": 1e-4}
EXACT_TOLERANCE = 1e-9


@dataclasses.dataclass
class Case:
    name: str
    build: Callable[..., Any]  # From one tensor per input to a tensor, or any nesting of them.
    inputs: Sequence[Any]
    tolerance: float | None = None  # Both relative and absolute. By default it follows from the dtypes.
    refused: bool | None = False  # None takes TensorFlow's word for it.
    oracle: Callable[..., Any] | None = None  # Gives the results where TensorFlow has no CPU kernel for `build`.


def op(name: str, /, *inputs: Any, tolerance: float | None = None, **attrs: Any) -> Case:
    """One op. Python numbers and lists become int32 and float32; a tuple is the tensors of a list argument."""
    definition = op_def_registry.get(name)
    arguments = [argument.name for argument in definition.input_arg]
    inferred = {name for arg in definition.input_arg for name in (arg.type_attr, arg.type_list_attr, arg.number_attr)}
    attrs = {attr.name: None for attr in definition.attr if attr.name not in inferred} | attrs  # None is the default.
    flat = [item for value in inputs for item in (value if isinstance(value, tuple) else [value])]

    def build(*tensors: tf.Tensor) -> Any:
        rest = iter(tensors)
        values = [[next(rest) for _ in value] if isinstance(value, tuple) else next(rest) for value in inputs]
        return op_def_library.apply_op(name, **dict(zip(arguments, values, strict=True)), **attrs)

    return Case(name, build, flat, tolerance)


def graph(name: str, build: Callable[..., Any], *inputs: Any, tolerance: float | None = None) -> Case:
    """Several ops, as a function of the inputs."""
    return Case(name, build, inputs, tolerance)


def refused(case: Case) -> Case:
    """A case that must end in an error."""
    return dataclasses.replace(case, refused=True)


def judged_by(oracle: Callable[..., Any], case: Case) -> Case:
    """A case whose results come from `oracle`, which gets the inputs as eager tensors."""
    return dataclasses.replace(case, oracle=oracle)


def compiled(case: Case) -> Case:
    """A case that only XLA can run."""

    def oracle(*inputs: tf.Tensor) -> Any:
        try:
            return tf.function(lambda: case.build(*map(tf.identity, inputs)), jit_compile=True, autograph=False)()
        except ValueError as error:  # Shape inference has refused it while tracing.
            raise tf.errors.InvalidArgumentError(None, None, str(error)) from None

    return judged_by(oracle, case)


def ask_oracle(oracle: Callable[..., Any], inputs: Sequence[Any]) -> list[np.ndarray]:
    with context.eager_mode():
        return [np.asarray(result) for result in tf.nest.flatten(oracle(*map(tf.constant, inputs)))]


def values(*shape: int, dtype: Any = np.float32, low: float = -4, high: float = 4) -> np.ndarray:
    """Arbitrary values that depend on the arguments alone, so that a new case changes no other."""
    random = np.random.default_rng(zlib.crc32(repr((shape, low, high)).encode()))
    return random_values(random, shape, dtype, low, high)


def random_values(random: np.random.Generator, shape: Sequence[int], dtype: Any, low: float, high: float) -> np.ndarray:
    dtype = tf.as_dtype(dtype)
    numbers = np.asarray(random.uniform(max(low, 0) if dtype.is_unsigned else low, high, shape))
    if dtype == tf.string:
        return np.array([b"s%d" % number for number in numbers.flat], object).reshape(shape)
    if dtype.is_bool:
        return np.asarray(numbers > (low + high) / 2)
    if dtype.is_complex:
        numbers = np.asarray(numbers + 1j * random.uniform(low, high, shape))
    return numbers.astype(dtype.as_numpy_dtype)


def strip_defaults(node: tf.compat.v1.NodeDef) -> None:
    """Keeps the files small, and puts our own defaults to the test."""
    definition = op_def_registry.get(node.op)
    for attr in definition.attr if definition else []:
        if attr.HasField("default_value") and attr.name in node.attr and node.attr[attr.name] == attr.default_value:
            del node.attr[attr.name]


def record(case: Case, scope: str, declare_shapes: bool = False) -> tf.compat.v1.GraphDef | None:
    """None if the case leaves refusing to TensorFlow, and that has no kernel for it."""
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as built, tf.name_scope(scope), tf.compat.v1.Session(config=config) as session:
        constants = [tf.constant(value, name=f"feed_{i}") for i, value in enumerate(case.inputs)]
        inputs = [
            tf.compat.v1.placeholder(c.dtype, c.shape if declare_shapes else None, f"input_{i}")
            for i, c in enumerate(constants)
        ]
        try:
            outputs = [tf.identity(t, name=f"output_{i}") for i, t in enumerate(tf.nest.flatten(case.build(*inputs)))]
        except ValueError:
            if declare_shapes:
                raise
            return record(case, scope, declare_shapes=True)  # A few ops cannot be built without.
        was_refused = False
        try:
            feeds = {i: tf.get_static_value(c) for i, c in zip(inputs, constants, strict=True)}
            results = ask_oracle(case.oracle, case.inputs) if case.oracle else session.run(outputs, feeds)
            for i, (result, output) in enumerate(zip(results, outputs, strict=True)):
                tf.constant(result, output.dtype, name=f"expected_{i}")
        except tf.errors.OpError as error:
            lacks_kernel = "OpKernel" in error.message or isinstance(error, tf.errors.UnimplementedError)
            lacks_kernel = lacks_kernel and not case.oracle
            if lacks_kernel and case.refused is None:
                return None
            if lacks_kernel or case.refused is False:
                raise ValueError(f"TensorFlow refuses {scope}: {error.message}") from None
            was_refused = True
    if case.refused and not was_refused:
        raise ValueError(f"TensorFlow does not refuse {scope}")
    definition = built.as_graph_def()
    for node in definition.node:
        strip_defaults(node)
    attrs = definition.node.add(name=scope, op="NoOp").attr
    attrs["_version"].i = VERSION
    attrs["_refused"].b = was_refused
    attrs["_tolerance"].f = case.tolerance or max(
        TOLERANCES.get(t.dtype.name, EXACT_TOLERANCE) for t in inputs + outputs
    )
    return definition


def write_cases(cases: Iterable[Case], path: Path) -> int:
    """Returns the number of cases written."""
    whole = tf.compat.v1.GraphDef()
    count = 0
    mistakes = []
    for number, case in enumerate(cases):
        try:
            definition = record(case, f"{number}_{case.name}")
        except (TypeError, ValueError) as error:
            mistakes.append(f"{case.name}: {error}")
            continue
        if definition:
            whole.MergeFrom(definition)
            count += 1
    if mistakes:
        raise SystemExit("\n".join(mistakes))
    path.write_bytes(whole.SerializeToString(deterministic=True))
    return count
