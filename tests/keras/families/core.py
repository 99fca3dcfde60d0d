"""Dense, einsum and embedding layers, and those that do nothing at inference."""

from collections.abc import Iterator

from networks import L, Network, Options, Tensor, among, between, chain, graph, named, real

EINSUMS = {
    "matrix": ((4,), "ab,bc->ac", 5, "c"),
    "sequence": ((4, 3), "abc,cd->abd", (None, 5), "d"),
    "bias-two-axes": ((4, 3), "abc,cd->abd", (4, 5), "bd"),
    "bias-inner-axis": ((4, 3), "abc,cde->abde", (4, 2, 5), "d"),
    "bias-unordered": ((4, 3), "abc,cde->abde", (4, 2, 5), "ed"),
    "heads-in": ((4, 2, 3), "abcd,cde->abe", (4, 5), "e"),
    "transposed-kernel": ((4, 3), "abc,dc->abd", (4, 5), None),
    "transposed-result": ((4, 3), "abc,cd->adb", (5, 4), "d"),
    "per-position": ((4, 3), "abc,bcd->abd", (4, 5), "bd"),
    "ellipsis-left": ((2, 4, 3), "...x,xy->...y", 5, "y"),
    "ellipsis-right": ((4, 3, 2), "ab...,bc->ac...", 5, "c"),
}
INERT = {
    "dropout": ((4, 3), L.Dropout(0.5, noise_shape=(None, 1, 3), seed=1)),
    "alpha-dropout": ((4,), L.AlphaDropout(0.5)),
    "gaussian-dropout": ((4,), L.GaussianDropout(0.5)),
    "gaussian-noise": ((4,), L.GaussianNoise(1.0)),
    "spatial-dropout-1d": ((4, 3), L.SpatialDropout1D(0.5)),
    "spatial-dropout-2d": ((2, 4, 3), L.SpatialDropout2D(0.5, data_format="channels_first")),
    "spatial-dropout-3d": ((2, 2, 4, 3), L.SpatialDropout3D(0.5)),
    "activity-regularization": ((4,), L.ActivityRegularization(0.1, 0.2)),
    "identity": ((4,), L.Identity()),
    "masking": ((4, 3), L.Masking()),
}


def dense() -> Iterator[Network]:
    yield chain("core-dense", real(4), L.Dense(5, "relu"), L.Dense(5), L.Dense(3, "softmax"))
    yield chain("core-dense-no-bias", real(4), L.Dense(4, use_bias=False), L.Dense(4))
    yield chain("core-dense-rank3", real(5, 4), L.Dense(3, "softmax"))
    yield chain("core-dense-rank4", real(2, 5, 4), L.Dense(3, "tanh"))
    yield chain("core-dense-free", real(2, 5, 4).free(1, 2), L.Dense(3))
    yield chain("core-dense-fixed-batch", real(4), L.Dense(3), fixed_batch=True)
    yield chain("core-dense-integer-input", among(range(9), 4), L.Dense(3))
    yield chain("core-dense-double-input", real(4, dtype="float64"), L.Dense(3))
    yield chain("core-dense-frozen", real(4), L.Dense(4, trainable=False), L.Dense(4))
    yield chain("core-dense-twelve", real(3), *[L.Dense(3, "tanh")] * 12)
    training = {"kernel_regularizer": "l2", "activity_regularizer": "l1", "kernel_constraint": "non_neg"}
    yield chain("core-dense-regularized", real(4), L.Dense(3, kernel_initializer="he_normal", **training))
    yield chain("core-dense-lora", real(4), L.Dense(5, lora_rank=2), only=3)
    yield chain("core-dense-lora-alpha", real(4), L.Dense(5, lora_rank=2, lora_alpha=6), only=3)
    yield chain("core-dense-lora-h5", real(4), L.Dense(5, lora_rank=2, lora_alpha=6), only=3, container="h5")
    yield chain("core-ternary", real(7), L.TernaryDense(5))
    yield chain("core-ternary-threshold", real(7), L.TernaryDense(5, threshold=0.3, activation="tanh"))
    for name, (shape, equation, output, bias) in EINSUMS.items():
        yield chain(f"core-einsum-{name}", real(*shape), L.EinsumDense(equation, output, bias_axes=bias))
    yield chain("core-einsum-free", real(4, 3).free(1), L.EinsumDense("abc,cd->abd", (None, 5), "gelu", "d"))
    yield chain("core-einsum-lora", real(4, 3), L.EinsumDense("abc,cde->abde", (4, 2, 5), lora_rank=2), only=3)


def embeddings() -> Iterator[Network]:
    ids = among(range(9), 5)
    for dtype in ("int32", "int64", "uint8", "float32"):
        yield chain(f"core-embedding-{dtype}", among(range(9), 5, dtype=dtype), L.Embedding(9, 4))
    yield chain("core-embedding-fractions", between(0, 8.9, 5), L.Embedding(9, 4))
    yield chain("core-embedding-rank1", among(range(9)), L.Embedding(9, 4))
    yield chain("core-embedding-rank3", among(range(9), 2, 5).free(1, 2), L.Embedding(9, 4))
    yield chain("core-embedding-length", ids, L.Embedding(9, 4, input_length=5), L.Flatten(), only=2)
    yield chain("core-embedding-lora", ids, L.Embedding(9, 4, lora_rank=2, lora_alpha=3), only=3)
    for name, options in {"tied": {}, "untied": {"tie_weights": False}, "capped": {"logit_soft_cap": 1.5}}.items():

        def there_and_back(x: Tensor, options: Options = options) -> list[Tensor]:
            table = L.ReversibleEmbedding(9, 4, **options)
            return named(hidden := table(x), table(hidden, reverse=True))

        yield graph(f"core-reversible-embedding-{name}", ids, there_and_back)


def quantized() -> Iterator[Network]:
    layers = {
        "dense": (real(6), L.Dense(4)),
        "einsum": (real(4, 6), L.EinsumDense("abc,cd->abd", (4, 4), bias_axes="d")),
        "embedding": (among(range(9), 5), L.Embedding(9, 4)),
    }
    for mode in ("int8", "int4"):
        for name, (feed, layer) in layers.items():
            settings = {"only": 3, "container": "keras", "finish": lambda model, _, mode=mode: model.quantize(mode)}
            yield chain(f"core-quantized-{mode}-{name}", feed, layer, **settings)


def networks() -> Iterator[Network]:
    yield from dense()
    yield from embeddings()
    yield from quantized()
    for name, (shape, layer) in INERT.items():
        yield chain(f"core-{name}", real(*shape), layer, L.Dense(2))
