"""Preprocessing of numbers, pictures and sound."""

from collections.abc import Iterator

import numpy as np
from networks import L, Network, among, applied, between, chain, graph, real

IMAGE = between(0, 255, 7, 10, 3)
BYTES = between(0, 255, 7, 10, 3, dtype="uint8")
FIRST = {"data_format": "channels_first"}
SAMPLES = np.random.default_rng(0).normal([1, -2, 3], [1, 2, 0.5], (20, 4, 3)).astype("float32")
AUGMENTATIONS = {
    "RandomFlip": (),
    **dict.fromkeys(["RandomBrightness", "RandomContrast", "RandomRotation", "RandomZoom", "RandomHeight"], (0.5,)),
    **dict.fromkeys(["RandomWidth", "RandomColorDegeneration", "RandomGrayscale", "RandomHue", "RandomInvert"], (0.5,)),
    **dict.fromkeys(["RandomSaturation", "RandomSharpness", "RandomErasing", "RandomGaussianBlur"], (0.9,)),
    **dict.fromkeys(["RandomTranslation", "RandomShear", "Solarization"], (0.3, 0.3)),
    **dict.fromkeys(["RandomColorJitter", "RandAugment", "AugMix", "CutMix", "MixUp", "Mosaic"], ()),
    **dict.fromkeys(["RandomElasticTransform", "RandomPerspective", "AutoContrast", "Equalization"], ()),
    "RandomPosterization": (4,),
    "ContrastLimitedAdaptiveHistogramEqualization": ((0, 255), 4.0, (2, 2)),
}


def scaling() -> Iterator[Network]:
    yield chain("prep-rescaling", IMAGE, L.Rescaling(1 / 127.5, -1))
    yield chain("prep-rescaling-bytes", BYTES, L.Rescaling(1 / 255))
    yield chain("prep-rescaling-channels", IMAGE, L.Rescaling([0.5, 1.0, 2.0], [1.0, 2.0, 3.0]))
    yield chain("prep-rescaling-array", IMAGE, L.Rescaling(np.array([0.5, 1.0, 2.0])))
    steps, given = real(4, 3), {"mean": [1.0, -2.0, 3.0], "variance": [0.5, 2.0, 4.0]}
    for name, axis in {"last": -1, "none": None, "inner": 1, "axes": (1, 2)}.items():
        yield chain(f"prep-normalization-adapted-{name}", steps, L.Normalization(axis).adapted(SAMPLES))
    yield chain("prep-normalization-adapted-inverted", steps, L.Normalization(invert=True).adapted(SAMPLES))
    yield chain("prep-normalization-unadapted", steps, L.Normalization())
    yield chain("prep-normalization-no-variance", real(4, 3, scale=1e-7), L.Normalization(mean=0.0, variance=0.0))
    yield chain("prep-normalization-given", steps, L.Normalization(**given))
    yield chain("prep-normalization-given-inner", real(3, 4), L.Normalization(1, **given))
    yield chain("prep-normalization-given-inverted", steps, L.Normalization(invert=True, **given))
    yield chain("prep-normalization-given-scalars", steps, L.Normalization(None, 2.0, 3.0))
    yield chain("prep-normalization-given-arrays", steps, L.Normalization((1, 2), SAMPLES[0], SAMPLES[1] ** 2))
    yield chain("prep-normalization-bytes", BYTES, L.Normalization(**given))


def pictures() -> Iterator[Network]:
    for way in ("bilinear", "nearest", "bicubic", "lanczos3", "lanczos5", "area", "gaussian", "mitchellcubic"):
        only = 2 if way in ("area", "gaussian", "mitchellcubic") else None
        yield chain(f"prep-resizing-{way}", IMAGE, L.Resizing(9, 4, way), only=only)
    for way in ("bilinear", "nearest"):
        yield chain(f"prep-resizing-bytes-{way}", BYTES.free(1, 2), L.Resizing(4, 12, way))
    for way in ("bilinear", "bicubic"):
        yield chain(f"prep-resizing-antialias-{way}", IMAGE, L.Resizing(3, 4, way, antialias=True), only=3)
    for name, size in {"tall": (6, 4), "wide": (3, 8)}.items():
        for suffix, feed in {"": IMAGE, "-free": IMAGE.free(1, 2)}.items():
            yield chain(f"prep-resizing-crop-{name}{suffix}", feed, L.Resizing(*size, crop_to_aspect_ratio=True))
            padded = L.Resizing(*size, pad_to_aspect_ratio=True, fill_value=50.0)
            yield chain(f"prep-resizing-pad-{name}{suffix}", feed, padded, only=3)
    yield chain("prep-resizing-first", real(2, 5, 6), L.Resizing(4, 9, **FIRST), only=3)
    for kind in ("CenterCrop", "RandomCrop"):
        name, layer = f"prep-{kind.lower()}", L[kind]
        yield chain(name, IMAGE, layer(4, 5))
        yield chain(f"{name}-bytes", BYTES, layer(4, 5))
        yield chain(f"{name}-free", IMAGE.free(1, 2), layer(4, 5))
        yield chain(f"{name}-larger", IMAGE, layer(9, 12))
        yield chain(f"{name}-taller", IMAGE, layer(9, 5))
        yield chain(f"{name}-first", real(2, 7, 6), layer(4, 3, **FIRST), only=3)
    for kind, args in AUGMENTATIONS.items():
        yield chain(f"prep-augment-{kind.lower()[:24]}", between(20, 200, 8, 8, 3), L[kind](*args), L.Identity())
    yield chain("prep-augment-bytes", BYTES, L.RandomFlip(), L.RandomRotation(0.1))
    yield chain("prep-pipeline", IMAGE, L.Pipeline([L.RandomFlip(), L.CenterCrop(4, 4), L.Rescaling(0.5, 1)]))


