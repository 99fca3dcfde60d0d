"""Recurrent layers, whose states last from one call to the next."""

from networks import ABSENT, FLOAT, Net, family

TANH = 4


def lstm_weights(net: Net, width: int, units: int, outputs: int) -> list[int]:
    """Inputs 1 to 17 of an LSTM: the gates' weights, peepholes and biases, and the projection."""
    is_coupled, has_peepholes = net.pick(False, False, True), net.pick(False, True)

    def gates(shape: list[int], count: int = 4) -> list[int]:
        return [ABSENT if is_coupled and gate == 0 else net.fixed(shape, -0.6, 0.6) for gate in range(count)]

    projection = [net.fixed([outputs, units]), net.pick(ABSENT, net.fixed([outputs]))] if outputs != units else []
    peepholes = gates([units], 3) if has_peepholes else [ABSENT] * 3
    return gates([units, width]) + gates([units, outputs]) + peepholes + gates([units]) + (projection or [ABSENT] * 2)


def lstm_options(net: Net) -> dict[str, float]:
    activation = net.pick(TANH, TANH, 1)
    return {"fusedActivationFunction": activation, "cellClip": net.pick(0, 0.7), "projClip": net.pick(0, 0.4)}


def lstm_inputs(net: Net, x: int, batch: int) -> list[int]:
    outputs = net.pick(5, 3)
    weights = lstm_weights(net, 4, 5, outputs)
    norms = [ABSENT if weight == ABSENT else net.fixed([5]) for weight in weights[:4]]
    return [x, *weights, net.state([batch, outputs]), net.state([batch, 5]), *net.pick([], [ABSENT] * 4, norms)]


@family(*FLOAT)
def lstm_step(net: Net) -> int:
    return net.op("LSTM", lstm_inputs(net, net.input([2, 4]), 2), net.result(), "LSTM", **lstm_options(net))


@family(*FLOAT)
def lstm(net: Net) -> int:
    options = lstm_options(net) | {"timeMajor": net.pick(False, True)}
    inputs = lstm_inputs(net, net.input([3, 2, 4]), 2 if options["timeMajor"] else 3)
    return net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, net.result(), "UnidirectionalSequenceLSTM", **options)


@family(*FLOAT)
def bidirectional_lstm(net: Net) -> list[int]:
    options = lstm_options(net) | {"timeMajor": net.pick(False, True), "mergeOutputs": net.pick(False, True)}
    batch = 2 if options["timeMajor"] else 3
    inputs = [net.input([3, 2, 4]), *lstm_weights(net, 4, 5, 3), *lstm_weights(net, 4, 5, 3)]
    inputs += [net.state([batch, width]) for width in (3, 5, 3, 5)] + [ABSENT] * 9
    results = [net.result() for _ in range(2 - options["mergeOutputs"])]
    return net.op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, results, "BidirectionalSequenceLSTM", **options)


@family("int8")
def integer_lstm(net: Net) -> int:
    units, is_time_major = net.between(3, 20), net.pick(False, True)
    x, batch = net.input([6, 6, 7]), 6
    hidden = net.quantization(-1, 1)
    gates = range(net.pick(0, 0, 1), 4)
    absent = [ABSENT] * (4 - len(gates))
    forward = [net.weights([units, 7], 2) for _ in gates]
    inputs = [x, *absent, *forward, *absent, *(net.weights([units, units], 3) for _ in gates), *[ABSENT] * 3]
    inputs += [*absent, *(net.bias(units, x, weights) for weights in forward), ABSENT, ABSENT]
    inputs += [net.state([batch, units], "int8", **hidden)]
    inputs += [net.state([batch, units], "int16", scale=2.0 ** -net.between(10, 14)), *[ABSENT] * 4]
    intermediates = [*(net.tensor("float32", [0]) for _ in range(4)), net.tensor("int8", [0], **hidden)]
    options = {"fusedActivationFunction": TANH, "cellClip": net.pick(0, 1.2, 10), "timeMajor": is_time_major}
    name, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    return net.op(name, inputs, net.tensor("int8", **hidden), table, intermediates=intermediates, **options)


def rnn_inputs(net: Net, batch: int) -> list[int]:
    return [net.weights([5, 4], 4), net.weights([5, 5], 5), net.fixed([5]), net.state([batch, 5])]


@family(*FLOAT)
def rnn_step(net: Net) -> int:
    inputs = [net.input([2, 4]), *rnn_inputs(net, 2)]
    return net.op("RNN", inputs, net.result(), "RNN", fusedActivationFunction=net.between(0, TANH))


@family(*FLOAT)
def rnn(net: Net) -> list[int]:
    options = {"fusedActivationFunction": net.between(0, TANH), "timeMajor": net.pick(False, True)}
    x, batch, merges = net.input([3, 2, 4]), 2 if options["timeMajor"] else 3, net.pick(False, True)
    one = net.op("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *rnn_inputs(net, batch)], net.result(), "SequenceRNN", **options)
    inputs = [x, *rnn_inputs(net, batch), *rnn_inputs(net, batch), *[ABSENT] * 3]
    both = [net.result() for _ in range(2 - merges)]
    net.op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, both, "BidirectionalSequenceRNN", mergeOutputs=merges, **options)
    return [one, *both]


@family("float32", "int8")
def svdf(net: Net) -> int:
    rank, units, memory = net.between(1, 2), 3, 4
    x, features = net.input([2, 5]), net.weights([rank * units, 5], 5)
    if net.dtype == "float32":
        inputs = [net.fixed([rank * units, memory]), net.fixed([units]), net.state([2, rank * units * memory])]
    else:
        times = net.constant(net.random.integers(-2000, 2000, [rank * units, memory]), "int16", scale=3e-4)
        bias = net.constant(net.random.integers(0, 10**6, units), "int32", scale=3e-4 * 2e-4)
        inputs = [times, bias, net.state([2, rank * units * memory], "int16", scale=2e-4)]
    return net.op("SVDF", [x, features, *inputs], net.result(), "SVDF", rank=rank, fusedActivationFunction=1)
