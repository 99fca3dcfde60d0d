"""Python's operators and subscripts on the tensors of both versions."""

import operator
from collections.abc import Iterator

import numpy as np
from networks import Network, among, between, flags, graph, real

X = real(4, 5, scale=2)
SUBSCRIPTS = {
    "index": np.s_[:, 0],
    "last": np.s_[:, -1, :],
    "batch": np.s_[1],
    "range": np.s_[:, 1:3],
    "negative": np.s_[:, -3:-1, :-2],
    "steps": np.s_[:, ::2, 1::3],
    "reversed": np.s_[:, ::-1, 3:0:-2],
    "ellipsis": np.s_[..., 2:],
    "new-axes": np.s_[:, None, ..., None],
    "mixed": np.s_[..., None, 1],
    "past-the-end": np.s_[:, 2:99],
}
EXPRESSIONS = {
    "negate": lambda x: -x,
    "absolute": lambda x: abs(x),
    "array": lambda x: x * np.arange(5, dtype="float32") - np.ones((4, 1), "float32"),
    "double-array": lambda x: x + np.linspace(0, 1, 5),
    "numpy-scalar": lambda x: x / np.sqrt(5),
    "square": lambda x: x * x + x**2,
    "matmul": lambda x: x[:, :, :4] @ x,
}


def networks() -> Iterator[Network]:
    positive, integers = between(0.5, 3, 4, 5), among([-7, -3, -2, 1, 2, 5, 8], 4, 5)
    for name in "add sub mul truediv floordiv mod pow lt le gt ge".split():
        apply, left = getattr(operator, name), positive if name == "pow" else X
        yield graph(f"ops-operator-{name}", [left, real(1, 5)], apply)
        yield graph(f"ops-operator-{name}-scalars", left, lambda x, apply=apply: [apply(x, 2), apply(1.5, x)])
        if name != "pow":
            yield graph(f"ops-operator-{name}-integers", [integers, integers], apply)
    yield graph("ops-operator-list", X, lambda x: x / [1.0, 2.0, 3.0, 4.0, 5.0], only=2)
    yield graph("ops-operator-not-equal", integers, lambda x: x != 2, only=3)
    yield graph("ops-operator-logical", [flags(6), flags(6)], lambda x, y: [x & y, x | y, x ^ y, ~x])
    for name, body in EXPRESSIONS.items():
        yield graph(f"ops-operator-{name}", X, body)
    for name, subscript in SUBSCRIPTS.items():
        yield graph(f"ops-subscript-{name}", X, operator.itemgetter(subscript))
    yield graph("ops-subscript-free", X.free(1), lambda x: x[:, 1:] - x[:, :-1])
