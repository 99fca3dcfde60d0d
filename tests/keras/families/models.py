"""How models are put together: nesting, sharing, several inputs and outputs, dtype policies and training state."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from containers import CONTAINERS, SHARES
from networks import (
    ACTIVE,
    L,
    Model,
    Network,
    Tensor,
    among,
    chain,
    functional,
    graph,
    make,
    named,
    real,
    sequential,
    tf,
)

X = real(3)
# All widths are equal, so that weights taken in the wrong order still fit.
DENSE, NORM = L.Dense(3, "tanh"), L.BatchNormalization()
FROZEN_DENSE, FROZEN_NORM = L.Dense(3, trainable=False), L.BatchNormalization(trainable=False)
INNER = sequential((3,), NORM, FROZEN_DENSE, DENSE, NORM)
MIDDLE = functional([(3,)], lambda x: L.Add()([NORM.make()(INNER.make()(x)), DENSE.make()(FROZEN_NORM.make()(x))]))
OUTER = sequential((3,), DENSE, NORM, MIDDLE, DENSE)
FORK = functional([(3,), (3,)], lambda x, y: [DENSE.make()(x), NORM.make()(L.Subtract()([x, DENSE.make()(y)]))])


def freeze(model: Model, _: Any) -> None:
    next(layer for layer in model.layers if isinstance(layer, ACTIVE.keras.Model)).trainable = False


def thaw_part(model: Model, value: Any) -> None:
    freeze(model, value)
    next(layer for layer in model.layers if isinstance(layer, ACTIVE.keras.Model)).layers[-1].trainable = True


def train(model: Model, value: Any) -> None:
    model.compile("adam", "mse", metrics=["mae"], run_eagerly=True)
    model.train_on_batch(value, np.zeros(model(value).shape, "float32"))


def shared_model(x: Tensor, y: Tensor) -> list[Tensor]:
    tower = MIDDLE.make()
    return named(tower(x), tower(tower(y)))


def shared_sequential(x: Tensor, y: Tensor) -> Tensor:
    tower = INNER.make()
    return L.Subtract()([tower(x), tower(y)])


def shared_layer(x: Tensor, y: Tensor) -> list[Tensor]:
    layer = DENSE.make()
    return named(layer(DENSE.make()(layer(x))), layer(y))


def shared_in_sequential(x: Tensor) -> Model:
    layer = DENSE.make()
    return ACTIVE.keras.Sequential([x, layer, NORM.make(), layer, DENSE.make()])


def shared_across_levels(x: Tensor) -> Tensor:
    layer = DENSE.make()
    inner = functional([(3,)], lambda x: NORM.make()(layer(x))).make()
    return DENSE.make()(layer(inner(x)))


def shared_between_models(x: Tensor) -> Tensor:
    layer = DENSE.make()
    first, second = (sequential((3,), layer, DENSE).make() for _ in range(2))
    return second(first(x))


def shared_inside(x: Tensor, y: Tensor) -> Tensor:
    return L.Concatenate()(functional([(3,), (3,)], shared_layer).make()([x, y]))


def cut_out(x: Tensor) -> Model:
    """Its layers also have calls that belong to another model."""
    layers = make([DENSE, NORM, DENSE])
    sequential((3,), *layers).make()
    return ACTIVE.keras.Model(x, layers[2](layers[0](x)))


def nested_dicts(x: Tensor, y: Tensor) -> Tensor:
    b, a = ACTIVE.keras.Input((3,), name="b"), ACTIVE.keras.Input((3,), name="a")
    inner = ACTIVE.keras.Model({"b": b, "a": a}, {"q": DENSE.make()(a), "p": L.Subtract()([a, b])})
    results = inner({"b": x, "a": y})
    return L.Concatenate()([results["q"], results["p"]])


def dicts(x: Tensor, y: Tensor) -> Model:
    return ACTIVE.keras.Model({"y": y, "x": x}, {"second": DENSE.make()(x), "first": L.Subtract()([x, y])})


def names(x: Tensor) -> Tensor:
    for name in ("dense_1", "dense", "Dense-2.b", "kernel", "layers", "a/b" if ACTIVE.version == 2 else "vars"):
        x = L.Dense(3, name=name)(x)
    return x


def same_names_inside(x: Tensor) -> Tensor:
    for name in ("left", "right"):
        x = sequential((3,), L.Dense(3, name="dense"), L.BatchNormalization(name="norm"), name=name).make()(x)
    return L.Dense(3, name="dense")(x)


def branches(x: Tensor) -> Tensor:
    """Keras lists these layers by depth, and not in the order in which they were made."""
    short, long = DENSE.make()(x), x
    for _ in range(3):
        long = DENSE.make()(long)
    return L.Concatenate()([short, long, NORM.make()(x)])


def extra_loss(x: Tensor) -> Model:
    model = ACTIVE.keras.Model(x, DENSE.make()(hidden := DENSE.make()(x)))
    model.add_loss(tf.reduce_mean(tf.square(L.Dense(2)(hidden))))
    model.add_metric(tf.reduce_mean(hidden), name="mean")
    return model


def structures() -> Iterator[Network]:
    yield chain("nested", X, DENSE, INNER, DENSE)
    yield chain("nested-three-deep", X, NORM, OUTER, DENSE)
    yield chain("nested-frozen", X, OUTER, DENSE, finish=freeze)
    yield chain("nested-partly-thawed", X, OUTER, DENSE, finish=thaw_part)
    yield chain("nested-without-input", X, sequential(None, DENSE, NORM), DENSE)
    cells = sequential((4, 3), L.Bidirectional(L.GRU(3, return_sequences=True)), NORM, L.LSTM(3, trainable=False))
    yield chain("nested-recurrent", real(4, 3), cells)
    attention = functional([(4, 3)], lambda x: L.MultiHeadAttention(1, 3)(y := NORM.make()(x), y))
    yield chain("nested-attention", real(4, 3), attention)
    adapted = L.Normalization().adapted(np.arange(12, dtype="float32").reshape(4, 3))
    yield chain("nested-normalization", X, sequential((3,), adapted, NORM, DENSE))
    yield graph("nested-fork", [X, X], lambda x, y: FORK.make()([y, x]))
    yield graph("nested-second-output", [X, X], lambda x, y: DENSE.make()(FORK.make()([x, y])[1]))
    yield graph("nested-not-training", X, lambda x: OUTER.make()(x, training=False))
    for body in (shared_model, shared_sequential, shared_layer, shared_inside, nested_dicts, dicts):
        yield graph(body.__name__.replace("_", "-"), [X, X], body)
    for body in (shared_in_sequential, shared_across_levels, shared_between_models, cut_out, names, same_names_inside):
        yield graph(body.__name__.replace("_", "-"), X, body)
    yield graph("branches", X, branches)
    yield graph("extra-loss", X, extra_loss, only=2)
    yield chain("trained", X, DENSE, NORM, INNER, finish=train)


def precisions() -> Iterator[Network]:
    stacks = {
        "conv": (real(5, 5, 2), L.Conv2D(3, 2), NORM, L.ReLU(), L.GlobalAveragePooling2D(), L.Dense(3)),
        "head": (X, DENSE, L.LayerNormalization(), L.Activation("softmax", dtype="float32")),
        "recurrent": (among(range(9), 4), L.Embedding(9, 3), L.LSTM(3)),
    }
    for policy, tolerance in {"mixed_float16": 5e-3, "float16": 5e-3, "float64": 1e-7}.items():
        for name, (feed, *layers) in stacks.items():
            yield chain(f"model-{policy}-{name}", feed, *layers, policy=policy, tolerance=tolerance)
    yield chain("model-mixed_bfloat16", *stacks["head"], policy="mixed_bfloat16", tolerance=2e-2)
    yield chain("model-float64-input", real(3, dtype="float64"), DENSE, policy="float64", tolerance=1e-12)
    yield chain("model-float64-layer", X, DENSE, L.Dense(3, dtype="float64"), DENSE)


def networks() -> Iterator[Network]:
    # Each container finds the weights in its own way, so every structure goes into all of them.
    for network in structures():
        for version, containers in SHARES.items():
            for container in containers if network.only in (None, version) else ():
                yield replace(network, name=f"model-{network.name}-{container}", only=version, container=container)
    yield from precisions()
    for container in (name for name, files in CONTAINERS.items() if files.lossy):
        yield chain(f"model-{container}", X, DENSE, INNER, only=2, container=container)
    yield graph("model-unused-input", [X, X], lambda x, y: DENSE.make()(y), only=2)
    yield graph("model-inner-output", X, lambda x: [hidden := DENSE.make()(x), DENSE.make()(hidden)])
    yield graph("model-input-as-output", X, lambda x: [DENSE.make()(x), x], only=2)
    yield graph("model-listed-output", X, lambda x: ACTIVE.keras.Model([x], [DENSE.make()(x)]))
