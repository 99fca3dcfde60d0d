"""What the tables of networks are written in. Nothing is built until a network runs, so a table may name layers and
options that the release at hand lacks."""

# ruff: noqa: B905 (Python 3.7 has no strict zip)
from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

BATCH = 3
NETWORKS: list[Network] = []
keras: Any = None
backend = ""
version: tuple[int, ...] = ()  # of TensorFlow, for tf.keras 2.x


def load(tf_keras: bool) -> str:
    """Imports Keras, and returns the release's name."""
    global keras, backend, version
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # with oneDNN, TensorFlow 2.13 pools channels_first wrongly
    package = importlib.import_module("tensorflow" if tf_keras else "keras")
    keras = package.keras if tf_keras else package
    if not tf_keras:
        for part in ("backend", "layers", "models"):  # Keras 1.0 does not import its own parts
            if not hasattr(keras, part):
                importlib.import_module(f"keras.{part}")
    backend = keras.backend.backend() if hasattr(keras.backend, "backend") else keras.backend._BACKEND
    version = tuple(int(n) for n in package.__version__.split(".")[:2])
    if tf_keras:
        version = max(version, (2, 0))
    return ("tf" if tf_keras else "keras") + package.__version__


def brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


class Layer:
    """A layer's class name and arguments. Calling it makes the layer and applies it."""

    def __init__(self, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.name, self.args, self.options = name, args, options

    def make(self, **more: Any) -> Any:
        home = keras.layers
        if not hasattr(home, self.name) and hasattr(home, "experimental"):
            home = home.experimental.preprocessing
        options = {key: made(value) for key, value in self.options.items()}
        return getattr(home, self.name)(*map(made, self.args), **options, **more)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.make()(*args, **options)

    def __repr__(self) -> str:
        return f"{self.name}{self.args}{self.options or ''}"


def made(value: Any) -> Any:
    if isinstance(value, list):
        return [made(item) for item in value]
    return value.make() if isinstance(value, Layer) else value


class Layers:
    def __getattr__(self, name: str) -> Callable[..., Layer]:
        return lambda *args, **options: Layer(name, args, options)


L = Layers()


class Feed(NamedTuple):
    """An input without its batch axis. Its values are "normal", "ids" below 7, "gaps" or a list of BATCH rows."""

    shape: tuple[int, ...]
    values: Any = "normal"
    dtype: str = "float32"
    free: int = 0  # how many leading axes the model leaves unknown

    @property
    def declared(self) -> tuple[int | None, ...]:
        return (None,) * self.free + self.shape[self.free :]

    def tensor(self) -> Any:
        return keras.layers.Input(shape=self.declared, dtype=self.dtype)

    def draw(self, random: np.random.RandomState, dtype: str) -> np.ndarray:
        if isinstance(self.values, list):
            return np.array(self.values, "S" if self.dtype == "string" else dtype).reshape(BATCH, *self.shape)
        size = (BATCH, *self.shape)
        values = random.randint(1, 7, size) if self.values == "ids" else random.normal(size=size)
        if self.values != "normal" and self.shape[0] > 3:  # steps to mask: at the end, the start and in the middle
            values[0, -2:] = values[1, :2] = values[2, 2] = 0
        return values.astype(dtype)


def floats(*shape: int, free: int = 0) -> Feed:
    return Feed(shape, free=free)


def ids(*shape: int, free: int = 0) -> Feed:
    return Feed(shape, "ids", "int32", free)


def gaps(*shape: int, free: int = 0) -> Feed:
    return Feed(shape, "gaps", free=free)


def dtype_of(tensor: Any) -> str:
    match = re.search(r"u?int\d+|float\d+|bool", str(getattr(tensor, "dtype", "")))
    return match.group() if match else ""


def randomize(model: Any, random: np.random.RandomState) -> None:
    for weight in model.trainable_weights + model.non_trainable_weights:
        name = getattr(weight, "name", None) or ""
        if not dtype_of(weight).startswith("float") or "idf" in name:
            continue
        shape = tuple(weight.shape) if version >= (3,) else keras.backend.get_value(weight).shape
        if re.search("variance|running_std", name):
            values = random.uniform(0.3, 2, shape)
        else:
            values = random.normal(0, min(0.6, 1.5 / np.sqrt(np.prod(shape[:-1]))), shape)
        values = np.asarray(values, dtype_of(weight))
        weight.assign(values) if version >= (3,) else keras.backend.set_value(weight, values)
    for layer in model.layers:
        if type(layer).__name__ == "Normalization" and hasattr(layer, "finalize_state"):
            layer.finalize_state()


def flat(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in flat(item)] if isinstance(value, (list, tuple)) else [value]


def predict(model: Any, feeds: list[np.ndarray]) -> list[np.ndarray]:
    feeds = [feed.astype(object) if feed.dtype.kind == "S" else feed for feed in feeds]
    answers = (model.predict if version < (2,) else model.predict_on_batch)(feeds if len(feeds) > 1 else feeds[0])
    arrays = [np.asarray(answer) for answer in flat(answers)]
    return [array.astype("S") if array.dtype == object else array for array in arrays]


def forget_models() -> None:
    if backend != "theano" and hasattr(keras.backend, "clear_session"):
        keras.backend.clear_session()


class Network:
    def __init__(self, name: str, feeds: list[Feed], build: Callable[[], Any], twin: Any = None) -> None:
        """`twin` turns a model that cannot run here into one that answers for it."""
        self.name, self.feeds, self.build, self.twin = name, feeds, build, twin
        NETWORKS.append(self)

    def run(self, random: np.random.RandomState) -> tuple[Any, list[np.ndarray], list[np.ndarray]]:
        forget_models()
        model = self.build()
        randomize(model, random)
        inputs = model.inputs or self.feeds
        feeds = [feed.draw(random, dtype_of(tensor)) for feed, tensor in zip(self.feeds, inputs)]
        return model, feeds, predict(self.twin(model) if self.twin else model, feeds)


class Fan(Network):
    """Branches side by side, each an output. A branch is a layer, a function or a tuple of them in a row, and gets the
    one input or the list of them. Those that the release rejects are left out."""

    def __init__(self, name: str, feeds: Feed | list[Feed], *branches: Any) -> None:
        super().__init__(name, feeds if isinstance(feeds, list) else [feeds], self.assemble)
        self.branches = list(branches)

    def assemble(self) -> Any:
        inputs, outputs = [feed.tensor() for feed in self.feeds], []
        for branch in self.branches:
            x = list(inputs) if len(inputs) > 1 else inputs[0]
            for step in branch if isinstance(branch, tuple) else [branch]:
                x = step(x)
            outputs += flat(x)
        return keras.models.Model(inputs, outputs)

    def run(self, random: np.random.RandomState) -> tuple[Any, list[np.ndarray], list[np.ndarray]]:
        try:
            return super().run(random)
        except Exception:
            usable = []
            for index, branch in enumerate(list(self.branches)):
                self.branches = [branch]
                try:
                    super().run(random)
                    usable.append(branch)
                except Exception as error:
                    print(f"{self.name}: without branch {index}, {str(branch)[:60]}: {brief(error)}")
            if not usable:
                raise
            self.branches = usable
            return super().run(random)


def sequential(feed: Feed, first: Layer, *rest: Any) -> Any:
    """A Sequential as people wrote them: the first layer states the input's shape."""
    if first.name == "Embedding" and version < (3,):
        start = [first.make(input_length=feed.declared[0])]
    elif first.name == "Embedding" or feed.dtype == "string":
        start = [feed.tensor(), first.make()]
    else:
        start = [first.make(input_shape=feed.declared)]
    return keras.models.Sequential(start + made(list(rest)))


def functional(feeds: list[Feed], body: Callable[..., Any]) -> Any:
    inputs = [feed.tensor() for feed in feeds]
    return keras.models.Model(inputs if len(inputs) > 1 else inputs[0], body(*inputs))


def chain(name: str, feed: Feed, *layers: Layer) -> None:
    Network(name, [feed], lambda: sequential(feed, *layers))


def graph(*feeds: Feed) -> Callable[[Callable[..., Any]], Network]:
    """Decorates a function from a Functional model's inputs to its outputs."""
    return lambda body: Network(body.__name__.replace("_", "-"), list(feeds), lambda: functional(list(feeds), body))


def whole(*feeds: Feed) -> Callable[[Callable[[], Any]], Network]:
    """Decorates a function that returns a model."""
    return lambda build: Network(build.__name__.replace("_", "-"), list(feeds), build)
