#!/usr/bin/env python3
"""Writes the small models in this folder with TensorFlow, for the tests of the readers and of convert."""

import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def checkpoint(folder: str, version: int) -> None:
    """y = x @ w + b, where w is [[0, 1, 2], [3, 4, 5], ...] in two slices, and b has another name in the file."""
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        weights = np.arange(12, dtype=np.float32).reshape(4, 3)
        halves = v1.fixed_size_partitioner(2, axis=1)
        w = v1.get_variable("net/w", [4, 3], initializer=v1.zeros_initializer(), partitioner=halves, use_resource=False)
        b = v1.Variable([10.0, 20.0, 30.0], name="net/b", use_resource=False)
        words = v1.Variable(["one", "", "three"], name="words", use_resource=False)
        tf.add(x @ tf.convert_to_tensor(w), b, name="y")
        session.run(v1.global_variables_initializer())
        for part, values in zip(w, np.array_split(weights, 2, axis=1), strict=True):
            part.load(values)
        saver = v1.train.Saver({"net/w": w, "bias": b, "words": words}, write_version=version, save_relative_paths=True)
        Path(folder).mkdir()
        saver.save(session, f"{folder}/model.ckpt", write_meta_graph=False)
        saver.export_meta_graph(f"{folder}/model.ckpt.meta", strip_default_attrs=True, clear_devices=True)


def sharded_checkpoint(folder: str) -> None:
    """y = a + b, where a is [3, 4] and b is [30, 40], each in a file of the first checkpoint format."""
    with v1.Session(graph=tf.Graph(), config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        with tf.device("/cpu:0"):
            a = v1.Variable([0.0, 0.0], name="a", use_resource=False)
        with tf.device("/cpu:1"):
            b = v1.Variable([0.0, 0.0], name="b", use_resource=False)
        tf.add(a, b, name="y")
        a.load([3, 4], session)
        b.load([30, 40], session)
        Path(folder).mkdir()
        v1.train.Saver(sharded=True, write_version=1, save_relative_paths=True).save(session, f"{folder}/model.ckpt")


def sparse_signature(folder: str) -> None:
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.sparse_placeholder(tf.float32, name="sparse")
        v1.saved_model.simple_save(session, folder, {"x": x}, {"sums": tf.sparse.reduce_sum(x, 1), "twice": x * 2.0})


class Served(tf.Module):
    def __init__(self) -> None:
        self.factor = tf.Variable(2.0)
        self.calls = tf.Variable(40)
        lines = tf.lookup.TextFileIndex
        source = tf.lookup.TextFileInitializer("words.txt", tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER)
        self.table = tf.lookup.StaticHashTable(source, -1)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32, "n"), tf.TensorSpec([], tf.bool, "negate")])
    def power(self, n: tf.Tensor, negate: tf.Tensor) -> dict[str, tf.Tensor]:
        result = tf.while_loop(lambda i, _: i < n, lambda i, p: (i + 1, p * self.factor), (0, 1.0))[1]
        return {"power": tf.cond(negate, lambda: -result * self.factor, lambda: result)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def lookup(self, examples: tf.Tensor) -> dict[str, tf.Tensor]:
        spec = {"word": tf.io.FixedLenFeature([], tf.string), "weight": tf.io.FixedLenFeature([], tf.float32, 1.0)}
        features = tf.io.parse_example(examples, spec)
        return {"id": self.table.lookup(features["word"]), "weight": features["weight"]}

    @tf.function(input_signature=[])
    def count(self) -> dict[str, tf.Tensor]:
        return {"count": self.calls.assign_add(1)}


def saved_model(folder: str) -> None:
    Path("words.txt").write_text("red\ngreen\nblue\n")
    module = Served()
    tf.saved_model.save(
        module, folder, {"serving_default": module.power, "lookup": module.lookup, "count": module.count}
    )
    Path("words.txt").unlink()


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    for name in ("v1", "v2", "sharded", "sparse", "served"):
        shutil.rmtree(name, ignore_errors=True)
    checkpoint("v1", 1)
    checkpoint("v2", 2)
    sharded_checkpoint("sharded")
    sparse_signature("sparse")
    saved_model("served/7")
