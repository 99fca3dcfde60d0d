"""Write small networks as an old Keras release saves them, with that release's own answers.

    PYTHON old_releases.py OUT [--tf-keras] [--match TEXT]

Each becomes a case OUT/RELEASE-BACKEND-NAME-FORMAT. Whatever the release cannot build, run or save is listed and left
out. PYTHON is that of an environment with one release:

    Keras 1.0 to 2.3    Python 3.7; pip install keras==1.2.2 tensorflow==1.15.5 'h5py<3' 'protobuf<3.21' 'numpy<1.19'
      on Theano         add theano==0.9.0 (1.0.5 for Keras 2); KERAS_BACKEND=theano THEANO_FLAGS=cxx=,optimizer=None
    tf.keras            --tf-keras; pip install tensorflow==2.2.3 'protobuf<3.21' (Python 3.7 for 1.15 to 2.11)
    Keras 3             pip install keras==3.0.5 'jax[cpu]==0.4.25' 'numpy<2' 'scipy<1.13'; KERAS_BACKEND=jax
"""

# ruff: noqa: B905 (Python 3.7 has no strict zip)
from __future__ import annotations

import argparse
import importlib
import json
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from releases import kit

# A format's model file, and its weights file if that is another one.
FORMATS = {"h5": ("model.h5", None), "json": ("model.json", "model.weights.h5"), "keras": ("model.keras", None)}


def class_names(config: Any) -> Iterator[str]:
    """The layers, cells and nested models in a model's config."""
    if isinstance(config, list):
        for item in config:
            yield from class_names(item)
    elif isinstance(config, dict):
        if "class_name" in config:
            yield config["class_name"]
        for key in ("config", "layers", "layer", "backward_layer", "cell", "cells"):
            yield from class_names(config.get(key))


def sequential_inputs(config: Any) -> list[str]:
    """A Sequential's input names. It has several if it starts with a Merge of other Sequentials."""
    first = (config if isinstance(config, list) else config["layers"])[0]
    if first["class_name"] == "Merge":
        return [name for branch in first["config"]["layers"] for name in sequential_inputs(branch["config"])]
    if isinstance(first["config"], list):  # a nested Sequential, with no name of its own
        return sequential_inputs(first["config"])
    return [first["config"]["name"] + ("" if first["class_name"] == "InputLayer" else "_input")]


def output_names(model: Any, sequential: bool) -> list[str]:
    if sequential:
        return [model.layers[-1].name]
    origins = [tensor._keras_history for tensor in model.outputs]
    return [f"{layer.name}:{index}" if index else layer.name for layer, _, index in origins]


def save(model: Any, folder: Path, form: str) -> None:
    name, weights = FORMATS[form]
    if weights:
        (folder / name).write_text(model.to_json())
        model.save_weights(str(folder / weights))
    else:
        model.save(str(folder / name))


def reload_trouble(folder: Path, form: str, feeds: list[np.ndarray], answers: list[np.ndarray]) -> str | None:
    """Why the release does not get its answers back from its own file, if it does not."""
    name, weights = FORMATS[form]
    try:
        if weights:
            model = kit.keras.models.model_from_json((folder / name).read_text())
            model.load_weights(str(folder / weights))
        else:
            model = kit.keras.models.load_model(str(folder / name))
        for got, want in zip(kit.predict(model, feeds), answers):
            if not (np.allclose(got, want, 1e-4, 1e-5) if want.dtype.kind == "f" else np.array_equal(got, want)):
                return "the release gives other answers after loading this file"
    except Exception as error:
        return f"the release cannot load this file: {kit.brief(error)}"
    return None


def write_cases(network: kit.Network, stem: Path) -> None:
    model, feeds, answers = network.run(np.random.RandomState(zlib.crc32(network.name.encode())))
    config = json.loads(model.to_json())
    sequential = config["class_name"] == "Sequential"
    inputs = sequential_inputs(config["config"]) if sequential else [x._keras_history[0].name for x in model.inputs]
    outputs = output_names(model, sequential)
    assert len(set(inputs)) == len(feeds) and len(set(outputs)) == len(answers), "names must be distinct"
    assert all(np.isfinite(answer).all() for answer in answers if answer.dtype.kind == "f"), "answers must be finite"
    ops = sorted(set(class_names(config["config"])))
    has_vocabulary = any(op.endswith(("Lookup", "Vectorization")) for op in ops)  # which JSON and weights may lose
    wanted = {"h5": hasattr(model, "save"), "json": not has_vocabulary, "keras": kit.version >= (2, 13)}
    for form in filter(wanted.get, FORMATS):
        folder = Path(f"{stem}-{form}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            save(model, folder, form)
        except Exception as error:
            print(f"{folder.name}: not saved: {kit.brief(error)}")
            shutil.rmtree(folder)
            continue
        name, weights = FORMATS[form]
        spec = {"model": name, "rtol": 1e-4, "atol": 2e-5, "ops": ops}
        if weights:
            spec["checkpoint"] = weights
        skip = network.twin or (weights and hasattr(model, "save"))  # loading is the slow part
        trouble = None if skip else reload_trouble(folder, form, feeds, answers)
        if trouble:
            spec["what"] = trouble
            print(f"{folder.name}: {trouble}")
        np.savez(folder / "feeds.npz", **dict(zip(inputs, feeds)))
        np.savez(folder / "expected.npz", **dict(zip(outputs, answers)))
        (folder / "case.json").write_text(json.dumps(spec, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tf-keras", action="store_true", help="use tensorflow.keras instead of keras")
    parser.add_argument("--match", default="", help="only networks whose name contains this")
    options = parser.parse_args()

    release = kit.load(options.tf_keras)
    importlib.import_module("releases.keras1" if kit.version < (2,) else "releases.keras2")
    if options.tf_keras or kit.version >= (3,):
        importlib.import_module("releases.later")
    for network in kit.NETWORKS:
        if options.match in network.name:
            stem = options.out / f"{release}-{kit.backend}-{network.name}"
            try:
                write_cases(network, stem)
            except Exception as error:
                print(f"{stem.name}: left out: {kit.brief(error)}")


if __name__ == "__main__":
    main()
