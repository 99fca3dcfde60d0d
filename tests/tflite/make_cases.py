#!/usr/bin/env python3
"""Draws TFLite networks of every family, and records what LiteRT's reference kernels answer. Needs LiteRT and SciPy.

    make_cases.py FOLDER [--each N] [--seed S] [--pack testdata/tflite/cases.tar.gz] [FAMILY...]

The cases are in the format of check.py. Unless a case says otherwise, quantized results must be equal.
"""

import argparse
import gzip
import importlib
import json
import tarfile
import zlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from networks import FAMILIES, Net

Arrays = dict[str, np.ndarray]


def answer(net: Net, file: bytes) -> list[Arrays]:
    """The results of each call, all with the same feeds."""
    if net.answers:
        return [{net.graph.tensors[tensor].name: value.astype(np.float32) for tensor, value in net.answers.items()}]
    lite = Interpreter(model_content=file, experimental_op_resolver_type=OpResolverType[net.kernels])
    lite.allocate_tensors()
    calls = []
    for _ in range(net.calls):
        for tensor in lite.get_input_details():
            lite.set_tensor(tensor["index"], net.feeds[tensor["name"]])
        lite.invoke()
        results = {tensor["name"]: lite.get_tensor(tensor["index"]) for tensor in lite.get_output_details()}
        calls.append({name: value.astype("S") if value.dtype == object else value for name, value in results.items()})
    return calls


def write_case(folder: Path, net: Net, file: bytes) -> None:
    calls = answer(net, file)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.tflite").write_bytes(file)
    np.savez(folder / "feeds.npz", **net.feeds)
    np.savez(folder / "expected.npz", **calls[0])
    bounds = {"rtol": 5 * net.tolerance, "atol": net.tolerance, "steps": net.steps}
    reference = "NumPy" if net.answers else f"LiteRT {version('ai-edge-litert')}"
    spec = {"model": "model.tflite", **bounds, "reference": reference}
    if net.calls > 1:
        np.savez(folder / "stream_feeds.npz", **{name: [value] * net.calls for name, value in net.feeds.items()})
        np.savez(folder / "stream_expected.npz", **{name: [call[name] for call in calls] for name in calls[0]})
        np.savez(folder / "last.npz", **calls[-1])
        spec["stream"] = {"calls": net.calls, **bounds}
    (folder / "case.json").write_text(json.dumps(spec) + "\n")


def pack(folder: Path, path: Path) -> None:
    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return None if "stream_" in member.name else member

    with gzip.GzipFile(path, "wb", mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        for case in sorted(folder.iterdir()):
            archive.add(case, case.name, filter=without_owner)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--each", type=int, default=2, help="cases per family and precision")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pack", type=Path)
    options = parser.parse_intermixed_args()
    for module in sorted((Path(__file__).parent / "families").glob("*.py")):
        importlib.import_module(f"families.{module.stem}")

    for name in options.families or FAMILIES:
        draw, precisions = FAMILIES[name]
        for case in (f"{name}-{precision}-{number}" for precision in precisions for number in range(options.each)):
            net = Net(zlib.crc32(case.encode()) + options.seed, case.split("-")[1])
            try:
                write_case(options.folder / case, net, net.file(draw(net)))
            except (RuntimeError, ValueError) as error:
                print(f"LiteRT refuses {case}: {' '.join(str(error).split())[:200]}", flush=True)
    if options.pack:
        pack(options.folder, options.pack)


if __name__ == "__main__":
    main()
