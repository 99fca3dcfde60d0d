"""Layers that move, cut, pad or repeat elements."""

from collections.abc import Iterator

from networks import L, Network, among, chain, real

SHAPES = {1: (6, 5), 2: (5, 6, 4), 3: (4, 5, 6, 4)}
FIRST = {"data_format": "channels_first"}
MARGINS = {
    1: {"even": 1, "uneven": (2, 1), "open-end": (1, 0)},
    2: {"even": 1, "pair": (1, 2), "uneven": ((2, 0), (0, 1))},
    3: {"even": 1, "triple": (1, 0, 2), "uneven": ((2, 0), (1, 2), (0, 1))},
}


def margins() -> Iterator[Network]:
    for kind in ("Cropping", "ZeroPadding"):
        for rank, table in MARGINS.items():
            prefix, layer, feed = f"reshape-{kind.lower()}{rank}d", L[f"{kind}{rank}D"], real(*SHAPES[rank])
            for name, margin in table.items():
                yield chain(f"{prefix}-{name}", feed, layer(margin))
            yield chain(f"{prefix}-free", feed.free(*range(1, rank + 1)), layer(table["uneven"]))
            if rank > 1 or kind == "ZeroPadding":
                yield chain(f"{prefix}-first", feed, layer(table["uneven"], **FIRST), only=3 if rank == 1 else None)


def upsampling() -> Iterator[Network]:
    for rank, size in {1: 3, 2: (2, 3), 3: (2, 1, 3)}.items():
        prefix, layer, feed = f"reshape-upsampling{rank}d", L[f"UpSampling{rank}D"], real(*(3, 4, 2, 2)[: rank + 1])
        yield chain(prefix, feed, layer(size))
        yield chain(f"{prefix}-free", feed.free(*range(1, rank + 1)), layer(size))
        if rank > 1:
            yield chain(f"{prefix}-first", feed, layer(size, **FIRST))
    image = real(3, 4, 2)
    for way in ("bilinear", "bicubic", "lanczos3", "lanczos5", "area", "gaussian", "mitchellcubic"):
        only = 2 if way in ("area", "gaussian", "mitchellcubic") else None
        yield chain(f"reshape-upsampling2d-{way}", image, L.UpSampling2D((2, 3), interpolation=way), only=only)
    yield chain("reshape-upsampling2d-bilinear-first", image, L.UpSampling2D((3, 2), interpolation="bilinear", **FIRST))
    yield chain("reshape-upsampling2d-bilinear-free", image.free(1, 2), L.UpSampling2D(interpolation="bilinear"))


def networks() -> Iterator[Network]:
    image = real(2, 4, 5)
    for shape in ((), (4,), (2, 4), (2, 4, 5), (2, 3, 4, 2)):
        yield chain(f"reshape-flatten-rank{len(shape) + 1}", real(*shape), L.Flatten())
        yield chain(f"reshape-flatten-first-rank{len(shape) + 1}", real(*shape), L.Flatten(**FIRST))
    yield chain("reshape-flatten-free", image.free(1, 2), L.Flatten())
    yield chain("reshape-flatten-integers", among(range(9), 2, 4), L.Flatten())
    yield chain("reshape-fixed", image, L.Reshape((5, 8)))
    yield chain("reshape-inferred", image, L.Reshape((2, -1, 2)), L.Dense(3))
    yield chain("reshape-inferred-free", image.free(1), L.Reshape((-1, 10)), L.Dense(3))
    yield chain("reshape-to-scalars", real(1), L.Reshape(()))
    yield chain("reshape-permute", image, L.Permute((3, 1, 2)))
    yield chain("reshape-permute-free", real(4, 5).free(1), L.Permute((2, 1)))
    yield chain("reshape-repeat-vector", real(4), L.RepeatVector(5))
    yield from margins()
    yield from upsampling()
