"""The terms in which test networks are defined, once for both versions of Keras."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # Parts of Keras 2 refer to themselves as tf.keras.

import keras
import numpy as np
import tensorflow as tf

Shape = tuple[int, ...]
Tensor = Any  # Symbolic, of either version.
Model = Any
Options = dict[str, Any]


class Active:
    """The version of Keras that networks are being built with."""

    version = 3

    @property
    def keras(self) -> ModuleType:
        return keras if self.version == 3 else tf.keras


ACTIVE = Active()


class NotInThisVersion(Exception):
    pass


@dataclass
class Recipe:
    """A layer that is yet to be made. Calling it on tensors makes it once, so that it can be shared."""

    kind: str
    args: tuple[Any, ...]
    options: Options
    samples: Any = None
    made: Any = None

    def adapted(self, samples: Any) -> "Recipe":
        return replace(self, samples=samples)

    def make(self) -> Any:
        if not hasattr(ACTIVE.keras.layers, self.kind):
            raise NotInThisVersion
        layer = getattr(ACTIVE.keras.layers, self.kind)(*make(self.args), **make(self.options))
        if self.samples is not None:
            layer.adapt(self.samples)
        return layer

    def __call__(self, *args: Any, **options: Any) -> Tensor:
        if self.made is None:
            self.made = self.make()
        return self.made(*args, **options)


@dataclass
class Deferred:
    """Any other value that depends on the version, such as a nested model."""

    make: Callable[[], Any]


def make(value: Any) -> Any:
    if isinstance(value, Recipe | Deferred):
        return value.make()
    if isinstance(value, list | tuple):
        return type(value)(map(make, value))
    if isinstance(value, dict):
        return {key: make(item) for key, item in value.items()}
    return value


class Layers:
    """Stands for keras.layers, and gives recipes."""

    def __getattr__(self, kind: str) -> Callable[..., Recipe]:
        return lambda *args, **options: Recipe(kind, args, options)

    __getitem__ = __getattr__


L = Layers()


def sequential(shape: Shape | None, *layers: Any, dtype: str = "float32", **options: Any) -> Deferred:
    def build() -> Model:
        inputs = [] if shape is None else [ACTIVE.keras.Input(shape, dtype=dtype)]
        return ACTIVE.keras.Sequential([*inputs, *make(layers)], **options)

    return Deferred(build)


def functional(shapes: Sequence[Shape], body: Callable[..., Any], dtype: str = "float32", **options: Any) -> Deferred:
    def build() -> Model:
        inputs = [ACTIVE.keras.Input(shape, dtype=dtype) for shape in shapes]
        return ACTIVE.keras.Model(inputs if len(inputs) > 1 else inputs[0], body(*inputs), **options)

    return Deferred(build)


def named(*tensors: Tensor) -> list[Tensor]:
    """Gives each result of a shared layer a name of its own."""
    return [L.Activation("linear")(tensor) for tensor in tensors]


@dataclass(frozen=True)
class Feed:
    """An input: its shape without the batch, and how to draw a value of the whole shape."""

    shape: Shape
    dtype: str
    draw: Callable[[np.random.Generator, Shape], np.ndarray]
    unknown: tuple[int, ...] = ()

    def free(self, *axes: int) -> "Feed":
        """Leaves these sizes out of the model. Axis 1 follows the batch."""
        return replace(self, unknown=axes)

    @property
    def declared(self) -> tuple[int | None, ...]:
        return tuple(None if axis in self.unknown else size for axis, size in enumerate(self.shape, 1))


def real(*shape: int, scale: float = 1, dtype: str = "float32") -> Feed:
    return Feed(shape, dtype, lambda random, whole: random.normal(0, scale, whole))


def between(low: float, high: float, *shape: int, dtype: str = "float32") -> Feed:
    return Feed(shape, dtype, lambda random, whole: random.uniform(low, high, whole))


def among(values: Sequence[Any], *shape: int, dtype: str = "int32") -> Feed:
    """Uses every value before it repeats one."""

    def draw(random: np.random.Generator, whole: Shape) -> np.ndarray:
        return random.permutation(np.resize(random.permutation(values), np.prod(whole))).reshape(whole)

    return Feed(shape, dtype, draw)


def strings(values: Sequence[str], *shape: int) -> Feed:
    return among([value.encode() for value in values], *shape, dtype="string")


def flags(*shape: int, dtype: str = "bool") -> Feed:
    return among([1, 1, 0], *shape, dtype=dtype)


# Steps to blank in each row of the batch.
HOLES = ([0, 2], [1, -2, -1], slice(None))
OTHER_HOLES = ([1], [0, -1], [2, 3])
RIGHT_PADDING = ([-1], [], slice(1, None))


def blanked(feed: Feed, rows: Sequence[Any] = HOLES, value: float = 0) -> Feed:
    def draw(random: np.random.Generator, whole: Shape) -> np.ndarray:
        drawn = feed.draw(random, whole)
        for row, steps in zip(drawn, rows, strict=True):
            row[steps] = value
        return drawn

    return replace(feed, draw=draw)


def tokens(length: int, rows: Sequence[Any] = HOLES, dtype: str = "int32") -> Feed:
    """Numbers below 9, with zeros for padding."""
    return blanked(among(range(1, 9), length, dtype=dtype), rows)


BATCH = 3


@dataclass
class Network:
    """Either `layers`, applied in turn, or `body`, which takes the input tensors and returns outputs or a model."""

    name: str
    feeds: Sequence[Feed]
    body: Callable[..., Any] | None = None
    layers: Sequence[Any] = field(default_factory=tuple)
    only: int | None = None  # The one version that has these options.
    fixed_batch: bool = False
    policy: str = "float32"
    tolerance: float = 1e-5
    container: str | None = None
    finish: Callable[[Model, Any], None] | None = None  # Gets the model with its weights drawn, and an input.


def chain(name: str, feed: Feed, *layers: Any, **settings: Any) -> Network:
    return Network(name, [feed], layers=layers, **settings)


def graph(name: str, feeds: Feed | Sequence[Feed], body: Callable[..., Any], **settings: Any) -> Network:
    return Network(name, [feeds] if isinstance(feeds, Feed) else feeds, body, **settings)


def applied(name: str, feeds: Sequence[Feed], layer: Recipe, **settings: Any) -> Network:
    """One layer on the list of all inputs."""
    return graph(name, feeds, lambda *inputs: layer.make()(list(inputs)), **settings)
