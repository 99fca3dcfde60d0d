#!/usr/bin/env python3
"""Writes the small Keras 3 and TensorFlow 2 exports in this folder, and what Keras computes with them."""

import os
import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def save_results(model: keras.Model, x: np.ndarray, names: list[str]) -> None:
    np.save(f"{model.name}_input.npy", x)
    results = {name: keras.Model(model.input, model.get_layer(name).output)(x) for name in names}
    np.savez(f"{model.name}_layers.npz", **results)


def tagger() -> None:
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(10, 3, mask_zero=True, name="embed")(tokens)
    x = layers.LSTM(4, name="encoder")(x)
    x = layers.Dense(5, activation="tanh", name="hidden")(layers.Dropout(0.5)(x))
    model = keras.Model(tokens, layers.Dense(2, activation="softmax", name="classes")(x), name="tagger")
    model.export("tagger", verbose=False)
    save_results(model, np.int32([[3, 1, 4, 1], [5, 9, 0, 0]]), ["embed", "encoder", "hidden", "classes"])


def convnet_model(first: str = "conv", filters: int = 2) -> keras.Model:
    images = keras.Input((6, 6, 1), name="images")
    x = layers.Conv2D(filters, 3, name=first)(images)
    x = layers.BatchNormalization(moving_mean_initializer="random_normal", name="norm")(x)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    x = keras.Sequential([layers.Dense(3, name="dense"), layers.Dropout(0.5)], name="block")(x)
    return keras.Model(images, layers.Dense(2, name="logits")(x), name="convnet")


def export_convnet(model: keras.Model, folder: str) -> None:
    archive = keras.export.ExportArchive()
    archive.track(model)
    spec = [tf.TensorSpec((None, 6, 6, 1), name="images")]
    archive.add_endpoint("serving_default", lambda images: model(images, training=False), spec)
    archive.add_endpoint("training", lambda images: model(images, training=True), spec)
    archive.write_out(folder, verbose=False)


def convnets() -> None:
    """The model, and in checkpoints/ some that do not belong to it."""
    model = convnet_model()
    export_convnet(model, "convnet")
    save_results(model, np.linspace(-1, 1, 72, dtype="f").reshape(2, 6, 6, 1), ["conv", "norm", "pool", "logits"])
    model.get_layer("logits").bias.assign([0, np.nan])
    others = {"diverged": model, "renamed": convnet_model(first="stem"), "wider": convnet_model(filters=3)}
    for name, other in others.items():
        export_convnet(other, "other")
        shutil.move("other/variables", f"checkpoints/{name}")
        shutil.rmtree("other")


class Scale(tf.Module):
    def __init__(self, factor: float) -> None:
        self.factor = tf.Variable(factor, name="factor")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return tf.multiply(x, self.factor, name="scaled")


class Hub(tf.Module):
    """Has no signature. A word's result is its line number times 2 times 5."""

    def __init__(self) -> None:
        lines = tf.lookup.TextFileIndex
        source = tf.lookup.TextFileInitializer("words.txt", tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER)
        self.table = tf.lookup.StaticHashTable(source, -1)
        self.first = Scale(2.0)
        self.second = Scale(5.0)

    @tf.function
    def __call__(self, words: tf.Tensor, training: bool = False) -> tf.Tensor:
        y = self.second(self.first(tf.cast(self.table.lookup(words), tf.float32)))
        return -y if training else y

    @tf.function(input_signature=[tf.TensorSpec([], tf.float32)])
    def logarithms(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"last": tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.math.log(y)), (0, x))[1]}


def hub(folder: str) -> None:
    Path("words.txt").write_text("red\ngreen\nblue\n")
    module = Hub()
    for training in (True, False):
        module.__call__.get_concrete_function(tf.TensorSpec([None], tf.string), training)
    tf.saved_model.save(module, folder, signatures={})
    Path("words.txt").unlink()


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    for name in ("tagger", "convnet", "checkpoints", "hub", "hub_again"):
        shutil.rmtree(name, ignore_errors=True)
    Path("checkpoints").mkdir()
    keras.utils.set_random_seed(0)
    tagger()
    convnets()
    hub("hub")
    hub("hub_again")
