"""Masks: where they come from, which layers pass them on, and which use them."""

from collections.abc import Iterator
from functools import partial

from networks import (
    OTHER_HOLES,
    RIGHT_PADDING,
    L,
    Network,
    Recipe,
    Tensor,
    among,
    blanked,
    chain,
    flags,
    functional,
    graph,
    named,
    real,
    sequential,
    tokens,
)

IDS, OTHER_IDS, STEPS = tokens(6), tokens(6, OTHER_HOLES), blanked(real(6, 4))
ALL = {"return_sequences": True}
EVERYTHING = {"return_sequences": True, "return_state": True}
EMBEDDING = L.Embedding(9, 4, mask_zero=True)
# Each goes between an embedding and a recurrent layer, whose result shows whether the mask got through.
ON_THE_WAY = {
    "dense": L.Dense(3),
    "einsum": L.EinsumDense("abc,cd->abd", (6, 3)),
    "activation": L.Activation("tanh"),
    "relu": L.ReLU(),
    "leaky-relu": L.LeakyReLU(),
    "prelu": L.PReLU(),
    "elu": L.ELU(),
    "thresholded-relu": L.ThresholdedReLU(0.1),
    "softmax": L.Activation("softmax"),
    "dropout": L.Dropout(0.5),
    "spatial-dropout": L.SpatialDropout1D(0.5),
    "noise": L.GaussianNoise(1.0),
    "gaussian-dropout": L.GaussianDropout(0.5),
    "alpha-dropout": L.AlphaDropout(0.5),
    "activity-regularization": L.ActivityRegularization(0.1),
    "identity": L.Identity(),
    "batch-norm": L.BatchNormalization(),
    "layer-norm": L.LayerNormalization(),
    "group-norm": L.GroupNormalization(2),
    "unit-norm": L.UnitNormalization(),
    "rms-norm": L.RMSNormalization(),
    "spectral-norm": L.SpectralNormalization(L.Dense(3)),
    "normalization": L.Normalization(mean=1.0, variance=2.0),
    "rescaling": L.Rescaling(2.0, 1.0),
    "conv": L.Conv1D(3, 3, padding="same"),
    "pool": L.MaxPooling1D(2, 1, "same"),
    "reshape": L.Reshape((6, 4)),
    "permute": L.Permute((1, 2)),
    "padding": L.ZeroPadding1D(0),
    "masking": L.Masking(),
    "distributed": L.TimeDistributed(L.Dense(3)),
    "distributed-reshape": L.TimeDistributed(L.Reshape((4,))),
    "distributed-model": L.TimeDistributed(sequential((4,), L.Dense(3))),
    "lstm": L.LSTM(3, **ALL),
    "lstm-backwards": L.LSTM(3, go_backwards=True, **ALL),
    "both-ways": L.Bidirectional(L.GRU(2, **ALL)),
    "sequential": sequential((6, 4), L.Dense(3), L.GRU(2, **ALL)),
    "sequential-dropping": sequential((6, 4), L.GRU(2, **ALL), L.Conv1D(2, 1)),
    "functional": functional([(6, 4)], lambda x: L.Add()([x, L.GRU(4, **ALL)(x)])),
}


def embed(x: Tensor) -> Tensor:
    return EMBEDDING.make()(x)


def after_embedding(layer: Recipe, x: Tensor, *states: Tensor) -> list[Tensor]:
    return layer.make()(embed(x), **({"initial_state": list(states)} if states else {}))


def recurrent(kind: str, states: int) -> Iterator[Network]:
    name, layer = f"mask-{kind.lower()}", partial(L[kind], 3)
    variants = {
        "last": layer(),
        "states": layer(**EVERYTHING),
        "backwards": layer(go_backwards=True, **EVERYTHING),
        "relu": layer("relu", **EVERYTHING),
        "unrolled": layer(unroll=True, **EVERYTHING),
        "zero-output": layer(zero_output_for_mask=True, **EVERYTHING),
        "zero-output-last": layer(zero_output_for_mask=True, return_state=True),
        "cell": L.RNN(L[f"{kind}Cell"](3), **EVERYTHING),
        "both-ways": L.Bidirectional(layer(**EVERYTHING)),
        "both-ways-last": L.Bidirectional(layer()),
    }
    for variant, made in variants.items():
        yield graph(f"{name}-{variant}", IDS, partial(after_embedding, made))
    for variant in ("last", "states", "unrolled"):
        yield graph(
            f"{name}-initial-{variant}", [IDS, *[real(3)] * states], partial(after_embedding, variants[variant])
        )
    yield chain(f"{name}-padded-right", tokens(6, RIGHT_PADDING).free(1), EMBEDDING, layer(**ALL))
    yield chain(f"{name}-masking", STEPS.free(1), L.Masking(), layer(**ALL))
    yield chain(f"{name}-time-major", STEPS, L.Masking(), layer(time_major=True, **ALL), only=2)
    yield graph(f"{name}-given", [real(6, 2), flags(6)], lambda x, y: layer(**ALL)(x, mask=y))


