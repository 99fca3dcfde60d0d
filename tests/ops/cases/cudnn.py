"""The CudnnRNN ops, which have no CPU kernel in TensorFlow. Keras's cells give the results."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from recording import Case, graph, judged_by, op, values

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
STEPS, BATCH, FEATURES, UNITS = 4, 3, 2, 3
LENGTHS = [4, 1, 3]


def canonical(mode: str, layers: int, directions: int, size: int, dtype: Any) -> tuple[list[Any], list[Any]]:
    """Per layer and direction: a list of its matrices, and one of its biases. `size` is that of its output."""
    random = np.random.default_rng(0)
    weights, biases = [], []
    for number in range(layers * directions):
        features = FEATURES if number < directions else directions * size
        shapes = [(UNITS, features)] * GATES[mode] + [(UNITS, size)] * GATES[mode] + [(size, UNITS)] * (size < UNITS)
        weights.append([random.uniform(-1, 1, shape).astype(dtype) for shape in shapes])
        biases.append(list(random.uniform(-1, 1, (2 * GATES[mode], UNITS)).astype(dtype)))
    return weights, biases


def packed(weights: list[Any], biases: list[Any]) -> np.ndarray:
    return np.concatenate([part.ravel() for part in tf.nest.flatten([weights, biases])])


def keras_cell(mode: str, weights: list[np.ndarray], biases: list[np.ndarray]) -> Any:
    gates = GATES[mode]
    order = [1, 0, 2] if mode == "gru" else range(gates)  # Keras has the update gate first.
    kernel, recurrent, bias, recurrent_bias = (
        np.concatenate([parts[first + gate] for gate in order]).T for parts in (weights, biases) for first in (0, gates)
    )
    recurrent = np.pad(recurrent, [(0, UNITS - len(recurrent)), (0, 0)])  # A projected state is padded likewise.
    kinds = {"lstm": keras.layers.LSTMCell, "gru": keras.layers.GRUCell}
    activation = "relu" if mode == "rnn_relu" else "tanh"
    cell = kinds.get(mode, keras.layers.SimpleRNNCell)(UNITS, activation=activation, dtype="float64")
    cell.build((BATCH, len(kernel)))
    cell.set_weights([kernel, recurrent, np.stack([bias, recurrent_bias]) if mode == "gru" else bias + recurrent_bias])
    return cell


def run_pass(mode: str, weights: Any, biases: Any, x: Any, states: Any, lengths: Any, backwards: bool) -> Any:
    """Gives the outputs, and changes `states`, which are h and c."""
    cell = keras_cell(mode, weights, biases)
    size = states[0].shape[-1]
    outputs = np.zeros((STEPS, BATCH, size))
    for step in range(STEPS)[:: -1 if backwards else 1]:
        given = [np.pad(states[0], [(0, 0), (0, UNITS - size)]), states[1]][: 2 if mode == "lstm" else 1]
        new = list(map(np.asarray, tf.nest.flatten(cell(tf.constant(x[step]), list(map(tf.constant, given)))[1])))
        if size < UNITS:
            new[0] = new[0] @ weights[-1].T
        going = step < np.asarray(lengths)
        for state, value in zip(states, new, strict=False):
            state[going] = value[going]
        outputs[step, going] = new[0][going]
    return outputs


def rnn(name: str, mode: str, layers: int = 1, directions: int = 1, dtype: Any = np.float32, **attrs: Any) -> Case:
    size = attrs.get("num_proj", UNITS)
    weights, biases = canonical(mode, layers, directions, size, dtype)
    x = values(STEPS, BATCH, FEATURES, dtype=dtype, low=-1, high=1)
    h = values(layers * directions, BATCH, size, dtype=dtype, low=-1, high=1)
    c = values(layers * directions, BATCH, UNITS, dtype=dtype, low=-2, high=2)
    lengths = LENGTHS if name == "CudnnRNNV3" else [STEPS] * BATCH

    def laid_out(sequences: np.ndarray, *states: np.ndarray) -> list[np.ndarray]:
        if attrs.get("time_major", True):
            return [sequences, *states]
        return [sequences.swapaxes(0, 1), *(state.reshape(BATCH, len(state), -1) for state in states)]

    def oracle(*_: tf.Tensor) -> list[np.ndarray]:
        y, last_h, last_c = (array.astype(np.float64) for array in (x, h, c))
        for first in range(0, layers * directions, directions):
            passes = range(first, first + directions)
            ys = [run_pass(mode, weights[i], biases[i], y, [last_h[i], last_c[i]], lengths, i > first) for i in passes]
            y = np.concatenate(ys, -1)
        return [result.astype(dtype) for result in laid_out(y, last_h, last_c)][: 3 if mode == "lstm" else 2]

    inputs = [*laid_out(x, h, c), packed(weights, biases)] + [lengths] * (name == "CudnnRNNV3")
    if mode != "lstm":
        inputs[2] = dtype(0)
    whole = op(name, *inputs, rnn_mode=mode, direction=["unidirectional", "bidirectional"][directions - 1], **attrs)
    return judged_by(oracle, graph(name, lambda *tensors: whole.build(*tensors)[: 3 if mode == "lstm" else 2], *inputs))


def layers() -> Iterator[Case]:
    for mode in GATES:
        yield rnn("CudnnRNN", mode)
        yield rnn("CudnnRNNV3", mode, layers=2, directions=2)
    yield rnn("CudnnRNNV2", "lstm", layers=3, is_training=False, dropout=0.5)
    yield rnn("CudnnRNNV3", "gru", time_major=False)
    yield rnn("CudnnRNNV3", "lstm", directions=2, time_major=False)
    yield rnn("CudnnRNNV3", "lstm", layers=2, directions=2, num_proj=2)
    for dtype in (np.float64, np.float16):
        yield rnn("CudnnRNNV3", "lstm", dtype=dtype)
        yield rnn("CudnnRNNV3", "gru", dtype=dtype)


def conversions(version: str, mode: str, size: int, **attrs: Any) -> Iterator[Case]:
    """Of two layers."""
    weights, biases = canonical(mode, 2, 1, size, np.float32)
    params = packed(weights, biases)
    weights, biases = tuple(tf.nest.flatten(weights)), tuple(tf.nest.flatten(biases))
    sizes = (2, UNITS, FEATURES)
    attrs["rnn_mode"] = mode
    counts = {"num_params_weights": len(weights), "num_params_biases": len(biases)}
    counts = counts if version else {"num_params": len(weights)}
    yield judged_by(lambda *_: params, op(f"CudnnRNNCanonicalToParams{version}", *sizes, weights, biases, **attrs))
    unpack = op(f"CudnnRNNParamsToCanonical{version}", *sizes, params, **counts, **attrs)
    yield judged_by(lambda *_: [weights, biases], unpack)
    size = op("CudnnRNNParamsSize", *sizes, T="float32", S="int32", **attrs)
    yield judged_by(lambda *_: np.int32([params.size]), size)


def cases() -> Iterator[Case]:
    yield from layers()
    yield from conversions("", "rnn_tanh", UNITS)
    yield from conversions("V2", "lstm", 2, num_proj=2)
