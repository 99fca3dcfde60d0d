"""Windowed, global and adaptive pooling."""

from collections.abc import Iterator
from itertools import product

from networks import L, Network, chain, real

SHAPES = {1: (7, 4), 2: (7, 6, 5), 3: (5, 6, 4, 5)}
FIRST = {"data_format": "channels_first"}


def networks() -> Iterator[Network]:
    for kind, (rank, shape) in product(("Max", "Average"), SHAPES.items()):
        name, feed, window = f"{kind.lower()}{rank}d", real(*shape), (3, 2, 2)[:rank]
        free = feed.free(*range(1, rank + 1))
        pool, whole, adaptive = (L[f"{prefix}{kind}Pooling{rank}D"] for prefix in ("", "Global", "Adaptive"))
        yield chain(f"pool-{name}", feed, pool(2))
        yield chain(f"pool-{name}-same", feed, pool(window, padding="same"))
        yield chain(f"pool-{name}-overlapping", feed, pool(window, strides=(2, 1, 1)[:rank], padding="same"))
        yield chain(f"pool-{name}-skipping", feed, pool(2, strides=3))
        yield chain(f"pool-{name}-first", feed, pool(window, strides=2, padding="same", **FIRST))
        yield chain(f"pool-{name}-free", free, pool(3, strides=2, padding="same"))
        yield chain(f"pool-global-{name}", free, whole())
        yield chain(f"pool-global-{name}-kept", feed, whole(keepdims=True))
        yield chain(f"pool-global-{name}-first", feed, whole(**FIRST))
        yield chain(f"pool-global-{name}-first-kept", feed, whole(keepdims=True, **FIRST))
        yield chain(f"pool-adaptive-{name}", feed, adaptive((3, 4, 2)[:rank]))
        yield chain(f"pool-adaptive-{name}-first", feed, adaptive(2, **FIRST))
