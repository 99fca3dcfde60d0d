"""Layers that combine several tensors."""

from collections.abc import Iterator

from networks import L, Network, among, applied, blanked, graph, real

DOTS = {
    "vectors": ((4,), (4,), 1),
    "last": ((2, 4), (5, 4), -1),
    "middle": ((4, 2), (4, 5), 1),
    "matrix-product": ((2, 4), (4, 5), (2, 1)),
    "crossed": ((4, 2), (5, 4), (1, 2)),
    "negative-pair": ((2, 4), (4, 5), (-1, -2)),
    "matrix-vector": ((2, 4), (4,), (2, 1)),
    "vector-matrix": ((4,), (4, 5), 1),
    "rank4": ((2, 5, 4), (6, 4, 2), (3, 2)),
    "rank4-rank3": ((4, 5, 2), (6, 4), (1, 2)),
}


def networks() -> Iterator[Network]:
    for kind in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum"):
        name, layer = f"merge-{kind.lower()}", L[kind]()
        yield applied(name, [real(4, 2)] * (2 if kind == "Subtract" else 3), layer)
        yield applied(f"{name}-broadcast", [real(4, 1, 2), real(1, 5, 2)], layer)
        yield applied(f"{name}-lower-rank", [real(3, 3, 2), real(2)], layer)
    yield applied("merge-add-lower-rank-first", [real(3, 2), real(3, 3, 2), real(1)], L.Add())
    yield applied("merge-add-free", [real(4, 2).free(1), real(2)], L.Add())
    yield applied("merge-add-integers", [among(range(9), 4)] * 2, L.Add())
    yield applied("merge-add-one", [real(4)], L.Add(), only=3)
    yield graph("merge-multiply-itself", real(4), lambda x: L.Multiply()([x, x, x]))
    for axis, other in {-1: (4, 2, 6), 1: (1, 2, 5), -2: (4, 3, 5), 0: (4, 2, 5)}.items():
        yield applied(
            f"merge-concatenate-axis{axis}", [real(4, 2, 5), real(*other), real(4, 2, 5)], L.Concatenate(axis)
        )
    yield applied("merge-concatenate-one", [real(4)], L.Concatenate(), only=3)
    yield applied("merge-concatenate-free", [real(4, 2).free(1), real(5, 2).free(1)], L.Concatenate(1))
    yield applied("merge-concatenate-integers", [among(range(9), 4, dtype="int64")] * 2, L.Concatenate())
    yield applied("merge-concatenate-double", [real(4), real(2, dtype="float64")], L.Concatenate())
    for name, (left, right, axes) in DOTS.items():
        yield applied(f"merge-dot-{name}", [real(*left), real(*right)], L.Dot(axes))
    for name in ("vectors", "crossed", "matrix-vector"):
        left, right, axes = DOTS[name]
        yield applied(f"merge-cosine-{name}", [real(*left), real(*right)], L.Dot(axes, normalize=True))
    yield applied("merge-cosine-zeros", [blanked(real(5, 4)), real(2, 4)], L.Dot(2, normalize=True))
    yield applied("merge-dot-free", [real(2, 4).free(1), real(5, 4).free(1)], L.Dot(2))
