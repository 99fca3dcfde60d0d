"""Elementwise ops and reductions."""

from functools import partial
from typing import Any

from networks import ALL, EIGHT_BITS, FLOAT, INTEGER, SIGNED, Net, family


def unary(name: str, domain: tuple[float, float], results: tuple[float, float], net: Net) -> int:
    return net.op(name, [net.input([3, 111], *domain)], net.result(*results))


for name, precisions, domain, results in [
    ("RELU", ALL, (-2, 2), (0, 3)),
    ("RELU6", ALL, (-2, 8), (0, 6)),
    ("RELU_N1_TO_1", (*FLOAT, *EIGHT_BITS), (-2, 2), (-1, 1)),
    ("RELU_0_TO_1", (*FLOAT, *EIGHT_BITS), (-2, 2), (0, 1)),
    ("HARD_SWISH", (*FLOAT, *EIGHT_BITS), (-5, 9), (-1, 9)),
    ("ELU", ("float32", "int8"), (-4, 2), (-1, 2)),
    ("ABS", SIGNED, (-3, 2), (0, 4)),
    ("EXP", SIGNED, (-3, 2), (0, 7)),
    ("LOG", SIGNED, (0.2, 9), (-2, 2)),
    ("RSQRT", SIGNED, (0.2, 9), (0, 2)),
    ("SQRT", SIGNED, (0, 9), (0, 3)),
    *[(name, FLOAT, (-3, 3), (0, 0)) for name in "SIN COS NEG SQUARE FLOOR CEIL ROUND SIGN ZEROS_LIKE".split()],
]:
    family(*precisions, name=name.lower())(partial(unary, name, domain, results))


@family(*ALL)
def squashing(net: Net) -> list[int]:
    x = net.input([3, 111], -net.between(1, 14), 6)
    return [net.op("LOGISTIC", [x], net.unit(False)), net.op("TANH", [x], net.unit(True))]


@family(*ALL)
def leaky_relu(net: Net) -> int:
    alpha = net.pick(0.01, 0.3, 1.5)
    return net.op("LEAKY_RELU", [net.input([333])], net.result(-2 * alpha, 2), "LeakyRelu", alpha=alpha)


@family(*ALL)
def gelu(net: Net) -> int:
    return net.op("GELU", [net.input([333], -4, 4)], net.result(-0.2, 4), "Gelu", approximate=net.pick(False, True))


@family(*INTEGER)
def conversions(net: Net) -> list[int]:
    x = net.input([333])
    other = net.pick("int8", "int16") if net.dtype != "uint8" else "int8"
    changed = net.tensor(other, scale=1e-4) if other == "int16" else net.tensor(other, scale=0.02, zero_point=-9)
    halves = net.given([(step + 0.5) * float(net.quantization_of(x)["scale"][0]) for step in range(-99, 99)], "float32")
    return [
        net.op("QUANTIZE", [x], net.result(-5, 5)),
        net.op("QUANTIZE", [x], changed),
        net.op("DEQUANTIZE", [x], net.tensor("float32")),
        net.op("QUANTIZE", [halves], net.like(x)),
    ]


def operands(net: Net, low: float = -2) -> list[int]:
    other = net.pick([3, 5, 9], [9], [3, 1, 1], [5, 1], [])
    return [net.input([3, 5, 9], low), net.pick(net.input, net.fixed)(other, low, 3)][:: net.pick(1, -1)]


def fused(name: str, table: str, net: Net) -> int:
    options = {"potScaleInt16": False} if table in ("Add", "Sub") else {}
    inputs = operands(net, 0.5 if name == "DIV" else -2)
    net.steps = int(name == "DIV")
    return net.op(name, inputs, net.result(-4, 5), table, fusedActivationFunction=net.activation(), **options)


for table in ("Add", "Sub", "Mul", "Div"):
    precisions = (*FLOAT, *EIGHT_BITS) if table == "Div" else ALL
    family(*precisions, name=table.lower())(partial(fused, table.upper(), table))


@family("float32", "int8")
def squared_difference(net: Net) -> int:
    return net.op("SQUARED_DIFFERENCE", operands(net), net.result(0, 16))


@family(*FLOAT, *EIGHT_BITS)
def prelu(net: Net) -> int:
    return net.op("PRELU", [net.input([2, 4, 5, 7]), net.fixed([1, 1, 7], -0.3, 0.6)], net.result(-1, 2))


@family(*ALL)
def extremes(net: Net) -> list[int]:
    x = net.input([4, 9])
    return [net.op(name, [x, net.input([9], like=x)], net.like(x)) for name in ("MAXIMUM", "MINIMUM")]


@family("float32", "int8", "uint8")
def comparisons(net: Net) -> list[int]:
    x = net.input([4, 9])
    y = net.input([9], like=net.pick(x, None))
    names = ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL")
    return [net.op(name, [x, y], net.tensor("bool")) for name in names]


