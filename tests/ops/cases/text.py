"""The ops of TensorFlow Text. Needs tensorflow_text and sentencepiece."""

import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sentencepiece
import tensorflow as tf
from recording import Case, graph, op, refused
from tensorflow_text.core.pybinds.pywrap_fast_wordpiece_tokenizer_model_builder import build_fast_wordpiece_model
from tensorflow_text.python.ops.bert_tokenizer import BasicTokenizer

TEXT = [
    b"",
    b" The cats,  unseen. ",
    "Stra\u00dfe \ufb01n\u00e9 e\u0301\u00a0\u4e16\u754c\U0001f600 \u0416\u0443\u043a".encode(),
]
DAMAGED = [b"a\xff b", b"c \xe4\xb8", b"d\0 e"]
VOCABULARY = ["[UNK]", "cat", "##s", "un", "##seen", "##see", "\u00e9", "##\u00e9", "c", "#", "###", ","]
WORDS = ["cats", "", "unseen", "unsees", "\u00e9\u00e9", "cat\u4e16s", "dog", "##s", "##", "c" + "s" * 12]
CORPUS = ["the cat sat on the mat", "unseen cats see the dogs", "a dog sees the unseen mat"]


def apply(name: str, *inputs: Any, **attrs: Any) -> list[tf.Tensor]:
    """One op, within a graph. Tensors that no case can hold, such as handles, may be among its inputs."""
    return op(name, *inputs, **attrs).build(*inputs)


def source_offsets(texts: tf.Tensor, offsets: tf.Tensor, splits: tf.Tensor) -> list[tf.Tensor]:
    normalized, maps = apply("NormalizeUTF8WithOffsetsMap", texts, normalization_form="NFKC")
    return [normalized, apply("FindSourceOffsets", maps, offsets, splits)]


def normalization() -> Iterator[Case]:
    yield op("CaseFoldUTF8", [TEXT, DAMAGED])
    for form in ["NFC", "nfd", "NFKC", "NFKD"]:
        yield op("NormalizeUTF8", TEXT + DAMAGED, normalization_form=form)
    yield refused(op("NormalizeUTF8", TEXT, normalization_form="NFX"))
    yield graph("SourceOffsets", source_offsets, TEXT[1:], np.arange(24) % 22, np.array([0, 2, 24]))
    yield refused(graph("SourceOffsetsOfTooFewRows", source_offsets, TEXT, np.arange(2), np.array([0, 2])))


def splitting() -> Iterator[Case]:
    yield op("RegexSplitWithOffsets", TEXT + DAMAGED, r"(\s+|\p{P}|\p{Han})", r"\p{P}|\p{Han}")
    yield op("RegexSplitWithOffsets", TEXT, r"(^.|\bs)", "")
    yield op("RegexSplitWithOffsets", np.array([], object), "( )", "")
    yield refused(op("RegexSplitWithOffsets", TEXT, "(", ""))
    spaces = bytes([0, 0, 0, 0, 1, *[0] * 15, 1])  # U+0020 and U+00A0.
    yield op("TFText>WhitespaceTokenizeWithOffsetsV2", TEXT + DAMAGED, spaces)
    code_points = [ord(letter) for row in TEXT for letter in row.decode()] + [ord(letter) for letter in "1 2 a"]
    splits = np.cumsum([0, *(len(row.decode()) for row in TEXT), 5])
    yield op("WhitespaceTokenizeWithOffsets", code_points, splits)
    yield op("UnicodeScriptTokenizeWithOffsets", code_points, splits.astype(np.int32))
    yield op("UnicodeScriptTokenizeWithOffsets", code_points, splits, keep_whitespace=True)


def over_table(**changes: Any) -> Callable[[tf.Tensor], list[tf.Tensor]]:
    attrs = {"suffix_indicator": "##", "max_bytes_per_word": 12, "use_unknown_token": True, "unknown_token": "[UNK]"}

    def tokenize(words: tf.Tensor) -> list[tf.Tensor]:
        table = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64)
        ids = np.arange(len(VOCABULARY))
        with tf.control_dependencies([tf.raw_ops.LookupTableImportV2(table_handle=table, keys=VOCABULARY, values=ids)]):
            return apply("WordpieceTokenizeWithOffsets", words, table, **(attrs | changes))

    return tokenize


