"""Subgraphs, variables and tables."""

from ai_edge_litert import schema_py_generated as schema
from networks import FLOAT, Net, family

MATRIX = ([2, 3], "float32")
COUNTER = ([], "int32")


def times(net: Net, x: int, factor: float) -> int:
    return net.op("MUL", [x, net.constant(factor, "float32")], net.tensor("float32", [2, 3]), "Mul")


@family(*FLOAT)
def branch(net: Net) -> int:
    options = {
        "thenSubgraphIndex": net.subgraph([MATRIX], lambda x: [times(net, x, 2)]),
        "elseSubgraphIndex": net.subgraph([MATRIX], lambda x: [net.op("TANH", [x], net.tensor("float32", [2, 3]))]),
    }
    inputs = [net.given([net.pick(False, True)], "bool"), net.input([2, 3])]
    return net.op("IF", inputs, net.tensor("float32", [2, 3]), "If", **options)


@family(*FLOAT)
def growing_loop(net: Net) -> int:
    def goes_on(count: int, _: int) -> list[int]:
        return [net.op("LESS", [count, net.constant(3)], net.tensor("bool"))]

    def step(count: int, x: int) -> list[int]:
        longer = net.op("CONCATENATION", [x, times(net, x, 0.5)], net.tensor("float32", [2, 3]), "Concatenation")
        return [net.op("ADD", [count, net.constant(1)], net.tensor("int32"), "Add"), longer]

    options = {
        "condSubgraphIndex": net.subgraph([COUNTER, MATRIX], goes_on),
        "bodySubgraphIndex": net.subgraph([COUNTER, MATRIX], step),
    }
    results = [net.tensor("int32"), net.tensor("float32", [2, 3])]
    return net.op("WHILE", [net.given(net.between(0, 2), "int32"), net.input([2, 3])], results, "While", **options)[1]


@family(*FLOAT)
def composite(net: Net) -> int:
    options = {"name": "example.doubled", "compositeAttributes": [0, 0, 1, 0, 0, 36, 1]}
    options["decompositionSubgraphIndex"] = net.subgraph([MATRIX], lambda x: [times(net, x, 2)])
    return net.op("STABLEHLO_COMPOSITE", [net.input([2, 3])], net.result(), "StableHLOComposite", **options)


@family(*FLOAT)
def running_total(net: Net) -> list[int]:
    def handle() -> int:
        return net.op("VAR_HANDLE", [], net.tensor("resource"), "VarHandle", container="", sharedName="total")

    def read(variable: int) -> int:
        return net.op("READ_VARIABLE", [variable], net.tensor("float32", [2, 3]))

    start = net.subgraph([], lambda: net.op("ASSIGN_VARIABLE", [handle(), net.fixed([2, 3])], []))
    net.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start)
    variable, net.calls = handle(), 3
    before = read(variable)
    total = net.op("ADD", [before, net.input([2, 3])], net.tensor("float32", [2, 3]), "Add")
    net.op("ASSIGN_VARIABLE", [variable, total], [])
    return [before, times(net, read(variable), 3)]


@family(*FLOAT)
def vocabulary(net: Net) -> list[int]:
    def handle() -> int:
        types = {"keyDtype": schema.TensorType.INT64, "valueDtype": schema.TensorType.STRING}
        return net.op("HASHTABLE", [], net.tensor("resource", [1]), "Hashtable", tableId=7, **types)

    def fill() -> list[int]:
        return net.op("HASHTABLE_IMPORT", [handle(), net.constant([4, 9], "int64"), net.strings(["four", "nine"])], [])

    net.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=net.subgraph([], fill))
    table = handle()
    return [
        net.op("HASHTABLE_FIND", [table, net.given([9, 1, 4], "int64"), net.strings(["?"])], net.tensor("string")),
        net.op("HASHTABLE_SIZE", [table], net.tensor("int64")),
    ]
