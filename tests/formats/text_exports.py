#!/usr/bin/env python3
"""Exports TensorFlow Text's tokenizers, and checks that tensorctl gives the same tokens for random odd text.

Each is validated, run as it was exported, and run again as a frozen graph and as a rewritten SavedModel. Needs
TensorFlow, tensorflow_text and sentencepiece.
"""

import argparse
import io
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text as text

WORDS = "the cat cats un seen unseen see sees dog dogs a mat caf\u00e9 \u0436\u0443\u043a \u4e16 \u754c".split()
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS, *"##s ##seen ##e ##\u0301 ##a c # ### , . e".split()]
ODD_LETTERS = (
    " \t\n\0\x11\x7f\x85\u00a0\u00ad\u200b\u2028\u3000\ufeff\ufffd\uffff#,.$'\u2014\u00bfAs1\u00df\u0130\u03a3\u00c5"
    "\u212b\ufb01\ufdfa\u00bd\u0301\u0323\u1100\u1161\ud55c\uff76\uff9e\u05d0\u0e01\u2581\U0001f600\U00020000"
)
MALFORMED = [b"\xff", b"\xe4\xb8", b"\x80", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf0\x9f"]
# Makes what the model needs as attributes of the module, and returns the function from texts to results.
Export = Callable[[tf.Module, Path], Callable[[tf.Tensor], Any]]


def random_texts(count: int, seed: int, malformed: bool) -> list[bytes]:
    draw = random.Random(seed)
    parts = [part.encode() for part in [*WORDS, *ODD_LETTERS, "##", "Cats", *" " * 20]] + MALFORMED * malformed
    # A NumPy string cannot end in a NUL.
    return [b"".join(draw.choices(parts, k=draw.randrange(12))).rstrip(b"\0") for _ in range(count)]


def trained_pieces(**options: Any) -> bytes:
    model = io.BytesIO()
    sentences = [sentence.decode() for sentence in random_texts(300, 0, False)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_writer=model, hard_vocab_limit=False, minloglevel=2, **options
    )
    return model.getvalue()


def bert(lower_case: bool) -> Export:
    def export(module: tf.Module, scratch: Path) -> Callable[[tf.Tensor], Any]:
        (scratch / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
        module.bert = text.BertTokenizer(str(scratch / "vocab.txt"), lower_case=lower_case, max_bytes_per_word=14)

        def preprocess(texts: tf.Tensor) -> Any:
            ids, begins, ends = module.bert.tokenize_with_offsets(texts)
            segments = [ids.merge_dims(1, 2), module.bert.tokenize(texts[::-1]).merge_dims(1, 2)]
            results = [begins, ends, module.bert.detokenize(segments[0])]
            for trimmer in [text.RoundRobinTrimmer(7), text.WaterfallTrimmer(7)]:
                joined, types = text.combine_segments(trimmer.trim(segments), 2, 3)
                results += [text.pad_model_inputs(joined, 12), types, trimmer.generate_mask(segments)]
            return results

        return preprocess

    return export


def fast_bert(module: tf.Module, _: Path) -> Callable[[tf.Tensor], Any]:
    module.bert = text.FastBertTokenizer(VOCABULARY, lower_case_nfd_strip_accents=True, support_detokenization=True)
    module.normalizer = text.FastBertNormalizer()

    def tokenize(texts: tf.Tensor) -> Any:
        ids, begins, ends = module.bert.tokenize_with_offsets(texts)
        return [ids, begins, ends, module.bert.detokenize(ids), module.normalizer.normalize(texts)]

    return tokenize


def fast_wordpiece(module: tf.Module, _: Path) -> Callable[[tf.Tensor], Any]:
    module.splitting = [text.FastWordpieceTokenizer(VOCABULARY, mark, 9, tf.string) for mark in ["##", "s"]]
    module.whole = [
        text.FastWordpieceTokenizer(VOCABULARY, mark, 9, tf.string, no_pretokenization=True) for mark in ["##", ""]
    ]
    return lambda texts: [
        [tokenizer.tokenize_with_offsets(texts) for tokenizer in module.splitting],
        [tokenizer.tokenize_with_offsets(tf.strings.split(texts)) for tokenizer in module.whole],
    ]


def sentence_pieces(**training: Any) -> Export:
    def export(module: tf.Module, _: Path) -> Callable[[tf.Tensor], Any]:
        # In TensorFlow, two tokenizers of one model would race to set its options.
        first, second = trained_pieces(**training), trained_pieces(**training, add_dummy_prefix=False)
        module.ids = text.SentencepieceTokenizer(first, add_bos=True, add_eos=True)
        module.pieces = text.SentencepieceTokenizer(second, out_type=tf.string, reverse=True)
        module.embeddings = tf.Variable(tf.random.normal([training["vocab_size"], 4], seed=1))

        def encode(texts: tf.Tensor) -> Any:
            ids = module.ids.tokenize(texts)
            pieces = module.pieces.tokenize_with_offsets(texts)
            return [
                tf.reduce_max(tf.nn.embedding_lookup(module.embeddings, ids), 1),
                module.ids.tokenize_with_offsets(texts),
                pieces,
                module.ids.detokenize(ids),
                module.pieces.detokenize(pieces[0]),
                module.ids.string_to_id(module.ids.id_to_string(ids)),
                module.ids.vocab_size(),
            ]

        return encode

    return export


def splitters(_module: tf.Module, _: Path) -> Callable[[tf.Tensor], Any]:
    def split(texts: tf.Tensor) -> Any:
        words = text.WhitespaceTokenizer().tokenize_with_offsets(texts)
        return [
            words,
            text.ngrams(words[0], 2, reduction_type=text.Reduction.STRING_JOIN),
            [text.UnicodeScriptTokenizer(keep).tokenize_with_offsets(texts) for keep in [False, True]],
            text.UnicodeCharTokenizer().tokenize_with_offsets(texts),
            text.regex_split_with_offsets(texts, r"\s+|\b[,.]", r"\."),
        ]

    return split


def normalizers(_module: tf.Module, _: Path) -> Callable[[tf.Tensor], Any]:
    def normalize(texts: tf.Tensor) -> Any:
        results = [text.case_fold_utf8(texts), text.normalize_utf8(texts, "NFD"), text.normalize_utf8(texts, "NFKD")]
        for form in ["NFC", "NFKC"]:
            normalized, offsets_map = text.normalize_utf8_with_offsets_map(texts, form)
            offsets = tf.ragged.range(tf.cast(tf.strings.length(normalized) + 2, tf.int64))
            results += [text.normalize_utf8(texts, form), normalized, text.find_source_offsets(offsets_map, offsets)]
        return results

    return normalize


EXPORTS: dict[str, Export] = {
    "bert_uncased": bert(True),
    "bert_cased": bert(False),
    "fast_bert": fast_bert,
    "fast_wordpiece": fast_wordpiece,
    "unigram": sentence_pieces(vocab_size=90),
    "byte_pairs": sentence_pieces(vocab_size=360, model_type="bpe", byte_fallback=True),
    "splitters": splitters,
    "normalizers": normalizers,
}


def save(export: Export, texts: list[bytes], scratch: Path) -> None:
    module = tf.Module()
    function = export(module, scratch)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(texts: tf.Tensor) -> dict[str, tf.Tensor]:
        results = tf.nest.flatten(function(texts), expand_composites=True)
        return {f"y{i:02}": y + "|" if y.dtype == tf.string else y for i, y in enumerate(results)}  # Keeps a last NUL.

    tf.saved_model.save(module, str(scratch / "model"), signatures=serve)
    np.save(scratch / "x.npy", np.array(texts))
    expected = {key: np.asarray(value) for key, value in serve(tf.constant(texts)).items()}
    np.savez(scratch / "y.npz", **{key: y.astype(bytes) if y.dtype == object else y for key, y in expected.items()})


def passes(tensorctl: str, scratch: Path) -> bool:
    check = ["--feed", "x.npy", "--expect", "y.npz"]
    commands = [
        ["validate", "model", "--strict"],
        ["run", "model", *check],
        ["convert", "model", "frozen.pb", "--verify", "--feed", "x.npy"],
        ["convert", "model", "again/", "--optimize"],
        ["run", "frozen.pb", *check],
        ["run", "again", *check],
    ]
    for words in commands:
        done = subprocess.run([tensorctl, *words], cwd=scratch, check=False, capture_output=True, text=True)
        if done.returncode != 0:
            print(*words, done.stdout + done.stderr)
            return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorctl", type=os.path.abspath)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(EXPORTS)}")
    parser.add_argument("--count", type=int, default=2000, help="how many texts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder to leave the models in")
    arguments = parser.parse_args()
    failures = 0
    for name in arguments.names or EXPORTS:
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(arguments.keep or temporary) / name
            scratch.mkdir(parents=True, exist_ok=True)
            save(EXPORTS[name], random_texts(arguments.count, arguments.seed, True), scratch)
            passed = passes(arguments.tensorctl, scratch)
        print("ok  " if passed else "FAIL", name, flush=True)
        failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
