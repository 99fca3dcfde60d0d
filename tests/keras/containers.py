"""The ways in which Keras saves a model, each with the way to load it back."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from networks import ACTIVE, Model, keras


@functools.cache
def custom_objects(version: int) -> dict[str, object]:
    """What Keras writes into .h5 files, but cannot read back unaided.

    Keras 3 writes ops, if only for masks, and takes Attention's score mode for the function of that name.
    """
    if version == 2:
        layer_scale = importlib.import_module("tf_keras.src.applications.convnext").LayerScale
        return {"SpectralNormalization": ACTIVE.keras.layers.SpectralNormalization, "LayerScale": layer_scale}
    modules = (keras.src.ops.core, keras.src.ops.image, keras.src.ops.math, keras.src.ops.nn, keras.src.ops.numpy)
    classes = {name: value for module in modules for name, value in vars(module).items() if isinstance(value, type)}
    return {name: value for name, value in classes.items() if not hasattr(keras.layers, name)} | {"dot": "dot"}


def tfjs_converter(name: str) -> ModuleType:
    """Imports one module without its packages' own code, which needs JAX and much else."""
    for package in ("tensorflowjs", "tensorflowjs.converters"):
        if package not in sys.modules:
            if (spec := importlib.util.find_spec(package)) is None:
                raise ImportError("needs `pip install --no-deps tensorflowjs`")
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"tensorflowjs.converters.{name}")


def save_tfjs(model: Model, path: Path, quantized: str | None = None) -> None:
    options = {"quantization_dtype_map": quantized and {quantized: True}, "weight_shard_size_bytes": 250}
    tfjs_converter("keras_h5_conversion").save_keras_model(model, str(path.parent), **options)


def save_whole(model: Model, path: Path) -> None:
    model.save(str(path))


def save_unzipped(model: Model, path: Path) -> None:
    model.save(str(path), zipped=False)


def save_weights(model: Model, path: Path) -> None:
    model.save_weights(str(path))


def save_shards(model: Model, path: Path) -> None:
    largest = max((weight.numpy().nbytes for weight in model.weights), default=0)
    model.save_weights(str(path), max_shard_size=(largest + 8) / 2**30)


def save_legacy_weights(model: Model, path: Path) -> None:
    """Keras 3 has this layout only within a whole model, which `load_weights` takes as well."""
    (save_weights if ACTIVE.version == 2 else save_whole)(model, path)


@dataclass
class Container:
    model: str
    write: Callable[[Model, Path], None]
    checkpoint: str | None = None
    lossy: bool = False

    def save(self, model: Model, folder: Path) -> None:
        if self.checkpoint:
            (folder / self.model).write_text(model.to_json())
        self.write(model, folder / (self.checkpoint or self.model))

    def load(self, folder: Path) -> Model:
        path, models = folder / self.model, ACTIVE.keras.models
        if self.checkpoint:
            model = models.model_from_json(path.read_text())
            model.load_weights(str(folder / self.checkpoint))
            return model
        if path.suffix == ".json":
            return tfjs_converter("keras_tfjs_loader").load_keras_model(str(path))
        custom = custom_objects(ACTIVE.version) if path.suffix == ".h5" else None
        return models.load_model(str(path), custom_objects=custom, compile=False)

    @property
    def fields(self) -> dict[str, str]:
        return {"model": self.model} | ({"checkpoint": self.checkpoint} if self.checkpoint else {})


CONTAINERS = {
    "h5": Container("model.h5", save_whole),
    "keras": Container("model.keras", save_whole),
    "folder": Container("model", save_unzipped),
    "json-h5": Container("model.json", save_legacy_weights, "weights.h5"),
    "json-weights": Container("model.json", save_weights, "model.weights.h5"),
    "json-shards": Container("model.json", save_shards, "model.weights.json"),
    "tfjs": Container("model.json", save_tfjs),
} | {
    f"tfjs-{dtype}": Container("model.json", functools.partial(save_tfjs, quantized=dtype), lossy=True)
    for dtype in ("uint8", "uint16", "float16")
}
# How often each version uses each.
SHARES = {
    2: {"h5": 0.45, "keras": 0.3, "json-h5": 0.08, "json-weights": 0.08, "tfjs": 0.09},
    3: {"keras": 0.5, "h5": 0.27, "folder": 0.1, "json-weights": 0.1, "json-shards": 0.03},
}
