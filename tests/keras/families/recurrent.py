"""Recurrent layers and their wrappers, without masks."""

from collections.abc import Iterator
from functools import partial

from networks import L, Network, Recipe, Tensor, among, chain, functional, graph, named, real, sequential

STATES = {"SimpleRNN": 1, "GRU": 1, "LSTM": 2}
STEPS = real(5, 2, scale=1.5)
ALL = {"return_sequences": True}
EVERYTHING = {"return_sequences": True, "return_state": True}
OPTIONS = {
    "last": {},
    "sequences": ALL,
    "no-bias": {"use_bias": False},
    "backwards": {"go_backwards": True},
    "backwards-sequences": ALL | {"go_backwards": True},
    "relu": ALL | {"activation": "relu"},
    "no-activation": {"activation": None},
    "unrolled": ALL | {"unroll": True},
    "dropout": {"dropout": 0.4, "recurrent_dropout": 0.4},
}


def call(layer: Recipe, x: Tensor, *states: Tensor) -> list[Tensor]:
    return layer.make()(x, **({"initial_state": list(states)} if states else {}))


def plain(kind: str) -> Iterator[Network]:
    name, layer, states = f"rnn-{kind.lower()}", partial(L[kind], 4), [real(4)] * STATES[kind]
    for variant, options in OPTIONS.items():
        yield chain(f"{name}-{variant}", STEPS, layer(**options))
    yield chain(f"{name}-free", STEPS.free(1), layer(**ALL), layer())
    yield chain(f"{name}-one-step", real(1, 2), layer(**ALL))
    yield chain(f"{name}-stateful", STEPS, layer(stateful=True, **ALL), fixed_batch=True)
    yield graph(f"{name}-state", STEPS, partial(call, layer(return_state=True)))
    yield graph(f"{name}-initial", [STEPS, *states], partial(call, layer(**EVERYTHING)))
    yield graph(f"{name}-initial-backwards", [STEPS.free(1), *states], partial(call, layer(go_backwards=True)))
    yield graph(f"{name}-initial-listed", [STEPS, *states], lambda *xs: layer()(list(xs)), only=2)
    yield graph(f"{name}-time-major", STEPS, partial(call, layer(time_major=True, **EVERYTHING)), only=2)
    yield chain(f"{name}-time-major-backwards", STEPS, layer(time_major=True, go_backwards=True, **ALL), only=2)
    yield graph(f"{name}-cell", [STEPS, *states], partial(call, L.RNN(L[f"{kind}Cell"](4), **EVERYTHING)))
    yield graph(f"{name}-cell-alone", [real(2), *states], lambda x, *s: L[f"{kind}Cell"](4)(x, list(s))[0])
    both = L.Bidirectional(layer(**EVERYTHING))
    yield chain(f"{name}-both-ways", STEPS.free(1), L.Bidirectional(layer(**ALL)), L.Bidirectional(layer()))
    yield graph(f"{name}-both-ways-states", [STEPS, *states, *states], partial(call, both))
    if kind != "SimpleRNN":
        yield chain(f"{name}-hard-sigmoid", STEPS, layer(recurrent_activation="hard_sigmoid", **ALL))
        yield chain(f"{name}-implementation1", STEPS, layer(implementation=1, **ALL), only=2)


def cells() -> Iterator[Network]:
    yield chain("rnn-gru-reset-before", STEPS, L.GRU(4, reset_after=False, **ALL))
    yield chain("rnn-gru-reset-before-no-bias", STEPS, L.GRU(4, reset_after=False, use_bias=False))
    yield chain("rnn-gru-cell-options", STEPS, L.RNN(L.GRUCell(4, "elu", "softsign", reset_after=False)))
    yield chain("rnn-lstm-softmax", STEPS, L.LSTM(4, "softmax", **ALL))
    yield chain("rnn-lstm-no-forget-bias", STEPS, L.LSTM(4, unit_forget_bias=False))
    mixed = [L.LSTMCell(4), L.GRUCell(2), L.SimpleRNNCell(3, "relu")]
    yield chain("rnn-stacked-list", STEPS, L.RNN(mixed, **ALL))
    yield chain("rnn-stacked-backwards", STEPS.free(1), L.RNN(L.StackedRNNCells(mixed), go_backwards=True))
    yield graph("rnn-stacked-states", STEPS, partial(call, L.RNN([L.GRUCell(4), L.GRUCell(2)], **EVERYTHING)))
    yield graph("rnn-stacked-nested-states", STEPS, partial(call, L.RNN(mixed, **EVERYTHING)))
    pair = L.RNN([L.GRUCell(4), L.GRUCell(2)])
    yield graph("rnn-stacked-initial", [STEPS, real(4), real(2)], partial(call, pair))
    backward_order = L.RNN(L.StackedRNNCells([L.GRUCell(4), L.GRUCell(4)], reverse_state_order=True), **EVERYTHING)
    yield graph("rnn-stacked-reversed-states", STEPS, partial(call, backward_order), only=2)

    def translate(x: Tensor, y: Tensor) -> Tensor:
        _, *state = L.LSTM(4, return_state=True)(x)
        return L.Dense(3, "softmax")(L.LSTM(4, **ALL)(y, initial_state=state))

    def twice(x: Tensor, y: Tensor) -> list[Tensor]:
        layer = L.GRU(4)
        return named(first := layer(x), layer(y, initial_state=first))

    yield graph("rnn-encoder-decoder", [STEPS.free(1), real(4, 3).free(1)], translate)
    yield graph("rnn-shared", [STEPS, STEPS], twice)