def merged() -> Iterator[Network]:
    for kind in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"):

        def merge(x: Tensor, y: Tensor, kind: str = kind) -> list[Tensor]:
            both = L[kind]()([embed(x), embed(y) if len(y.shape) == 2 else y])
            return [both, L.GRU(2, **ALL)(both)]

        yield graph(f"mask-merge-{kind.lower()}", [IDS, OTHER_IDS], merge)
        yield graph(f"mask-merge-{kind.lower()}-one-masked", [IDS, real(6, 4)], merge)
    joins = {
        "concatenate-time": lambda x, y: L.Concatenate(1)([embed(x), embed(y)]),
        "dot": lambda x, y: L.Dot(2)([embed(x), embed(y)]),
        "broadcast": lambda x, y: L.Add()([embed(x), L.GlobalAveragePooling1D(keepdims=True)(embed(y))]),
        "lower-rank": lambda x, y: L.Add()([embed(x), L.GRU(4)(embed(y))]),
        "operator": lambda x, y: embed(x) + embed(y),
        "scaled": lambda x, y: L.Add()([embed(x) * 2.0, embed(y)[:, ::-1]]),
    }
    for name, join in joins.items():
        yield graph(f"mask-merge-{name}", [IDS, OTHER_IDS], lambda x, y, join=join: L.GRU(2, **ALL)(join(x, y)))

    def half_masked(x: Tensor, y: Tensor) -> Tensor:
        return L.GRU(2, **ALL)(L.Concatenate(1)([embed(x), y]))

    yield graph("mask-merge-concatenate-time-one-masked", [IDS, real(2, 4)], half_masked, only=3)


def nested() -> Iterator[Network]:
    source = sequential((6,), EMBEDDING, L.Dense(3), dtype="int32")
    yield chain("mask-from-sequential", IDS, source, L.LSTM(2, **ALL))
    yield chain("mask-from-functional", IDS, functional([(6,)], embed, "int32"), L.LSTM(2, **ALL))
    yield chain("mask-into-two-levels", IDS, EMBEDDING, sequential((6, 4), functional([(6, 4)], lambda x: L.GRU(2)(x))))
    pair = functional([(6, 4), (6, 4)], lambda x, y: [L.GRU(2)(x), L.GRU(2)(y)])
    yield graph("mask-into-two-inputs", [IDS, OTHER_IDS], lambda x, y: pair.make()([embed(x), embed(y)]))

    def shared(x: Tensor, y: Tensor) -> list[Tensor]:
        table, reader = EMBEDDING.make(), L.LSTM(2)
        return named(reader(table(x)), reader(table(y)))

    yield graph("mask-shared", [IDS, OTHER_IDS], shared)
    sentences, reader = blanked(among([0, 0, *range(9)], 4, 5), OTHER_HOLES), sequential((5,), EMBEDDING, L.GRU(2))
    yield chain("mask-distributed-sentences", sentences, L.TimeDistributed(reader), L.GRU(2))
    yield chain("mask-distributed-embedding", sentences, L.TimeDistributed(EMBEDDING), L.TimeDistributed(L.GRU(2)))
    yield chain("mask-distributed-lstm", sentences, EMBEDDING, L.TimeDistributed(L.LSTM(2)), L.GRU(2, **ALL))
    yield chain("mask-distributed-inner", sentences, EMBEDDING, L.TimeDistributed(L.LSTM(2, **ALL)))


def networks() -> Iterator[Network]:
    for kind, states in {"SimpleRNN": 1, "GRU": 1, "LSTM": 2}.items():
        yield from recurrent(kind, states)
    for name, layer in ON_THE_WAY.items():
        only = 3 if name in ("group-norm", "distributed-reshape") else None
        yield chain(f"mask-through-{name}", IDS, EMBEDDING, layer, L.SimpleRNN(2, **ALL), only=only)
    for name in ("distributed", "distributed-model", "batch-norm"):
        yield chain(f"mask-result-of-{name}", IDS, EMBEDDING, ON_THE_WAY[name])
    # Softmax lines the mask up with the last axes, so this works only where all sizes equal that of the batch.
    yield chain("mask-softmax-layer", tokens(3, ([0], [1], [])), L.Embedding(9, 3, mask_zero=True), L.Softmax())
    yield from merged()
    yield from nested()
    yield chain("mask-value", blanked(real(6, 2), value=-1), L.Masking(-1.0))
    yield chain("mask-value-lstm", blanked(real(6, 2), value=2.5), L.Masking(2.5), L.LSTM(2, **ALL))
    yield chain("mask-some-features", flags(6, 2, dtype="float32"), L.Masking(1.0), L.GRU(2, **ALL))
    yield chain("mask-float-ids", tokens(6, dtype="float32"), EMBEDDING, L.GRU(2))
    yield chain("mask-stacked-cells", IDS, EMBEDDING, L.RNN([L.LSTMCell(3), L.GRUCell(2)], **ALL))
    yield chain("mask-both-ways-sum", IDS, EMBEDDING, L.Bidirectional(L.LSTM(2, **ALL), "sum"))
    other = L.GRU(3, go_backwards=True, **ALL)
    yield chain("mask-both-ways-other", IDS, EMBEDDING, L.Bidirectional(L.LSTM(2, **ALL), backward_layer=other))
    yield chain("mask-ends-at-last-step", IDS, EMBEDDING, L.GRU(3), L.RepeatVector(6), L.GRU(2, **ALL))
    yield chain("mask-flatten", IDS, EMBEDDING, L.Flatten())
    yield chain("mask-average", OTHER_IDS.free(1), EMBEDDING, L.GlobalAveragePooling1D())
    yield chain("mask-average-empty-row", IDS, EMBEDDING, L.GlobalAveragePooling1D())
    yield chain("mask-average-kept", OTHER_IDS, EMBEDDING, L.GlobalAveragePooling1D(keepdims=True))
    yield chain("mask-max", IDS, EMBEDDING, L.GlobalMaxPooling1D())
    yield chain("mask-convlstm", blanked(real(6, 4, 2)), L.Masking(), L.ConvLSTM1D(2, 2, padding="same", **ALL))
    frames = [real(6, 3, 3, 2), flags(6)]
    yield graph("mask-convlstm-given", frames, lambda x, y: L.ConvLSTM2D(2, 2, **EVERYTHING)(x, mask=y))
