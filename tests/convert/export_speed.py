#!/usr/bin/env python3
"""Time our ONNX and TFLite files beside tf2onnx's and the TFLite converter's, each in its own runtime, and then time
the conversion of ResNet-50 as a whole process.

usage: export_speed.py TENSORCTL MODELS_DIR [NAME...]      MODELS_DIR is what tests/speed/make_models.py wrote
needs tensorflow-cpu, tf2onnx, onnxruntime and ai-edge-litert
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

THREADS = 2
Call = Callable[[], object]


def in_onnxruntime(path: Path, x: np.ndarray) -> Call:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    # Two sessions take turns here, and one's spinning threads would slow the other.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(str(path), settings, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {session.get_inputs()[0].name: x})


def in_litert(path: Path, x: np.ndarray) -> Call:
    interpreter = Interpreter(str(path), num_threads=THREADS)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    return interpreter.invoke


def seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_ratio(ours: Call, theirs: Call) -> tuple[float, float]:
    """The peer's time in seconds, and ours over it: medians over rounds in which the two take turns."""
    repeats = max(3, int(0.08 / min(seconds(theirs) for _ in range(3))))
    rounds = []
    for _ in range(15):
        rounds.append([])
        for call in (ours, theirs):
            time.sleep(0.02)  # For the other's threads to go to sleep.
            rounds[-1].append(statistics.median(seconds(call) for _ in range(repeats)))
    return statistics.median(b for _, b in rounds), statistics.median(a / b for a, b in rounds)


def run(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True, capture_output=True)


def compare_files(tensorctl: str, folder: Path, scratch: Path) -> None:
    (x,) = np.load(folder / "feeds.npz").values()
    cells = []
    for kind, load in (("onnx", in_onnxruntime), ("tflite", in_litert)):
        ours = scratch / f"ours.{kind}"
        run(tensorctl, "convert", folder / "graph.pb", ours, "--shape", "x=" + "x".join(map(str, x.shape)))
        peer, ratio = time_ratio(load(ours, x), load(folder / f"peer.{kind}", x))
        cells += [f"{1000 * peer:.3g}", f"{ratio:.2f}"]
    print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


def compare_conversions(tensorctl: str, folder: Path, scratch: Path) -> None:
    graph, output = folder / "graph.pb", next(iter(np.load(folder / "expected.npz")))
    converter = (
        "import sys, tensorflow as tf; open(sys.argv[3], 'wb').write(tf.compat.v1.lite.TFLiteConverter"
        ".from_frozen_graph(sys.argv[1], ['x'], [sys.argv[2][:-2]]).convert())"
    )
    peers = {
        "onnx": ["-m", "tf2onnx.convert", "--graphdef", graph, "--inputs", "x:0", "--outputs", output, "--output"],
        "tflite": ["-c", converter, graph, output],
    }
    for kind, words in peers.items():
        path = scratch / f"timed.{kind}"
        ours = min(seconds(lambda path=path: run(tensorctl, "convert", graph, path)) for _ in range(3))
        theirs = min(seconds(lambda path=path, words=words: run(sys.executable, *words, path)) for _ in range(3))
        print(f"{folder.name} to {kind}: {ours:.2f} s against {theirs:.1f} s, {theirs / ours:.0f} times as fast")


def main() -> None:
    tensorctl, models = sys.argv[1], Path(sys.argv[2])
    names = sys.argv[3:] or sorted(folder.name for folder in models.iterdir())
    print("| Network | tf2onnx's, ms | Ours over that | The converter's, ms | Ours over that |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            compare_files(tensorctl, models / name, Path(scratch))
        if "resnet50" in names:
            compare_conversions(tensorctl, models / "resnet50", Path(scratch))


if __name__ == "__main__":
    main()
