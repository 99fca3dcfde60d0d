"""Convolutions in one to three dimensions."""

from collections.abc import Iterator

from networks import Feed, L, Network, Options, chain, real

SPACE = {1: (9,), 2: (7, 8), 3: (5, 6, 7)}
FIRST = {"data_format": "channels_first"}
SAME = {"padding": "same"}


def image(rank: int, options: Options) -> Feed:
    return real(4, *SPACE[rank]) if "data_format" in options else real(*SPACE[rank], 4)


def variants(kind: str, rank: int) -> dict[str, Options]:
    uneven = (2, 1, 3)[:rank]
    table: dict[str, Options] = {
        "valid": {},
        "same": SAME | {"activation": "relu"},
        "no-bias": {"use_bias": False},
        "strided": {"strides": 2},
        "strided-same": SAME | {"strides": 2},
        "dilated": {"dilation_rate": 2 if kind == "Transpose" else uneven},
        "dilated-same": SAME | {"dilation_rate": 3 if kind != "Transpose" else 2},
        "first": FIRST | {"activation": "tanh"},
        "first-strided-same": FIRST | SAME | {"strides": 2},
        "first-softmax": FIRST | {"activation": "softmax"},
    }
    if kind in ("Conv", "Transpose"):
        table["wide-strides"] = SAME | {"strides": (4, 1, 3)[:rank]}
    if kind == "Conv":
        table["groups"] = {"groups": 2}
        table["groups-all-strided"] = SAME | {"groups": 4, "strides": 2}
        table["groups-first-dilated"] = FIRST | {"groups": 2, "dilation_rate": 2}
    if kind in ("Depthwise", "Separable"):
        table["multiplier"] = {"depth_multiplier": 2}
        table["multiplier-first-dilated"] = FIRST | SAME | {"depth_multiplier": 3, "dilation_rate": 2}
    if kind == "Transpose":
        table["wide-strides-valid"] = {"strides": 4}
        table["output-padding"] = {"strides": 3, "output_padding": (2, 0, 1)[:rank]}
        table["output-padding-same"] = SAME | {"strides": 2, "output_padding": 1}
        table["output-padding-first"] = FIRST | {"strides": 2, "output_padding": 1}
    return table


def regular() -> Iterator[Network]:
    classes = {
        "Conv": ("Conv{}D", 3),
        "Transpose": ("Conv{}DTranspose", 3),
        "Depthwise": ("DepthwiseConv{}D", 2),
        "Separable": ("SeparableConv{}D", 2),
    }
    for kind, (pattern, most) in classes.items():
        for rank in range(1, most + 1):
            layer, prefix = L[pattern.format(rank)], f"conv-{kind.lower()}{rank}d".replace("conv-conv", "conv-")
            sizes = (*([] if kind == "Depthwise" else [4 if kind == "Conv" else 3]), (3, 2, 2)[:rank])
            for name, options in variants(kind, rank).items():
                yield chain(f"{prefix}-{name}", image(rank, options), layer(*sizes, **options))
            free = image(rank, {}).free(*range(1, rank + 1))
            yield chain(f"{prefix}-free", free, layer(*sizes, strides=2, **SAME))
            yield chain(f"{prefix}-free-dilated", free, layer(*sizes, dilation_rate=2))


def networks() -> Iterator[Network]:
    yield from regular()
    causal = {"plain": {}, "dilated": {"dilation_rate": 2}, "strided": {"strides": 2}, "groups": {"groups": 2}}
    for name, options in causal.items():
        yield chain(f"conv-causal-{name}", real(9, 4), L.Conv1D(4, 3, padding="causal", **options))
    yield chain("conv-causal-first", real(4, 9), L.Conv1D(3, 3, padding="causal", **FIRST))
    yield chain("conv-causal-free", real(9, 4).free(1), L.Conv1D(3, 4, padding="causal"))
    yield chain("conv-causal-separable", real(9, 4), L.SeparableConv1D(3, 3, padding="causal", dilation_rate=2), only=2)
    yield chain("conv-1d-extra-batch", real(2, 6, 3), L.Conv1D(4, 3), only=2)
    yield chain("conv-2d-extra-batch", real(2, 5, 6, 3), L.Conv2D(4, 3), only=2)
    yield chain("conv-2d-pointwise-strided", real(7, 8, 3), L.Conv2D(4, 1, strides=2))
    yield chain("conv-2d-lora", real(5, 5, 3), L.Conv2D(4, 2, lora_rank=2, lora_alpha=3), only=3)
    for rank in SPACE:
        layer = L[f"Conv{rank}DTranspose"](2, 3, strides=2, output_padding=0, **SAME)
        yield chain(f"conv-transpose{rank}d-output-padding-zero-same", real(*(3, 4, 2)[:rank], 2), layer)
    yield chain("conv-transpose2d-even", real(3, 4, 2), L.Conv2DTranspose(3, 4, strides=2, **SAME))
    local = {"valid": {}, "strided": {"strides": 2, "use_bias": False}, "first": FIRST | {"activation": "tanh"}}
    for rank, shape in {1: (5, 4), 2: (4, 5, 3)}.items():
        for way in (1, 2, 3):
            for name, options in (local | ({"same": SAME} if way > 1 else {})).items():
                layer = L[f"LocallyConnected{rank}D"](2, (3, 2)[:rank], implementation=way, **options)
                yield chain(f"conv-local{rank}d-way{way}-{name}", real(*shape), layer)
