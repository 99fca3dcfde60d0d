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
from networks import NETWORKS, Network

TOLERANCES = {"fp32": 1e-3, "tf32": 2e-2, "fp16": 5e-2}  # Of the largest result.


def time_pytorch(network: Network, x: np.ndarray, options: argparse.Namespace) -> tuple[np.ndarray, float]:
    times: list[float] = []
    with torch.inference_mode(), torch.autocast(network.device, torch.float16, options.precision == "fp16"):
        while len(times) < 6 or sum(times[3:]) < options.seconds:  # The first runs choose cuDNN's algorithms.
            start = time.perf_counter()
            y = network.forward(torch.from_numpy(x).to(network.device)).float().cpu()
            times.append(time.perf_counter() - start)
    return y.numpy(), 1e3 * statistics.median(times[3:])


def time_tensorctl(model: Path, x: np.ndarray, options: argparse.Namespace) -> tuple[np.ndarray, float]:
    feed, result = model.with_name("x.npy"), model.with_name("y.npy")
    np.save(feed, x)
    job = [model, "--feed", feed, "--device", options.device, "--precision", options.precision]
    subprocess.run([options.tensorctl, "run", *job, "--output", result], check=True)
    report = subprocess.check_output([options.tensorctl, "bench", *job, "--seconds", str(options.seconds), "--json"])
    return np.load(result), json.loads(report)["latency_ms"]["median"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorctl", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu", "emulated"], default="cuda")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    device = "cuda" if options.device == "cuda" else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = options.precision == "tf32"
    print(torch.cuda.get_device_name() if device == "cuda" else device, options.precision, "PyTorch", torch.__version__)
    print(f"{'network':14} {'batch':>5} {'tensorctl ms':>13} {'PyTorch ms':>11} {'ratio':>6}")
    agree = True
    for make in NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            network = make(Path(folder), device)
            for batch in options.batches:
                x = network.example(batch)
                want, theirs = time_pytorch(network, x, options)
                got, ours = time_tensorctl(network.save(), x, options)
                error = np.abs(got - want).max() / np.abs(want).max()
                if error <= TOLERANCES[options.precision]:
                    print(f"{make.__name__:14} {batch:5} {ours:13.3f} {theirs:11.3f} {theirs / ours:6.2f}", flush=True)
                else:
                    print(f"{make.__name__:14} {batch:5} the results differ by {error:.2g} of the largest", flush=True)
                    agree = False
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
