#!/usr/bin/env python3
"""Quantize Keras networks to int8 with tensorctl and with the TFLite converter, on the same calibration data, and
measure how far each file is from the float answers on other data: in LiteRT, and ours also in ONNX Runtime.

usage: int8_accuracy.py TENSORCTL CASES_DIR      CASES_DIR has the folder keras/ of the shared cases
needs tensorflow-cpu, tf-keras, onnxruntime and ai-edge-litert
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_USE_LEGACY_KERAS="1")
import numpy as np
import onnxruntime
import tensorflow as tf
import tf_keras as keras
from ai_edge_litert.interpreter import Interpreter

CALIBRATED, MEASURED = 64, 32
TRAINED = {
    "mini-xception-emotion": "fer2013_mini_XCEPTION.102-0.66.hdf5",
    "tinymaix-resnet": "mnist_resnet.h5",
    "teachable-machine": "keras_model.h5",
    "lane-segmenter": "full_CNN_model.h5",
}
rng = np.random.default_rng(0)


def variations(pictures: np.ndarray) -> np.ndarray:
    """Blends of the pictures, each shifted, so that no two items are alike."""

    def shifted() -> np.ndarray:
        reach = np.array(pictures.shape[1:3]) // 6
        return np.roll(pictures[rng.integers(len(pictures))], rng.integers(-reach, reach + 1), (0, 1))

    shares = rng.uniform(0, 0.4, CALIBRATED + MEASURED).astype(np.float32)
    return np.stack([(1 - share) * shifted() + share * shifted() for share in shares])


def networks(cases: Path) -> Iterator[tuple[str, keras.Model, np.ndarray]]:
    feeds = {name: next(iter(np.load(cases / "keras" / name / "feeds.npz").values())) for name in TRAINED}
    for name in ("MobileNetV2", "ResNet50"):
        keras.utils.set_random_seed(0)
        model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
        data = variations(feeds["teachable-machine"])
        # The weights are random, so the statistics come from the data, or the activations would vanish.
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = 0.0
        model(data[:16], training=True)
        yield name, model, data
    for name, file in TRAINED.items():
        yield name, keras.models.load_model(cases / "keras" / name / file, compile=False), variations(feeds[name])


def in_litert(path: Path, items: np.ndarray) -> np.ndarray:
    runner = Interpreter(str(path), num_threads=2).get_signature_runner()
    (name,) = runner.get_input_details()
    return np.concatenate([next(iter(runner(**{name: item[None]}).values())) for item in items])


def in_onnxruntime(path: Path, items: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: item[None]})[0] for item in items])


def compare(tensorctl: str, model: keras.Model, data: np.ndarray, scratch: Path) -> list[float]:
    calibration, items = data[:CALIBRATED], data[CALIBRATED:]
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([item[None]] for item in calibration)
    (scratch / "peer.tflite").write_bytes(converter.convert())
    model.save(scratch / "model.h5")
    np.save(scratch / "calibration.npy", calibration)
    for name in ("ours.tflite", "ours.onnx"):
        words = ["convert", "model.h5", name, "--quantize", "int8", "--calibrate", "calibration.npy"]
        subprocess.run([tensorctl, *words], check=True, cwd=scratch, capture_output=True)
    exact = model.predict(items, verbose=0)
    results = [in_litert(scratch / name, items) for name in ("peer.tflite", "ours.tflite")]
    results.append(in_onnxruntime(scratch / "ours.onnx", items))
    return [float(np.linalg.norm(result - exact) / np.linalg.norm(exact)) for result in results]


def main() -> None:
    print("| Network | The converter's | Ours | Ratio | Ours in ONNX Runtime |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, model, data in networks(Path(sys.argv[2])):
            theirs, ours, onnx = compare(os.path.abspath(sys.argv[1]), model, data, Path(scratch))
            print(f"| {name} | {theirs:.2%} | {ours:.2%} | {ours / theirs:.2f} | {onnx:.2%} |", flush=True)


if __name__ == "__main__":
    main()
