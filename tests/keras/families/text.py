"""Lookups, text vectorization and hashing of strings."""

from collections.abc import Iterator

import numpy as np
from networks import L, Network, among, applied, chain, strings

WORDS = ["the", "cat", "sat", "café", "on mat"]
UNKNOWN_WORDS = ["", "dog", "[UNK]", "The", "zebra", "[MASK]"]
NUMBERS, UNKNOWN_NUMBERS = [12, 36, 1138, 42, -7], [0, -1, 5, 1000, -9, 13]
SENTENCES = ["The cat sat on the mat, the END!", "a  dog's\tCAFÉ café (cat)\nsat", " the-cat ... cat cat"]
CORPUS = ["the cat sat on the mat", "The dog, the cat!", "a café sat the end", "cat cat dogs"]
IDF = [0.25, 0.75, 0.6, 0.4, 1.5]
MODES = ("int", "one_hot", "multi_hot", "count", "tf_idf")


def lookups() -> Iterator[Network]:
    for kind, known, unknown, mask in (("String", WORDS, UNKNOWN_WORDS, ""), ("Integer", NUMBERS, UNKNOWN_NUMBERS, 0)):
        name, layer = f"text-{kind.lower()}-lookup", L[f"{kind}Lookup"]
        draw = strings if kind == "String" else lambda values, *shape: among(values, *shape, dtype="int64")
        feed, samples = draw(known + unknown, 6), np.array([known[:3], known[1:4], known[2:], known[2:]])
        for mode in MODES:
            source = draw(known + unknown, 1) if mode == "one_hot" else feed
            given = {"vocabulary": known, "output_mode": mode} | ({"idf_weights": IDF} if mode == "tf_idf" else {})
            yield chain(f"{name}-{mode}", source, layer(**given))
            yield chain(f"{name}-{mode}-adapted", source, layer(output_mode=mode).adapted(samples))
            yield chain(f"{name}-{mode}-mask-buckets", source, layer(mask_token=mask, num_oov_indices=3, **given))
            if mode != "int":
                yield chain(f"{name}-{mode}-padded", source, layer(9, pad_to_max_tokens=True, **given))
        yield chain(f"{name}-one_hot-wide", feed, layer(vocabulary=known, output_mode="one_hot"), only=3)
        yield chain(f"{name}-rank1", draw(known + unknown), layer(vocabulary=known))
        yield chain(f"{name}-rank3", draw(known + unknown, 2, 4), layer(vocabulary=known))
        yield chain(f"{name}-array", feed, layer(vocabulary=np.array(known)))
        yield chain(f"{name}-no-buckets", draw(known, 4), layer(vocabulary=known, num_oov_indices=0))
        yield chain(f"{name}-most", feed, layer(4).adapted(samples))
        yield chain(f"{name}-oov-token", feed, layer(vocabulary=known, oov_token=unknown[3], mask_token=unknown[5]))
        yield chain(
            f"{name}-special-listed",
            feed,
            layer(vocabulary=[mask, unknown[2], *known], mask_token=mask, oov_token=unknown[2]),
        )
        indices = among(range(9), 4, dtype="int64")
        yield chain(f"{name}-inverted", indices, layer(vocabulary=known, invert=True))
        yield chain(
            f"{name}-inverted-mask", indices, layer(vocabulary=known, invert=True, mask_token=mask, num_oov_indices=2)
        )
        masked = [L.Embedding(9, 3, mask_zero=True), L.GRU(2, return_sequences=True)]
        yield chain(f"{name}-embedded", feed, layer(vocabulary=known, mask_token=mask), *masked)
        hashed = {"oov_method": "farmhash"} if kind == "Integer" else {}
        yield chain(f"{name}-salt", feed, layer(vocabulary=known, num_oov_indices=5, salt=[3, 4], **hashed), only=3)
    numbers = among(NUMBERS + UNKNOWN_NUMBERS, 6)
    yield chain("text-integer-lookup-int32", numbers, L.IntegerLookup(vocabulary=NUMBERS))
    farmhash = L.IntegerLookup(vocabulary=NUMBERS, num_oov_indices=5, oov_method="farmhash")
    yield chain("text-integer-lookup-farmhash", numbers, farmhash, only=3)


def vectorization() -> Iterator[Network]:
    feed, corpus = strings(SENTENCES, 1), np.array(CORPUS)
    variants = {
        "int": {},
        "int-padded": {"output_sequence_length": 10},
        "int-cut": {"output_sequence_length": 3},
        "most": {"max_tokens": 5},
        "lower": {"standardize": "lower"},
        "strip": {"standardize": "strip_punctuation"},
        "raw": {"standardize": None},
        "characters": {"split": "character"},
        "unsplit": {"split": None},
        "bigrams": {"ngrams": 2},
        "ngrams-listed": {"ngrams": (1, 3)},
        "bigrams-count": {"ngrams": 2, "output_mode": "count"},
        "bigrams-tf_idf": {"ngrams": 2, "output_mode": "tf_idf"},
    }
    for mode in ("multi_hot", "count", "tf_idf"):
        variants[mode] = {"output_mode": mode}
        variants[f"{mode}-padded"] = {"output_mode": mode, "max_tokens": 16, "pad_to_max_tokens": True}
    for name, options in variants.items():
        source = strings([*CORPUS[:2], "other"], 1) if name == "unsplit" else feed
        yield chain(f"text-vectorization-{name}", source, L.TextVectorization(**options).adapted(corpus))
    for mode in ("int", "multi_hot", "count", "tf_idf"):
        weights = {"idf_weights": IDF} if mode == "tf_idf" else {}
        layer = L.TextVectorization(vocabulary=WORDS, output_mode=mode, **weights)
        yield chain(f"text-vectorization-given-{mode}", feed, layer)
    given = L.TextVectorization(vocabulary=WORDS)
    yield chain("text-vectorization-rank1", strings(SENTENCES), given)
    yield chain("text-vectorization-empty", strings(["", "?!", "cat"], 1), given)
    yield chain("text-vectorization-special-listed", feed, L.TextVectorization(vocabulary=["", "[UNK]", *WORDS]))
    yield chain(
        "text-vectorization-words", strings(WORDS + UNKNOWN_WORDS, 4), L.TextVectorization(split=None, vocabulary=WORDS)
    )
    adapted, embedding = L.TextVectorization().adapted(corpus), L.Embedding(16, 3, mask_zero=True)
    yield chain("text-classifier-lstm", feed, adapted, embedding, L.Bidirectional(L.LSTM(2)), L.Dense(1))
    yield chain("text-classifier-average", feed, adapted, embedding, L.GlobalAveragePooling1D())


def networks() -> Iterator[Network]:
    yield from lookups()
    yield from vectorization()
    words, word = strings(WORDS + UNKNOWN_WORDS, 4), strings(WORDS + UNKNOWN_WORDS, 1)
    for name, options in {
        "plain": {},
        "mask": {"mask_value": ""},
        "salt": {"salt": 133},
        "salt-pair": {"salt": [133, 137], "mask_value": "cat"},
        "count": {"output_mode": "count"},
    }.items():
        yield chain(f"text-hashing-{name}", words, L.Hashing(17, **options))
    yield chain("text-hashing-one-bin", words, L.Hashing(1, mask_value=""))
    yield applied("text-crossing", [word, word], L.HashedCrossing(101))
    yield applied("text-crossing-mixed", [word, among(range(99), 1)], L.HashedCrossing(11, "one_hot"))
