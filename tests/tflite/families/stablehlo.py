"""The ops of StableHLO that LiteRT runs."""

import numpy as np
from networks import FLOAT, Net, family


@family(*FLOAT)
def stable_hlo(net: Net) -> list[int]:
    x, y = net.input([3, 4]), net.input([3, 4])
    results = [net.op(f"STABLEHLO_{name}", [x, y], net.result()) for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")]
    edges = {"edgePaddingLow": [1, -1], "edgePaddingHigh": [0, 2], "interiorPadding": [0, 1]}
    rows = {"offsetDims": [1], "collapsedSliceDims": [0], "startIndexMap": [0], "indexVectorDim": 1}
    picks = net.given([[2], [0]], "int32")
    return [
        *results,
        net.op("STABLEHLO_PAD", [x, net.fixed([])], net.result(), "StablehloPad", **edges),
        net.op(
            "STABLEHLO_GATHER", [x, picks], net.tensor("float32", [2, 4]), "StablehloGather", sliceSizes=[1, 4], **rows
        ),
    ]


def combining(net: Net, name: str) -> int:
    """A body that applies that op, or with none gives its second argument."""

    def combine(a: int, b: int) -> list[int]:
        return [net.op(f"STABLEHLO_{name}", [a, b], net.result()) if name else b]

    return net.subgraph([([], "float32")] * 2, combine)


@family(*FLOAT)
def reduce_window(net: Net) -> int:
    name, initial = net.pick(("ADD", 0), ("ADD", 0.5), ("MULTIPLY", 1), ("MAXIMUM", -9), ("MINIMUM", 1))
    fields = ("windowDimensions", "windowStrides", "baseDilations", "windowDilations")
    options = {field: [net.between(1, 2) for _ in range(3)] for field in fields}
    options |= {"padding": [net.between(-1, 2) for _ in range(6)], "bodySubgraphIndex": combining(net, name)}
    inputs = [net.input([5, 6, 7]), net.constant(initial, "float32")]
    return net.op("STABLEHLO_REDUCE_WINDOW", inputs, net.result(), "StablehloReduceWindow", **options)


@family(*FLOAT)
def stable_hlo_scatter(net: Net) -> int:
    starts, vector_axis = net.random.integers(0, 4, [3, 2]), net.between(0, 1)
    options = {"updateWindowDims": net.pick([0, 1], [0, 2], [1, 2]), "insertedWindowDims": [net.between(0, 2)]}
    options |= {"scatterDimsToOperandDims": net.pick([0, 1], [2, 0]), "indexVectorDim": vector_axis}
    options["updateComputationSubgraphIndex"] = combining(net, net.pick("", "ADD", "MAXIMUM", "MINIMUM"))
    updates = net.input([2 if axis in options["updateWindowDims"] else 3 for axis in range(3)])
    inputs = [net.input([4, 5, 3]), net.given(np.moveaxis(starts, 1, vector_axis).copy(), "int32"), updates]
    return net.op("STABLEHLO_SCATTER", inputs, net.result(), "StablehloScatter", **options)


@family(*FLOAT)
def stable_hlo_case(net: Net) -> int:
    def branch(name: str) -> int:
        return net.subgraph([([4], "float32")], lambda x: [net.op(name, [x], net.result())])

    inputs = [net.given(net.between(-1, 3), "int32"), net.input([4])]
    branches = [branch(name) for name in ("NEG", "EXP", "SQUARE")]
    return net.op("STABLEHLO_CASE", inputs, net.result(), "StablehloCase", branchSubgraphIndices=branches)


@family(*FLOAT)
def stable_hlo_bits(net: Net) -> list[int]:
    x, y = (net.given(net.random.integers(low, 20, 6), "int32") for low in (-20, 0))
    return [net.op(f"STABLEHLO_{name}", [x, y], net.tensor("int32")) for name in ("AND", "SHIFT_LEFT")]
