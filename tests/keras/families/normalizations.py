"""Normalizations that have weights or use the input's own statistics."""

from collections.abc import Iterator

from networks import L, Network, blanked, chain, flags, graph, real

AFFINE = {
    "plain": {},
    "no-center": {"center": False},
    "no-scale": {"scale": False},
    "bare": {"center": False, "scale": False},
    "epsilon": {"epsilon": 0.3},
}
LAYERS = {
    "batch-axis1": L.BatchNormalization(axis=1),
    "batch-axis2": L.BatchNormalization(axis=-2),
    "batch-frozen": L.BatchNormalization(trainable=False),
    "batch-renorm": L.BatchNormalization(renorm=True),
    "batch-synchronized": L.BatchNormalization(synchronized=True),
    "layer-axis1": L.LayerNormalization(axis=1),
    "layer-last-axes": L.LayerNormalization(axis=[-2, -1]),
    "layer-all-axes": L.LayerNormalization(axis=[1, 2, 3]),
    "layer-apart-axes": L.LayerNormalization(axis=[1, 3]),
    "layer-unordered-axes": L.LayerNormalization(axis=[3, 1]),
    "layer-tiny-epsilon": L.LayerNormalization(epsilon=1e-12),
    "group-one": L.GroupNormalization(1),
    "group-instance": L.GroupNormalization(-1),
    "group-axis1": L.GroupNormalization(2, axis=1),
    "group-axis2": L.GroupNormalization(3, axis=2),
    "unit": L.UnitNormalization(),
    "unit-axis1": L.UnitNormalization(1),
    "unit-axes": L.UnitNormalization([1, 3]),
    "rms": L.RMSNormalization(),
    "rms-epsilon": L.RMSNormalization(epsilon=0.3),
    "rms-axes": L.RMSNormalization([-2, -1]),
    "spectral-dense": L.SpectralNormalization(L.Dense(3)),
    "spectral-conv": L.SpectralNormalization(L.Conv2D(3, 2), power_iterations=2),
}


def networks() -> Iterator[Network]:
    image = real(4, 3, 6, scale=2)
    for kind, args in {"Batch": (), "Layer": (), "Group": (2,)}.items():
        layer, prefix = L[f"{kind}Normalization"], f"norm-{kind.lower()}"
        for name, options in AFFINE.items():
            yield chain(f"{prefix}-{name}", image, layer(*args, **options))
        for shape in ((6,), (5, 6), (2, 2, 3, 6)):
            yield chain(f"{prefix}-rank{len(shape) + 1}", real(*shape), layer(*args))
        yield chain(f"{prefix}-free", image.free(1, 2), layer(*args))
    for name, layer in LAYERS.items():
        yield chain(f"norm-{name}", image, layer)
    yield chain("norm-batch-axes", image, L.BatchNormalization(axis=[1, 3]), only=2)
    yield chain("norm-batch-unfused", image, L.BatchNormalization(fused=False), only=2)
    yield chain("norm-batch-after-conv", image, L.Conv2D(3, 2), L.BatchNormalization(), L.ReLU())
    yield chain("norm-layer-rms-scaling", image, L.LayerNormalization(rms_scaling=True), only=3)
    yield chain("norm-unit-zeros", blanked(real(5, 3)), L.UnitNormalization())
    yield chain("norm-unit-tiny", real(5, 3, scale=1e-7), L.UnitNormalization())
    for training in (False, True):
        yield graph(
            f"norm-batch-training-{training}".lower(),
            image,
            lambda x, t=training: L.BatchNormalization()(x, training=t),
        )
    yield graph("norm-group-mask", [real(5, 6), flags(5, 6)], lambda x, y: L.GroupNormalization(2)(x, mask=y), only=2)
