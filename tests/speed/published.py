#!/usr/bin/env python3
"""Time one more inference of each recorded model, in tensorctl and in TensorFlow.

    published.py build/tensorctl CASE_FOLDER...

A case folder is as tests/convert/load_in_tensorflow.py describes. tensorctl runs the model as it was published.
TensorFlow, which reads only some of those formats, runs a SavedModel of the same graph, with its default optimizers.
A ratio above 1 favours tensorctl.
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

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # TensorFlow's faster kernels, which the import below turns off.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "convert"))

from load_in_tensorflow import Case, keys_of, tensor_named, tf  # noqa: E402


def time_tensorflow(case: Case, seconds: float) -> float:
    with tempfile.TemporaryDirectory() as scratch, tf.Session(graph=tf.Graph()) as session:
        case.convert(f"{scratch}/saved/", "--repair")
        meta_graph = tf.saved_model.loader.load(session, case.spec.get("tags", ["serve"]), f"{scratch}/saved")
        inputs, outputs = keys_of(*meta_graph.signature_def.values())
        fetches = [tensor_named(name, outputs) for name in case.expected]
        call = session.make_callable(fetches, [tensor_named(name, inputs) for name in case.feeds])
        call(*case.feeds.values())
        times, end = [], time.perf_counter() + seconds
        while len(times) < 4 or time.perf_counter() < end:
            start = time.perf_counter()
            call(*case.feeds.values())
            times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def time_tensorctl(case: Case, seconds: float) -> float:
    words = [case.tensorctl, "bench", *case.model_words(), "--json", "--seconds", str(seconds)]
    words += ["--feed", str(case.folder / "feeds.npz")] * bool(case.feeds)
    words += [word for name in case.expected for word in ("--fetch", name)]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["latency_ms"]["median"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tensorctl")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=0.3)
    options = parser.parse_args()
    tf.disable_eager_execution()
    tf.logging.set_verbosity(tf.logging.ERROR)

    ratios = {}
    print(f"{'warm ms':32}{'tensorflow':>12}{'tensorctl':>12}{'ratio':>8}")
    for folder in options.cases:
        case = Case(options.tensorctl, folder)
        theirs, ours = time_tensorflow(case, options.seconds), time_tensorctl(case, options.seconds)
        ratios[folder.name] = theirs / ours
        print(f"{folder.name:32}{theirs:12.3f}{ours:12.3f}{theirs / ours:8.2f}", flush=True)
    worst = min(ratios, key=ratios.__getitem__)
    print(
        f"geometric mean {statistics.geometric_mean(ratios.values()):.2f};",
        f"median {statistics.median(ratios.values()):.2f}; worst {ratios[worst]:.2f} ({worst})",
    )


if __name__ == "__main__":
    main()
