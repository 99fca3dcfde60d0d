"""Examples, CSV, numbers in text and serialized tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values

IO = tf.io
NO_FLOATS = np.zeros(0, np.float32)


def feature(items: list[Any] | None) -> tf.train.Feature:
    kinds = {float: "float_list", int: "int64_list", bytes: "bytes_list"}
    return tf.train.Feature(**({kinds[type(items[0])]: {"value": items}} if items else {}))


def features(**lists: list[Any] | None) -> dict[str, Any]:
    return {"feature": {key: feature(items) for key, items in lists.items()}}


def example(**lists: list[Any] | None) -> bytes:
    return tf.train.Example(features=features(**lists)).SerializeToString(deterministic=True)


def sequence(context: dict[str, Any], **steps: list[list[Any]]) -> bytes:
    lists = {"feature_list": {key: tf.train.FeatureList(feature=map(feature, items)) for key, items in steps.items()}}
    return tf.train.SequenceExample(context=context, feature_lists=lists).SerializeToString(deterministic=True)


EXAMPLES = [example(a=[1.5, 2.5], b=[7, -8, 9], c=[b"x"]), b"", example(a=None, b=[1]) + example(b=[2, 3])]
SEQUENCES = [
    sequence(features(b=[4]), s=[[1, 2], [3, 4]], t=[[b"x"], [], [b"y", b"z"]]),
    sequence(features(), s=[[5, 6]]),
]


def parts(parsed: Any) -> list[tf.Tensor]:
    return tf.nest.flatten(parsed, expand_composites=True)


def parse(serialized: Any, **wanted: Any) -> Case:
    return graph("ParseExampleV2", lambda x: parts(IO.parse_example(x, wanted)), serialized)


def examples() -> Iterator[Case]:
    fixed = IO.FixedLenFeature([2], tf.float32, [0.0, -1.0])
    for serialized in [EXAMPLES, EXAMPLES[0]]:
        yield parse(
            serialized, a=fixed, b=IO.VarLenFeature(tf.int64), c=IO.FixedLenSequenceFeature([], tf.string, True, "-")
        )
        keys = [np.array(names, object) for names in [[], [], [], ["b"]]]
        attrs = {"ragged_value_types": [tf.int64], "ragged_split_types": [tf.int32]}
        yield op(
            "ParseExampleV2",
            serialized,
            *[tf.constant(k, tf.string) for k in keys],
            (),
            num_sparse=0,
            sparse_types=[],
            dense_shapes=[],
            **attrs,
        )
    yield refused(parse(EXAMPLES, a=IO.FixedLenFeature([2], tf.float32)))
    yield refused(parse(EXAMPLES[:1], a=IO.FixedLenFeature([3], tf.float32)))
    yield refused(parse(EXAMPLES, a=IO.VarLenFeature(tf.int64)))
    yield refused(parse([EXAMPLES[0][:-1]], a=fixed))
    attrs = {"sparse_types": [tf.int64], "dense_shapes": [[2]]}
    yield op("ParseExample", EXAMPLES, ["", "", ""], ("b",), ("a",), ([3.0, 4.0],), **attrs)
    yield op(
        "ParseSingleExample", EXAMPLES[0], (NO_FLOATS,), num_sparse=1, sparse_keys=["b"], dense_keys=["a"], **attrs
    )
    context = {"b": IO.FixedLenFeature([], tf.int64, 0)}
    lists = {"s": IO.FixedLenSequenceFeature([2], tf.int64), "t": IO.VarLenFeature(tf.string)}
    yield graph("ParseSequences", lambda x: parts(IO.parse_sequence_example(x, context, lists)), SEQUENCES)
    yield graph("ParseSequence", lambda x: parts(IO.parse_single_sequence_example(x, context, lists)), SEQUENCES[0])
    ragged = {"t": IO.RaggedFeature(tf.string)}
    yield graph("ParseRaggedSequences", lambda x: parts(IO.parse_sequence_example(x, None, ragged)), SEQUENCES)


def text() -> Iterator[Case]:
    yield op("StringToNumber", ["1.5", " -2e3 ", "inf", "1e99", "0x10", "+3"])
    yield op("StringToNumber", ["-9223372036854775808"], out_type=tf.int64)
    for bad in ["2147483648", "1.5", ""]:
        yield refused(op("StringToNumber", bad, out_type=tf.int32))
    yield op("AsString", values(3), precision=2, scientific=True)
    yield op("AsString", values(3, dtype=np.int64), width=4, fill="0")
    yield op("AsString", values(2, dtype=np.complex64), shortest=True)
    yield op("AsString", [True, False])
    yield op("EncodeBase64", [b"\xff\xfe", b""], pad=True)
    yield op("DecodeBase64", ["__4", "__4=", "YWJj"])
    yield refused(op("DecodeBase64", "a/b+"))
    yield op("DecodeRaw", [b"abcdefgh", b"12345678"], out_type=tf.int16, little_endian=False)
    yield op("DecodePaddedRaw", [b"ab", b"12345678"], 4, out_type=tf.int16)
    yield refused(op("DecodeRaw", [b"abc"], out_type=tf.int16))
    defaults = (NO_FLOATS, ["none"], [-1])
    yield op("DecodeCSV", ['1.5,"a,""b""",3', "2,,", "3,NA, 4"], defaults, na_value="NA")
    yield op("DecodeCSV", "x;1;y;z;5;6", defaults, field_delim=";", select_cols=[1, 2, 4])
    for bad in [",a,1", "1,a", "1,a,2,3", '1,"a,2', '1,a"b,2']:
        yield refused(op("DecodeCSV", bad, defaults))


def serialized() -> Iterator[Case]:
    for tensor in [values(2, 3), values(2, dtype=tf.string), values(0, 2, dtype=np.int8)]:
        yield op("SerializeTensor", tensor)
        yield op("ParseTensor", IO.serialize_tensor(tensor).numpy(), out_type=tf.constant(tensor).dtype)
    yield op("ParseTensor", tf.make_tensor_proto(-7, shape=[2, 2]).SerializeToString(), out_type=tf.int32)
    yield refused(op("ParseTensor", IO.serialize_tensor(1).numpy(), out_type=tf.float32))
    sparse = [np.array([[0, 1], [2, 0], [2, 3]]), ["a", "", "bc"], np.array([3, 4])]
    for carrier in [tf.string, tf.variant]:

        def round_trip(*tensors: tf.Tensor, carrier: tf.DType = carrier) -> Any:
            named = dict(zip(["sparse_indices", "sparse_values", "sparse_shape"], tensors, strict=True))
            rows = tf.raw_ops.SerializeManySparse(**named, out_type=carrier)
            return tf.raw_ops.DeserializeSparse(serialized_sparse=rows[::-1], dtype=tf.string)

        yield graph("SerializeManySparse", round_trip, *sparse)
    yield op(
        "DeserializeManySparse", [IO.serialize_sparse(tf.SparseTensor(*sparse)).numpy().tolist()] * 2, dtype=tf.string
    )


def cases() -> Iterator[Case]:
    for family in [examples, text, serialized]:
        yield from family()
