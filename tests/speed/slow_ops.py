#!/usr/bin/env python3
"""Time the ops that are known to be no faster than TensorFlow's, each in a graph of its own.

    slow_ops.py build/tensorctl

Prints the medians of both, and their ratio: above 1 favours tensorctl. The op tests check the answers.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable

import numpy as np
import tensorflow as tf

Op = Callable[[tf.Tensor], tf.Tensor]
SECONDS = 0.5
IMAGES, ROWS = (4, 224, 224, 3), (2048, 768)
OPS: dict[str, tuple[tuple[int, ...], type, Op]] = {
    "eigenvectors": ((256, 256), np.float32, lambda x: tf.linalg.eigh(x)[1]),
    "inverse of 4 by 4": ((10000, 4, 4), np.float32, lambda x: tf.linalg.inv(x + 400 * tf.eye(4))),
    "int32 matmul": ((512, 512), np.int32, lambda x: x @ x),
    "matmul of 3 by 3": ((10000, 3, 3), np.float32, lambda x: x @ x),
    "float64 Exp": (ROWS, np.float64, tf.exp),
    "AdjustHue": (IMAGES, np.float32, lambda x: tf.raw_ops.AdjustHue(images=x, delta=0.2)),
    "AdjustSaturation": (IMAGES, np.float32, lambda x: tf.raw_ops.AdjustSaturation(images=x, scale=0.5)),
    "int32 division": (ROWS, np.int32, lambda x: 100000 // x),
    "QR": ((256, 256), np.float32, lambda x: tf.linalg.qr(x)[0]),
    "real FFT and back": ((512, 1024), np.float32, lambda x: tf.signal.irfft(tf.signal.rfft(x))),
}


def time_both(tensorctl: str, x: np.ndarray, op: Op) -> tuple[float, float]:
    """Returns TensorFlow's and tensorctl's milliseconds."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session, tempfile.TemporaryDirectory() as folder:
        feed = tf.compat.v1.placeholder(x.dtype, x.shape, "x")
        call = session.make_callable(tf.identity(op(feed), "y"), [feed])
        call(x)
        count = int(SECONDS / timeit.timeit(lambda: call(x), number=1)) + 5
        theirs = statistics.median(timeit.repeat(lambda: call(x), number=1, repeat=count))
        np.save(f"{folder}/x.npy", x)
        graph = tf.io.write_graph(session.graph, folder, "op.pb", as_text=False)
        bench = [tensorctl, "bench", graph, "--feed", f"{folder}/x.npy", "--fetch", "y", "--seconds", str(SECONDS)]
        return 1e3 * theirs, json.loads(subprocess.check_output([*bench, "--json"]))["latency_ms"]["median"]


def main() -> None:
    random = np.random.default_rng(0)
    print(f"{'warm ms':20}{'tensorflow':>12}{'tensorctl':>12}{'ratio':>8}")
    for name, (shape, dtype, op) in OPS.items():
        theirs, ours = time_both(sys.argv[1], random.uniform(1, 50, shape).astype(dtype), op)
        print(f"{name:20}{theirs:12.2f}{ours:12.2f}{theirs / ours:8.2f}", flush=True)


if __name__ == "__main__":
    main()