def categories() -> Iterator[Network]:
    edges, values = [-1.0, 0.0, 0.5, 2.0], [-3, -1, -0.5, 0, 0.25, 0.5, 1, 2, 5]
    for mode in ("int", "one_hot", "multi_hot", "count"):
        for width in (1, 4):
            feed, only = among(values, width, dtype="float32"), 3 if (mode, width) == ("one_hot", 4) else None
            name, numbers = f"{mode}-{width}", among(range(-5, 99), width)
            yield chain(f"prep-discretization-{name}", feed, L.Discretization(edges, output_mode=mode), only=only)
            yield chain(f"prep-hashing-{name}", numbers, L.Hashing(7, output_mode=mode), only=only)
            if mode != "int":
                yield chain(f"prep-encoding-{name}", among(range(4), width), L.CategoryEncoding(5, mode), only=only)
    adapted = L.Discretization(num_bins=5).adapted(SAMPLES)
    for container in ("h5", "keras"):
        yield chain(f"prep-discretization-adapted-{container}", real(4, 3, scale=3), adapted, container=container)
    yield chain("prep-discretization-integers", among(range(-3, 4), 4, dtype="int64"), L.Discretization(edges))
    yield chain("prep-discretization-embedded", real(4), L.Discretization(edges), L.Embedding(5, 2))
    for mode in ("one_hot", "multi_hot", "count"):
        yield chain(f"prep-encoding-{mode}-rank1", among(range(4)), L.CategoryEncoding(5, mode))
    yield chain("prep-encoding-floats", among(range(4), 4, dtype="float32"), L.CategoryEncoding(5))
    yield chain("prep-encoding-sparse", among(range(4), 4), L.CategoryEncoding(5, sparse=True), L.Dense(2))
    weighted = [among(range(4), 6), real(6)]
    yield graph("prep-encoding-weighted", weighted, lambda x, y: L.CategoryEncoding(5, "count")(x, count_weights=y))
    yield chain("prep-hashing-mask", among(range(6), 4, dtype="int64"), L.Hashing(7, mask_value=3))
    yield chain("prep-hashing-salt", among(range(99), 4), L.Hashing(1000, salt=[133, 137]))
    for name, feed in {"": among(range(99), 1), "-rank1": among(range(99), dtype="int64")}.items():
        for mode in ("int", "one_hot"):
            yield applied(f"prep-crossing-{mode}{name}", [feed, feed], L.HashedCrossing(11, mode))


def sound() -> Iterator[Network]:
    mel = {"fft_length": 32, "sequence_stride": 8, "sampling_rate": 8000, "num_mel_bins": 5}
    for name, options in {
        "decibels": {},
        "power": {"power_to_db": False, "mag_exp": 1.0, "window": "hamming", "sequence_length": 24},
        "range": {"min_freq": 300.0, "max_freq": 3000.0, "top_db": 10.0, "ref_power": 2.0},
    }.items():
        yield chain(f"prep-mel-{name}", real(64), L.MelSpectrogram(**mel, **options), tolerance=1e-4)
    for mode in ("log", "magnitude", "psd", "real", "imag", "stft"):
        yield chain(f"prep-stft-{mode}", real(24, 1), L.STFTSpectrogram(mode, 8, 4, 8), tolerance=1e-4)
    options = {"padding": "same", "expand_dims": True, "scaling": "spectrum", "periodic": True}
    yield chain("prep-stft-options", real(24, 2), L.STFTSpectrogram("magnitude", 6, 3, 8, **options))


def networks() -> Iterator[Network]:
    yield from scaling()
    yield from pictures()
    yield from categories()
    yield from sound()