@family(*FLOAT)
def other_binary_ops(net: Net) -> list[int]:
    x, y = net.input([4, 9], 0.1), net.input([4, 9], 0.5)
    results = [net.op(name, [x, y], net.result()) for name in ("POW", "FLOOR_DIV", "FLOOR_MOD", "ATAN2")]
    return [*results, net.op("ADD_N", [x, y, x], net.result())]


@family(*FLOAT)
def integers(net: Net) -> list[int]:
    x, y = net.given(net.random.integers(-99, 99, 20), "int32"), net.given(net.random.integers(1, 9, 20), "int32")
    names = ("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT", "SQUARED_DIFFERENCE")
    results = [net.op(name, [x, y], net.tensor("int32")) for name in names]
    for table in ("Add", "Sub", "Mul", "Div"):
        results.append(
            net.op(table.upper(), [x, y], net.tensor("int32"), table, fusedActivationFunction=net.activation())
        )
    return [*results, net.op("CAST", [x], net.tensor("float32")), net.op("BITCAST", [x], net.tensor("uint8"))]


@family(*FLOAT)
def logic(net: Net) -> list[int]:
    x, y = (net.given(net.random.random((3, 4)) < 0.7, "bool") for _ in range(2))
    results = [net.op(name, [x, y], net.tensor("bool")) for name in ("LOGICAL_AND", "LOGICAL_OR")]
    results += [
        net.op(name, [x, net.constant(1)], net.tensor("bool"), "Reducer") for name in ("REDUCE_ANY", "REDUCE_ALL")
    ]
    return [*results, net.op("LOGICAL_NOT", [x], net.tensor("bool")), net.op("WHERE", [x], net.tensor("int64"))]


def reduction(name: str, results: Any, net: Net) -> int:
    x = net.input([2, net.between(1, 6), 5, net.between(1, 9)])
    axes = net.constant(net.pick([1, 2], [-1], [1], [0, 3], [2, 2], [0, 1, 2, 3]))
    result = net.result(*results) if results else net.like(x)
    return net.op(name, [x, axes], result, "Reducer", keepDims=net.pick(False, True))


for name, precisions, results in [
    ("MEAN", ALL, (-1, 1)),
    ("SUM", ALL, (-9, 9)),
    ("REDUCE_MAX", ALL, None),
    ("REDUCE_MIN", ALL, None),
    ("REDUCE_PROD", FLOAT, None),
]:
    family(*precisions, name=name.lower())(partial(reduction, name, results))


@family(*FLOAT, *EIGHT_BITS)
def order(net: Net) -> list[int]:
    x = net.input([3, 12])
    return [
        net.op("ARG_MAX", [x, net.constant([1])], net.tensor("int64"), "ArgMax", outputType=4),
        net.op("ARG_MIN", [x, net.constant(0)], net.tensor("int32"), "ArgMin", outputType=2),
        *net.op("TOPK_V2", [x, net.constant(3)], [net.like(x), net.tensor("int32")]),
    ]


@family(*FLOAT)
def running_sums(net: Net) -> list[int]:
    x, ids, flags = net.input([5, 3]), net.constant([0, 0, 1, 2, 2]), (False, True)
    results = [net.op("SEGMENT_SUM", [x, ids], net.result())]
    for name in ("SUM", "PROD", "MAX", "MIN"):
        results.append(net.op(f"UNSORTED_SEGMENT_{name}", [x, ids, net.constant([4])], net.result()))
    options = {"exclusive": net.pick(*flags), "reverse": net.pick(*flags)}
    return [*results, net.op("CUMSUM", [x, net.constant(-1)], net.result(), "Cumsum", **options)]


@family(*FLOAT)
def spectrum(net: Net) -> list[int]:
    bins = net.op("RFFT2D", [net.input([2, 3, 7]), net.constant([4, 8])], net.tensor("complex64"))
    return [net.op(name, [bins], net.result()) for name in ("REAL", "IMAG", "COMPLEX_ABS")]


@family(*FLOAT)
def binning(net: Net) -> list[int]:
    x = net.input([30])
    return [
        net.op("FAKE_QUANT", [x], net.result(), "FakeQuant", min=-1.1, max=1.7, numBits=5),
        net.op("BUCKETIZE", [x], net.tensor("int32"), "Bucketize", boundaries=[-1, 0, 0.5]),
    ]


@family(*FLOAT)
def four_bit_activations(net: Net) -> int:
    narrow = net.tensor(*net.pick(("uint4", [], 0.2, 5), ("int4", [], 0.1, -2)))
    return net.op("DEQUANTIZE", [net.op("QUANTIZE", [net.input([3, 8], -3, 3)], narrow)], net.result())
