#!/usr/bin/env python3
"""Converts the small models of this folder with TensorFlow. tests/tflite/make_cases.py makes cases.tar.gz."""

import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

HERE = Path(__file__).parent


def convert(module: tf.Module, signatures: dict[str, Any], configure: Callable[[Any], None] | None = None) -> bytes:
    with TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures=signatures)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=list(signatures))
        if configure:
            configure(converter)
        return converter.convert()


def traced(function: Callable[..., Any], **shapes: list[int | None]) -> Any:
    return tf.function(function).get_concrete_function(
        *(tf.TensorSpec(shape, name=name) for name, shape in shapes.items())
    )


def notes_naming(labels: str) -> bytes:
    """The metadata of a model whose one output has a file of labels."""
    builder = flatbuffers.Builder()

    def list_in_table(slot: int, item: int) -> int:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(item)
        items = builder.EndVector()
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, items, 0)
        return builder.EndObject()

    name = builder.CreateString(labels)
    builder.StartObject(3)
    builder.PrependUOffsetTRelativeSlot(0, name, 0)
    builder.PrependInt8Slot(2, 2, 0)
    builder.Finish(list_in_table(3, list_in_table(3, list_in_table(6, builder.EndObject()))), b"M001")
    return bytes(builder.Output())


def write_with_labels(path: Path, file: bytes, labels: list[str]) -> None:
    model = schema.ModelT.InitFromPackedBuf(file, 0)
    model.metadata.append(schema.MetadataT("TFLITE_METADATA", len(model.buffers)))
    model.buffers.append(schema.BufferT(np.frombuffer(notes_naming("labels.txt"), np.uint8)))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "\r\n".join(labels) + "\r\n")


def colours() -> None:
    """Names the strongest channel of a 2x2 picture, whose values are from 0 to 1."""

    def classify(picture: tf.Tensor) -> dict[str, tf.Tensor]:
        contrast = tf.nn.conv2d(picture, 4 * np.eye(3, dtype="float32").reshape(1, 1, 3, 3), 1, "VALID")
        return {"scores": tf.nn.softmax(tf.reduce_mean(contrast, [1, 2]))}

    def samples() -> Iterator[list[np.ndarray]]:
        return ([np.full([1, 2, 2, 3], value, "float32")] for value in (0, 1))

    def to_int8(converter: Any) -> None:
        converter.optimizations, converter.representative_dataset = [tf.lite.Optimize.DEFAULT], samples
        converter.inference_input_type = converter.inference_output_type = tf.int8

    signatures = {"serving_default": traced(classify, picture=[None, 2, 2, 3])}
    (HERE / "colours.tflite").write_bytes(convert(tf.Module(), signatures))
    write_with_labels(HERE / "colours_int8.tflite", convert(tf.Module(), signatures, to_int8), ["red", "green", "blue"])


def tally() -> None:
    """Two signatures that share a variable, which starts at 10."""
    module = tf.Module()
    module.total = tf.Variable([10.0])
    signatures = {
        "add": traced(lambda x: {"total": module.total.assign_add(x)}, x=[1]),
        "scale": traced(lambda x: {"product": module.total * x}, x=[1]),
    }
    (HERE / "tally.tflite").write_bytes(convert(module, signatures))


def flex() -> None:
    """TensorFlow's own ops: two that tensorctl has, and one that it lacks."""

    def compute(x: tf.Tensor) -> dict[str, tf.Tensor]:
        matrix = tf.reshape(x, [2, 2], name="matrix")
        flipped = tf.raw_ops.RandomGammaGrad(alpha=x, sample=x, name="slope")
        return {"rolled": tf.roll(x, 1, 0), "determinant": tf.linalg.det(matrix), "other": flipped + 1}

    def allow_flex(converter: Any) -> None:
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
        converter.target_spec.experimental_select_user_tf_ops = ["RandomGammaGrad"]
        converter._experimental_allow_all_select_tf_ops = True

    (HERE / "flex.tflite").write_bytes(convert(tf.Module(), {"serving_default": traced(compute, x=[4])}, allow_flex))


def sequence() -> None:
    """A loop that fills a list, which the converter spells with slices: the running sums of the rows, halved."""

    def scan(x: tf.Tensor) -> dict[str, tf.Tensor]:
        rows, total = tf.TensorArray(tf.float32, 3, element_shape=[1, 2]), tf.zeros([1, 2])
        for step in tf.range(3):
            total = tf.matmul(x[step], tf.eye(2) / 2) + total
            rows = rows.write(step, total)
        return {"sums": rows.stack()}

    (HERE / "sequence.tflite").write_bytes(convert(tf.Module(), {"serving_default": traced(scan, x=[3, 1, 2])}))


if __name__ == "__main__":
    for make in (colours, tally, flex, sequence):
        make()
