"""Attention layers, with every source of masks."""

from collections.abc import Iterator
from functools import partial

from networks import OTHER_HOLES, L, Network, Options, Recipe, Tensor, flags, graph, real, tokens

QUERY, VALUE = real(4, 3), real(5, 3)
IDS = [tokens(5, OTHER_HOLES), tokens(6)]
SCORES, CAUSAL = {"return_attention_scores": True}, {"use_causal_mask": True}
CALLS = {"plain": {}, "scores": SCORES, "causal": CAUSAL, "causal-scores": CAUSAL | SCORES}


def embed(x: Tensor) -> Tensor:
    return L.Embedding(9, 3, mask_zero=True)(x) if len(x.shape) == 2 else x


def attend(layer: Recipe, options: Options, *inputs: Tensor) -> Tensor:
    """Takes query, value and key; or one tensor for them all. Token numbers are embedded, with a mask."""
    tensors = [embed(x) for x in inputs] * (2 if len(inputs) == 1 else 1)
    if layer.kind in ("Attention", "AdditiveAttention"):
        return layer.make()(tensors, **options)
    return layer.make()(*tensors, **options)


def common(name: str, layer: Recipe) -> Iterator[Network]:
    for variant, options in CALLS.items():
        yield graph(f"attn-{name}-{variant}", [QUERY, VALUE], partial(attend, layer, options))
        yield graph(f"attn-{name}-masked-{variant}", IDS, partial(attend, layer, options))
    plain = partial(attend, layer, {})
    yield graph(f"attn-{name}-key", [QUERY, VALUE, VALUE], plain)
    yield graph(f"attn-{name}-free", [QUERY.free(1), VALUE.free(1)], partial(attend, layer, CAUSAL))
    yield graph(f"attn-{name}-self-masked", tokens(6).free(1), partial(attend, layer, CAUSAL))
    yield graph(f"attn-{name}-masked-query", [tokens(6), VALUE], plain)
    yield graph(f"attn-{name}-masked-value", [QUERY, tokens(6)], plain)
    yield graph(f"attn-{name}-masked-key", [QUERY, VALUE, tokens(5)], plain)
    yield graph(f"attn-{name}-mask-goes-on", IDS, lambda x, y: L.GRU(2, return_sequences=True)(plain(x, y)))


def single_head() -> Iterator[Network]:
    yield from common("dot", L.Attention())
    yield from common("additive", L.AdditiveAttention())
    layers = {
        "dot-scaled": L.Attention(use_scale=True),
        "dot-dropout": L.Attention(dropout=0.5),
        "concat": L.Attention(score_mode="concat"),
        "concat-scaled": L.Attention(use_scale=True, score_mode="concat"),
        "additive-unscaled": L.AdditiveAttention(use_scale=False),
    }
    for name, layer in layers.items():
        yield graph(f"attn-{name}", [QUERY, VALUE], partial(attend, layer, {}))
    yield graph("attn-dot-rank4", [real(2, 4, 3), real(2, 5, 3)], partial(attend, L.Attention(), SCORES))
    yield graph("attn-dot-wide-value", [QUERY, real(5, 6), VALUE], partial(attend, L.Attention(), {}))
    given = [QUERY, VALUE, flags(4), flags(5)]
    yield graph("attn-dot-given-masks", given, lambda x, y, z, u: L.Attention()([x, y], mask=[z, u]))


def several_heads(name: str, layer: partial[Recipe]) -> Iterator[Network]:
    yield from common(name, layer())
    for variant, options in {"no-bias": {"use_bias": False}, "dropout": {"dropout": 0.5}}.items():
        yield graph(f"attn-{name}-{variant}", IDS, partial(attend, layer(**options), {}))
    for variant, options in {"window": {"sliding_window": 2}, "gate": {"use_gate": True}}.items():
        for call in ("plain", "causal"):
            body = partial(attend, layer(**options), CALLS[call])
            yield graph(f"attn-{name}-{variant}-{call}", [real(6, 3), VALUE], body, only=3)
    yield graph(f"attn-{name}-keywords", [QUERY, VALUE, VALUE], lambda x, y, z: layer()(key=z, value=y, query=x))

    def masked(options: Options, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        return layer()(embed(x), embed(y), attention_mask=z, **options)

    masks = {"bool": flags(4, 5), "row": flags(1, 5), "int": flags(4, 5, dtype="int32")}
    masks |= {"float": flags(4, 5, dtype="float32"), "per-head": flags(4, 4, 5)}
    for variant, mask in masks.items():
        yield graph(f"attn-{name}-given-{variant}", [QUERY, VALUE, mask], partial(masked, {}))
    yield graph(f"attn-{name}-given-and-masked", [*IDS, flags(5, 6)], partial(masked, CAUSAL | SCORES))
    given = [QUERY, VALUE, flags(4), flags(5)]
    yield graph(f"attn-{name}-given-each", given, lambda x, y, z, u: layer()(x, y, query_mask=z, value_mask=u), only=3)


def networks() -> Iterator[Network]:
    yield from single_head()
    heads = partial(L.MultiHeadAttention, 4, 2)
    yield from several_heads("heads", heads)
    yield from several_heads("grouped", partial(L.GroupQueryAttention, 2, 4, 2))
    yield graph("attn-heads-widths", [QUERY, real(5, 2), real(5, 6)], partial(attend, heads(), {}))
    yield graph("attn-grouped-one-key", [QUERY, VALUE], partial(attend, L.GroupQueryAttention(2, 3, 1), SCORES))
    for name, options in {
        "value-dim": {"value_dim": 3},
        "output-size": {"output_shape": 5},
        "output-shape": {"output_shape": (2, 5)},
    }.items():
        yield graph(f"attn-heads-{name}", [QUERY, VALUE], partial(attend, heads(**options), {}))
    for name, axes in {"all": None, "both": (1, 2), "first": (1,), "second": 2, "negative": (-2,)}.items():
        yield graph(f"attn-heads-axes-{name}", real(2, 5, 3), partial(attend, heads(attention_axes=axes), SCORES))
    yield graph("attn-heads-axes-rank5", real(2, 3, 2, 3), partial(attend, heads(attention_axes=(2, 3)), {}))
    yield graph("attn-heads-robust", IDS, partial(attend, heads(softmax_robust_masking=True), SCORES), only=2)

    def encoder(x: Tensor) -> Tensor:
        x = embed(x)
        x = L.LayerNormalization(epsilon=1e-6)(L.Add()([x, heads()(x, x)]))
        x = L.LayerNormalization()(x + L.Dense(3)(L.Dense(6, "gelu")(x)))
        return L.GlobalAveragePooling1D()(x)

    yield graph("attn-encoder-block", tokens(6, OTHER_HOLES).free(1), encoder)
