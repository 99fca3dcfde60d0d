#!/usr/bin/env python3
"""Time tensorctl beside eager PyTorch on one device, from an input in host memory to a result there.

The two must agree before they are timed. A ratio above 1 means that tensorctl is faster.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from networks import NETWORKS, Network, Setting

TOLERANCES = {"fp32": 1e-3, "tf32": 2e-2, "fp16": 5e-2}  # Of the largest result.
Timed = tuple[np.ndarray, float]  # A result, and the median in milliseconds.


def time_pytorch(network: Network, x: np.ndarray, precision: str, options: argparse.Namespace) -> Timed:
    """For fp16 the weights are halves already, since autocast would convert them in every run."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    times: list[float] = []
    with torch.inference_mode():
        while len(times) < 6 or sum(times[3:]) < options.seconds:  # The first runs choose cuDNN's algorithms.
            start = time.perf_counter()
            y = network.forward(torch.from_numpy(x).to(network.device)).float().cpu()
            times.append(time.perf_counter() - start)
    return y.numpy(), 1e3 * statistics.median(times[3:])


def time_tensorctl(model: Path, x: np.ndarray, precision: str, options: argparse.Namespace) -> Timed:
    feed, result = model.with_name("x.npy"), model.with_name("y.npy")
    np.save(feed, x)
    job = [model, "--feed", feed, "--device", options.device, "--precision", precision]
    subprocess.run([options.tensorctl, "run", *job, "--output", result], check=True)
    report = subprocess.check_output([options.tensorctl, "bench", *job, "--seconds", str(options.seconds), "--json"])
    return np.load(result), json.loads(report)["latency_ms"]["median"]


def compare(network: Network, model: Path, batch: int, precision: str, options: argparse.Namespace) -> tuple[bool, str]:
    x = network.example(batch)
    want, theirs = time_pytorch(network, x, precision, options)
    try:
        got, ours = time_tensorctl(model, x, precision, options)
    except subprocess.CalledProcessError as error:
        return False, f"tensorctl ended with status {error.returncode}"
    difference = np.abs(got - want).max() / np.abs(want).max()
    if not difference <= TOLERANCES[precision]:
        return False, f"the results differ by {difference:.2g} of the largest"
    return True, f"{ours:13.3f} {theirs:11.3f} {theirs / ours:6.2f} {difference:10.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorctl", type=Path)
    parser.add_argument("--device", choices=["cuda", "emulated"], default="cuda")
    parser.add_argument("--precisions", choices=TOLERANCES, nargs="+", default=list(TOLERANCES))
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--small", action="store_true", help="tiny images and short sequences, for a rehearsal")
    options = parser.parse_args()
    device = "cuda" if options.device == "cuda" else "cpu"
    torch.backends.cudnn.benchmark = True
    card = torch.cuda.get_device_name() if device == "cuda" else "A rehearsal, whose times mean nothing"
    print(f"{card}; PyTorch {torch.__version__}")
    print("network        precision batch  tensorctl ms  PyTorch ms  ratio difference")
    agree = True
    for make in NETWORKS:
        for precision in options.precisions:
            with tempfile.TemporaryDirectory() as folder:
                floats = torch.float16 if precision == "fp16" else torch.float32
                network = make(Setting(Path(folder), device, floats, options.small))
                for batch in options.batches:
                    agrees, figures = compare(network, network.save(), batch, precision, options)
                    print(f"{make.__name__:14} {precision:9} {batch:5} {figures}", flush=True)
                    agree = agree and agrees
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