def wordpiece() -> Iterator[Case]:
    yield graph("Wordpiece", over_table(), WORDS)
    yield graph("WordpieceOfShortPieces", over_table(max_chars_per_token=3, use_unknown_token=False), WORDS)
    splitting_unknown = over_table(split_unknown_characters=True, output_row_partition_type="row_splits")
    yield graph("WordpieceOfUnknownCharacters", splitting_unknown, WORDS)


def fast_wordpiece() -> Iterator[Case]:
    """The models that split words or normalize are too large to keep: they list every Chinese character or letter."""
    model = np.frombuffer(build_fast_wordpiece_model(VOCABULARY, 12, "##", "[UNK]", True, True), np.uint8)
    yield op("FastWordpieceTokenizeWithOffsets", WORDS, model)
    yield op("TFText>FastWordpieceDetokenize", [2, 1, 2, 3, 4, 0], np.array([0, 0, 5, 6]), model)


def sequences() -> Iterator[Case]:
    segments = (list("abcdefghi"), list("ABCDE"), list("0123456"))
    splits = (np.array([0, 6, 6, 9]), np.array([0, 1, 4, 5]), np.array([0, 4, 7, 7]))
    for length in [-1, 4, 6]:
        yield op("TFText>RoundRobinTrim", length, segments, splits)
    yield op("TFText>RoundRobinGenerateMasks", 4, ([1, 2, 3], [4, 5, 6]), ([0, 3], [0, 3]))
    for width in [2, 4]:
        ngrams = {"width": width, "axis": -1, "string_separator": "|"}
        yield op("TFText>NgramsStringJoin", segments[0], (np.array([0, 2, 3]), splits[0]), **ngrams)
        yield op("TFText>NgramsStringJoin", [list("abc"), list("def")], (), **ngrams)


def trained(**options: Any) -> bytes:
    """Without normalization rules, which take 240 kB."""
    model = io.BytesIO()
    options = {"vocab_size": 22, "normalization_rule_name": "identity", "minloglevel": 2} | options
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(CORPUS), model_writer=model, **options)
    return model.getvalue()


def on_model(model: bytes, name: str, *inputs: Any, **attrs: Any) -> Case:
    def build(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return apply(name, apply("SentencepieceOp", model=model), *tensors, **attrs)

    return graph(name, build, *inputs)


def sentence_pieces() -> Iterator[Case]:
    unigram = trained()
    pairs = trained(model_type="bpe", bos_id=-1)
    for model in [unigram, pairs]:
        yield on_model(model, "SentencepieceTokenizeOp", TEXT + DAMAGED, 0, 1.0, False, True, False)
    offsets = "SentencepieceTokenizeWithOffsetsOp"
    yield on_model(unigram, offsets, TEXT, [0, 1, 0], 1.0, True, True, True, out_type=tf.string, Tsplits=tf.int32)
    yield on_model(unigram, offsets, CORPUS[:2], 2, 1.0, True, False, False, return_nbest=True)
    yield refused(on_model(pairs, "SentencepieceTokenizeOp", TEXT, 0, 1.0, True, False, False))
    yield refused(on_model(unigram[:40], "SentencepieceVocabSizeOp"))
    yield on_model(unigram, "SentencepieceDetokenizeOp", [1, 5, 0, 9, 2, 7], [0, 0, 5, 6], True, True, True)
    yield on_model(unigram, "SentencepieceDetokenizeOp", ["\u2581the", "xy", "\u2581", "s"], [0, 4], *[False] * 3)
    yield on_model(unigram, "SentencepieceVocabSizeOp")
    yield on_model(unigram, "SentencepieceIdToStringOp", [[0, 2], [7, 21]])
    yield on_model(unigram, "SentencepieceStringToIdOp", [["</s>", "s", "none"]])


def whole_tokenizers() -> Iterator[Case]:
    def basic(texts: tf.Tensor) -> list[tf.Tensor]:
        tokens = BasicTokenizer(lower_case=True).tokenize(tf.reshape(texts, [-1]))
        return [tokens.flat_values, tokens.row_splits]

    yield graph("BasicTokenizer", basic, TEXT)


def cases() -> Iterator[Case]:
    for family in [normalization, splitting, wordpiece, fast_wordpiece, sequences, sentence_pieces, whole_tokenizers]:
        yield from family()
