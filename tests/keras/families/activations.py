"""Activations: by name, and as layers with options."""

from collections.abc import Iterator

from networks import ACTIVE, Deferred, L, Network, among, chain, flags, graph, real

BOTH = """elu exponential gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus softsign swish tanh silu
    relu6 leaky_relu log_softmax""".split()
KERAS_3 = """celu glu hard_shrink hard_silu hard_swish hard_tanh log_sigmoid soft_shrink sparse_plus sparse_sigmoid
    sparsemax squareplus tanh_shrink""".split()
LAYERS = {
    "relu": L.ReLU(),
    "relu-6": L.ReLU(6.0),
    "relu-max": L.ReLU(max_value=1.5),
    "relu-max-zero": L.ReLU(max_value=0.0, negative_slope=0.3),
    "relu-slope": L.ReLU(negative_slope=0.2),
    "relu-threshold": L.ReLU(threshold=1.0),
    "relu-6-threshold": L.ReLU(6.0, threshold=1.0),
    "relu-slope-threshold": L.ReLU(negative_slope=0.2, threshold=1.0),
    "relu-all": L.ReLU(2.5, 0.2, 1.0),
    "leaky": L.LeakyReLU(),
    "leaky-slope": L.LeakyReLU(0.05),
    "leaky-steep": L.LeakyReLU(1.5),
    "elu": L.ELU(),
    "elu-alpha": L.ELU(0.4),
    "thresholded": L.ThresholdedReLU(),
    "thresholded-theta": L.ThresholdedReLU(2.5),
    "prelu": L.PReLU(),
    "prelu-shared-space": L.PReLU(shared_axes=[1, 2]),
    "prelu-shared-one": L.PReLU(shared_axes=2),
    "prelu-shared-all": L.PReLU(shared_axes=[1, 2, 3]),
    "softmax": L.Softmax(),
    "softmax-axis": L.Softmax(1),
    "softmax-negative-axis": L.Softmax(-2),
    "softmax-axes": L.Softmax([1, 3]),
    "softmax-one-listed": L.Softmax([2]),
}
# Wide enough to saturate, and with values that lie exactly on the thresholds.
STEPS = among([step / 2 for step in range(-16, 17)], 2, 3, 4, dtype="float32")


def networks() -> Iterator[Network]:
    for name in BOTH + KERAS_3:
        only = 3 if name in KERAS_3 else None
        feed = real(3, 6, scale=1 if name in ("exponential", "sparsemax") else 4)
        yield chain(f"act-name-{name}", feed, L.Activation(name), only=only)
    for name in ("hard_sigmoid", "gelu", "swish", "selu"):
        yield chain(f"act-in-dense-{name}", real(4, scale=3), L.Dense(8, name))
    yield chain("act-in-dense-glu", real(4), L.Dense(8, "glu"), only=3)
    yield chain("act-softmax-rank4", real(2, 3, 4), L.Activation("softmax"))
    yield chain("act-function", real(6, scale=3), L.Activation(Deferred(lambda: ACTIVE.keras.activations.swish)))
    for name, layer in LAYERS.items():
        yield chain(f"act-layer-{name}", STEPS, layer)
    for name in ("leaky-slope", "relu-all", "elu-alpha", "prelu"):
        yield chain(f"act-layer-in-dense-{name}", real(4, scale=3), L.Dense(8, LAYERS[name]), L.Dense(8))
    yield chain("act-layer-in-conv", real(4, 4, 2), L.Conv2D(3, 2, activation=L.LeakyReLU(0.1)))
    yield chain("act-prelu-free", real(3, 4, 2).free(1, 2), L.PReLU(shared_axes=[1, 2]))
    masked = [real(4, 3), flags(4, 3)]
    yield graph("act-softmax-mask", masked, lambda x, y: L.Softmax()(x, mask=y))
    yield graph("act-softmax-mask-axes", masked, lambda x, y: L.Softmax([1, 2])(x, mask=y))
    yield graph("act-softmax-mask-robust", masked, lambda x, y: L.Softmax(robust_masking=True)(x, mask=y), only=2)
