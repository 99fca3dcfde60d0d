"""Runs a Keras model, and writes its answers in the format of check.py."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from networks import ACTIVE, Model, tf

Arrays = dict[str, np.ndarray]


def output_names(model: Model) -> list[str]:
    histories = [tensor._keras_history for tensor in model.outputs]
    return [layer.name + (f":{index}" if index else "") for layer, _, index in histories]


def as_array(tensor: Any) -> np.ndarray:
    value = np.asarray(tensor.numpy())
    return value.astype("S") if value.dtype == object else value


def model_input(model: Model, feeds: Arrays) -> Any:
    """Arranges the feeds as the model takes them: alone, in a list or in a dict."""
    if isinstance(model, ACTIVE.keras.Sequential):
        return tf.constant(next(iter(feeds.values())))
    return tf.nest.map_structure(lambda tensor: tf.constant(feeds[tensor._keras_history[0].name]), model.input)


def predict(model: Model, feeds: Arrays) -> list[np.ndarray]:
    return [as_array(tensor) for tensor in tf.nest.flatten(model(model_input(model, feeds), training=False))]


def layer_classes(model: Model) -> list[str]:
    layers = list(model._flatten_layers(include_self=False))
    operations = [operation for layer in [model, *layers] for operation in getattr(layer, "operations", [])]
    functions = {layer.symbol for layer in layers if hasattr(layer, "symbol")}
    return sorted(({type(layer).__name__ for layer in layers + operations} | functions) - {"InputLayer"})


def largest_magnitude(arrays: Arrays) -> float:
    finite = [value[np.isfinite(value)] for value in arrays.values() if value.dtype.kind == "f"]
    return max((float(np.abs(value).max(initial=0)) for value in finite), default=0)


def write_case(
    folder: Path, model: Model, feeds: Arrays, expected: Arrays, tolerance: float, fields: dict[str, str]
) -> None:
    np.savez(folder / "feeds.npz", **feeds)
    np.savez(folder / "expected.npz", **expected)
    described = {
        "rtol": 10 * tolerance,
        "atol": tolerance * max(1, largest_magnitude(expected)),
        "ops": layer_classes(model),
        "reference": f"Keras {version('keras' if ACTIVE.version == 3 else 'tf_keras')}",
    }
    (folder / "case.json").write_text(json.dumps(fields | described) + "\n")