def wrappers() -> Iterator[Network]:
    for mode in ("sum", "mul", "ave", None):
        for name, options in {"last": {}, "states": EVERYTHING}.items():
            layer = L.Bidirectional(L.LSTM(2, **options), merge_mode=mode)
            yield graph(f"rnn-both-ways-{mode}-{name}".lower(), STEPS, partial(call, layer))
    other = L.GRU(2, "relu", go_backwards=True, **ALL)
    yield chain("rnn-both-ways-other-backward", STEPS, L.Bidirectional(L.LSTM(4, **ALL), backward_layer=other))
    yield chain("rnn-both-ways-swapped", STEPS, L.Bidirectional(other), only=2)
    yield chain("rnn-both-ways-stacked", STEPS, L.Bidirectional(L.RNN([L.GRUCell(2), L.LSTMCell(3)], **ALL)))
    yield chain("rnn-both-ways-time-major", STEPS, L.Bidirectional(L.GRU(2, time_major=True, **ALL)), only=2)
    yield chain("rnn-both-ways-stateful", STEPS, L.Bidirectional(L.GRU(2, stateful=True)), fixed_batch=True)
    frames = real(4, 4, 5, 2)
    distributed = {
        "dense": (STEPS, L.Dense(3, "softmax")),
        "conv": (frames, L.Conv2D(3, 2)),
        "pool": (frames, L.MaxPooling2D()),
        "flatten": (frames, L.Flatten()),
        "batch-norm": (frames, L.BatchNormalization(axis=1)),
        "lstm": (real(4, 5, 2), L.LSTM(3)),
        "embedding": (among(range(9), 4, 5), L.Embedding(9, 2)),
        "twice": (frames, L.TimeDistributed(L.Conv1D(3, 2))),
        "sequential": (frames, sequential((4, 5, 2), L.Conv2D(2, 2), L.BatchNormalization(), L.Flatten(), L.Dense(2))),
        "functional": (STEPS, functional([(2,)], lambda x: L.Add()([x, L.Dense(2)(L.BatchNormalization()(x))]))),
    }
    for name, (feed, layer) in distributed.items():
        yield chain(f"rnn-distributed-{name}", feed, L.TimeDistributed(layer))
    yield chain("rnn-distributed-free", frames.free(1), L.TimeDistributed(L.Conv2D(3, 2)))
    yield chain("rnn-distributed-free-image", frames.free(1, 2, 3), L.TimeDistributed(L.Conv2D(3, 2)))
    yield graph("rnn-distributed-pair", [STEPS, STEPS], lambda x, y: L.TimeDistributed(L.Dot(1))([x, y]), only=2)


def convolutional() -> Iterator[Network]:
    for rank, space in {1: (6,), 2: (5, 6), 3: (4, 5, 3)}.items():
        name, feed = f"rnn-convlstm{rank}d", real(4, *space, 2)
        layer = partial(L[f"ConvLSTM{rank}D"], 2, (3, 2, 2)[:rank])
        yield chain(f"{name}-valid", feed, layer())
        yield chain(f"{name}-strided", feed.free(1), layer(strides=2, padding="same", **ALL))
        yield chain(f"{name}-dilated", feed, layer(dilation_rate=2, padding="same", use_bias=False))
        yield chain(f"{name}-backwards", feed, layer(go_backwards=True, activation="relu", **ALL))
        yield chain(f"{name}-first", real(4, 2, *space), layer(data_format="channels_first", **ALL))
        states = [real(*space, 2)] * 2
        yield graph(f"{name}-states", [feed, *states], partial(call, layer(padding="same", **EVERYTHING)))
    frames = real(3, 4, 4, 2)
    yield chain("rnn-convlstm2d-free", frames.free(1, 2, 3), L.ConvLSTM2D(2, 2, padding="same"), only=2)
    yield chain("rnn-convlstm2d-gates", frames, L.ConvLSTM2D(2, 2, recurrent_activation="softsign"))
    yield chain("rnn-convlstm2d-stateful", frames, L.ConvLSTM2D(2, 2, stateful=True), fixed_batch=True)
    yield chain("rnn-convlstm2d-both-ways", frames, L.Bidirectional(L.ConvLSTM2D(2, 2, **ALL)))


def networks() -> Iterator[Network]:
    for kind in STATES:
        yield from plain(kind)
    yield from cells()
    yield from wrappers()
    yield from convolutional()
