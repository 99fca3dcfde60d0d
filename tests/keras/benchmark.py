#!/usr/bin/env python3
"""Times tensorctl on Keras files: a whole run beside Keras's own, and one more inference beside the frozen network.

    applications.py CASES
    benchmark.py build/tensorctl CASES/k2-ResNet50 CASES/k3-ResNet50

A case whose name starts with k2 is loaded by tf_keras, and any other by Keras 3. TensorFlow does the freezing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOAD = """
import sys, numpy as np, {package} as keras
model = keras.models.load_model(sys.argv[1], compile=False)
(x,) = np.load(sys.argv[2]).values()
"""
PREDICT = "np.save(sys.argv[3], model.predict(x, verbose=0))"
FREEZE = """
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
function = tf.function(lambda x: model(x, training=False)).get_concrete_function(tf.TensorSpec([None, *x.shape[1:]]))
open(sys.argv[3], "wb").write(convert_variables_to_constants_v2(function).graph.as_graph_def().SerializeToString())
np.save(sys.argv[3] + ".npy", x)
"""


def seconds(command: list[str]) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


def warm_ms(tensorctl: str, model: str, feed: str) -> float:
    done = subprocess.run([tensorctl, "bench", model, "--feed", feed, "--json"], check=True, capture_output=True)
    return json.loads(done.stdout)["latency_ms"]["median"]


def measure(tensorctl: str, case: Path, rounds: int, scratch: str) -> str:
    model, feeds = str(case / json.loads((case / "case.json").read_text())["model"]), str(case / "feeds.npz")
    load = LOAD.format(package="tf_keras" if case.name.startswith("k2") else "keras")
    frozen = f"{scratch}/frozen.pb"
    seconds([sys.executable, "-c", load + FREEZE, model, feeds, frozen])  # This also fills Python's cache.
    samples = [
        (
            1000 * seconds([tensorctl, "run", model, "--feed", feeds, "--output", f"{scratch}/ours.npz"]),
            1000 * seconds([sys.executable, "-c", load + PREDICT, model, feeds, f"{scratch}/theirs.npy"]),
            warm_ms(tensorctl, model, feeds),
            warm_ms(tensorctl, frozen, frozen + ".npy"),
        )
        for _ in range(rounds)
    ]
    ours, theirs, warm, warm_frozen = map(statistics.median, zip(*samples, strict=True))
    cells = [f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.0f}", f"{warm:.1f}", f"{warm_frozen:.1f}"]
    return f"| {case.name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tensorctl")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print("| Model | Whole run, ms | In Keras, ms | Ratio | Warm, ms | Frozen, ms |")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(options.tensorctl, case, options.rounds, scratch), flush=True)


if __name__ == "__main__":
    main()
