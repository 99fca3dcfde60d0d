#!/usr/bin/env python3
"""Times a 100 MB graph's way to text and back, through tensorctl and through TensorFlow's Python.

    time_text_round_trip.py build/tensorctl

Needs TensorFlow and GNU time. Python's half takes minutes.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format

LAYERS, WIDTH = 25, 1000


def make_graph() -> tf.GraphDef:
    random = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [None, WIDTH])
        for _ in range(LAYERS):
            x = tf.nn.relu(x @ random.normal(size=(WIDTH, WIDTH)).astype(np.float32))
    return graph.as_graph_def()


def convert(tensorctl: str, source: Path, target: Path) -> None:
    report = f"tensorctl to {target.suffix}: %e s, %U s user, %S s system, peak %M KiB"
    subprocess.run(["time", "--format", report, tensorctl, "convert", source, target], check=True)


def main() -> None:
    graph = make_graph()
    with tempfile.TemporaryDirectory() as scratch:
        original, text, back = (Path(scratch) / name for name in ("original.pb", "text.pbtxt", "back.pb"))
        original.write_bytes(graph.SerializeToString())
        convert(sys.argv[1], original, text)
        convert(sys.argv[1], text, back)
        assert tf.GraphDef.FromString(back.read_bytes()) == graph

        start, start_cpu = time.perf_counter(), time.process_time()
        text.write_text(text_format.MessageToString(tf.GraphDef.FromString(original.read_bytes())))
        back.write_bytes(text_format.Parse(text.read_text(), tf.GraphDef()).SerializeToString())
        print(f"TensorFlow both ways: {time.perf_counter() - start:.1f} s, {time.process_time() - start_cpu:.1f} s CPU")


if __name__ == "__main__":
    main()
