#!/usr/bin/env python3
"""Exports models with the installed TensorFlow and Keras, and checks that tensorctl gives the same answers.

    fresh_exports.py build/tensorctl

Each is run as it was exported, and again once frozen. Needs TensorFlow.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf
from keras import layers

RANDOM = np.random.default_rng(0)
Export = Callable[[Path], tuple[np.ndarray, np.ndarray]]  # Saves a model, and returns an input with its output.


def export_keras(model: keras.Model, value: np.ndarray, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    expected = np.asarray(model(tf.constant(value)))
    model.export(str(folder), verbose=False)
    return value, expected


def cnn(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    stack = [
        keras.Input((24, 24, 3)),
        layers.Rescaling(1 / 255),
        layers.Conv2D(8, 3, padding="same"),
        layers.BatchNormalization(moving_mean_initializer="random_normal"),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.SeparableConv2D(16, 3, activation="gelu"),
        layers.Dropout(0.5),
        layers.GlobalAveragePooling2D(),
        layers.Dense(5, activation="softmax"),
    ]
    return export_keras(keras.Sequential(stack), RANDOM.uniform(0, 255, (2, 24, 24, 3)).astype(np.float32), folder)


def masked_lstm(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    stack = [
        keras.Input((None,), dtype="int32"),
        layers.Embedding(20, 6, mask_zero=True),
        layers.Bidirectional(layers.LSTM(5, return_sequences=True)),
        layers.Bidirectional(layers.LSTM(4)),
        layers.Dense(3),
    ]
    return export_keras(keras.Sequential(stack), np.array([[3, 7, 1, 0, 0], [4, 4, 19, 2, 8]], np.int32), folder)


def text(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    vectorizer = layers.TextVectorization(output_sequence_length=6, ngrams=2)
    vectorizer.adapt(["the cat sat on the mat", "a dog barks at the cat"])
    stack = [
        keras.Input((1,), dtype="string"),
        vectorizer,
        layers.Embedding(vectorizer.vocabulary_size(), 4),
        layers.GlobalAveragePooling1D(),
        layers.Dense(2),
    ]
    return export_keras(keras.Sequential(stack), np.array([[b"The cat, barks!"], [b"unknown words"]]), folder)


def partitioned(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    v1 = tf.compat.v1
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [None, 300])
        rows = v1.get_variable("rows", [300, 200], partitioner=v1.fixed_size_partitioner(3))
        columns = v1.get_variable("columns", [200, 9000], partitioner=v1.fixed_size_partitioner(12, axis=1))
        y = x @ tf.convert_to_tensor(rows) @ tf.convert_to_tensor(columns)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": y})
        value = RANDOM.normal(size=(2, 300)).astype(np.float32)
        return value, session.run(y, {x: value})


def passes(tensorctl: str, export: Export, scratch: Path) -> bool:
    value, expected = export(scratch / "model")
    np.save(scratch / "x.npy", value)
    np.save(scratch / "y.npy", expected)
    check = ["--feed", "x.npy", "--expect", "y.npy"]
    commands = [["run", "model", *check], ["convert", "model", "f.pb", "--optimize"], ["run", "f.pb", *check]]
    return all(subprocess.run([tensorctl, *words], cwd=scratch, check=False).returncode == 0 for words in commands)


def main() -> int:
    keras.utils.set_random_seed(0)
    failures = 0
    for export in (cnn, masked_lstm, text, partitioned):
        with tempfile.TemporaryDirectory() as scratch:
            passed = passes(os.path.abspath(sys.argv[1]), export, Path(scratch))
        print("ok  " if passed else "FAIL", export.__name__, flush=True)
        failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
