"""Strings, Unicode, hashes and lookup tables."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values

RAW = tf.raw_ops
WORDS = values(2, 3, dtype=tf.string)
TEXT = [b"", b" a,b  c, ", "Stra\u00dfe \u4e16\U0001f600".encode(), b"a text of more than sixteen bytes"]
DAMAGED = [b"a\xff\x01b", "\u00e9\U0001f600".encode(), b"\xe4\xb8"]


def editing() -> Iterator[Case]:
    for unit in ["BYTE", "UTF8_CHAR"]:
        yield op("StringLength", TEXT, unit=unit)
        yield op("Substr", TEXT[1:], [[4], [-3]], [[3], [9]], unit=unit)
        yield op("Substr", TEXT[1:], 2, -1, unit=unit)
    yield refused(op("Substr", TEXT, 1, 1))
    yield op("StringStrip", TEXT)
    yield op("StringLower", TEXT)
    yield op("StringUpper", TEXT, encoding="utf-8")
    yield op("RegexFullMatch", TEXT, r".*\p{Han}.")
    yield op("StaticRegexReplace", TEXT, pattern=r"(\w),", rewrite=r"<\1>")
    yield op("RegexReplace", TEXT, "e", "E", replace_global=False)
    yield refused(op("RegexFullMatch", TEXT, "("))
    yield op(
        "StringFormat", (values(3, 7, dtype=np.int32), [0.1, 1e20], "a", ['"\n']), template="%s: %s %s%s", summarize=1
    )
    yield graph("Assert", checked, 1.0)
    yield refused(graph("Assert", checked, -1.0))


def checked(x: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([RAW.Assert(condition=x > 0, data=["not positive", x])]):
        return tf.identity(x)


def joining() -> Iterator[Case]:
    yield op("StringJoin", (WORDS, "-", WORDS), separator=" ")
    yield op("ReduceJoin", WORDS, [1, 0], separator=",")
    yield op("ReduceJoin", WORDS, -1, keep_dims=True)
    yield op("UnsortedSegmentJoin", WORDS.T, [2, 0, 2], 3, separator="+")
    yield op("StringSplit", TEXT, ", ")
    yield op("StringSplit", TEXT, ",", skip_empty=False)
    yield op("StringSplit", TEXT[:2], "")
    yield op("StringSplitV2", TEXT, "", maxsplit=1)
    yield op("StringSplitV2", TEXT, ", ")
    for pad_width in [0, 1, -1]:
        attrs = {"separator": "|", "ngram_widths": [2, 4], "left_pad": "<", "right_pad": ">", "pad_width": pad_width}
        yield op("StringNGrams", WORDS.flatten(), [0, 1, 1, 6], preserve_short_sequences=pad_width == 0, **attrs)


def hashing() -> Iterator[Case]:
    yield op("StringToHashBucket", TEXT, num_buckets=10**12)
    yield op("StringToHashBucketFast", TEXT, num_buckets=10**12)
    yield op("StringToHashBucketStrong", TEXT, num_buckets=10**12, key=[3, 2**40])
    for data in [TEXT, WORDS, values(2, 5)]:
        yield op("Fingerprint", data, "farmhash64")


def unicode() -> Iterator[Case]:
    for errors in ["replace", "ignore"]:
        yield op(
            "UnicodeDecodeWithOffsets", DAMAGED, input_encoding="UTF-8", errors=errors, replace_control_characters=True
        )
        yield op("UnicodeEncode", [65, 0x110000, 0x1F600], [0, 0, 3], output_encoding="UTF-16-BE", errors=errors)
    yield refused(op("UnicodeDecode", DAMAGED, input_encoding="UTF-8", errors="strict"))
    yield op(
        "UnicodeTranscode", ["\u65e5\u672c".encode("shift_jis")], input_encoding="shift_jis", output_encoding="UTF-8"
    )
    yield op("UnicodeScript", [65, 0x4E16, -1])


def fixed_table(keys: tf.Tensor, numbers: tf.Tensor, queries: tf.Tensor) -> list[tf.Tensor]:
    table = RAW.HashTableV2(key_dtype=keys.dtype, value_dtype=numbers.dtype)
    with tf.control_dependencies([RAW.LookupTableImportV2(table_handle=table, keys=keys, values=numbers)]):
        return [
            RAW.LookupTableFindV2(table_handle=table, keys=queries, default_value=-1),
            RAW.LookupTableSizeV2(table_handle=table),
        ]


def mutable_table(keys: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    table = RAW.MutableHashTableOfTensorsV2(key_dtype=tf.int64, value_dtype=tf.float32, value_shape=[2])
    with tf.control_dependencies([RAW.LookupTableInsertV2(table_handle=table, keys=keys, values=rows)]):
        removed = RAW.LookupTableRemoveV2(table_handle=table, keys=keys[:2])
    with tf.control_dependencies([removed]):
        added = RAW.LookupTableInsertV2(table_handle=table, keys=keys[:1] + 1, values=-rows[:1])
    with tf.control_dependencies([added]):
        return RAW.LookupTableFindV2(table_handle=table, keys=tf.range(9, dtype=tf.int64), default_value=[0.5, 1.5])


def empty_table(keys: tf.Tensor) -> tf.Tensor:
    table = RAW.HashTableV2(key_dtype=tf.string, value_dtype=tf.int32)
    return RAW.LookupTableFindV2(table_handle=table, keys=keys, default_value=-1)


def tables() -> Iterator[Case]:
    yield graph("HashTable", fixed_table, ["a", "b", "a"], [1, 2, 1], [["b", "?"], ["", "a"]])
    yield refused(graph("HashTableWithTwoValues", fixed_table, ["a", "a"], [1, 2], "a"))
    yield refused(graph("HashTableNotFilled", empty_table, "a"))
    yield graph("MutableHashTable", mutable_table, np.array([3, 1, 8, 8]), values(4, 2))


def cases() -> Iterator[Case]:
    for family in [editing, joining, hashing, unicode, tables]:
        yield from family()
