#!/usr/bin/env python3
"""Shows that TensorFlow loads what `tensorctl convert` writes, and gets the recorded answers from it.

    load_in_tensorflow.py build/tensorctl CASE_FOLDER...

A case folder has a model, case.json, expected.npz (keyed by fetch) and usually feeds.npz. Each model is
converted twice: frozen with --optimize --repair, and as a SavedModel with --repair. Needs TensorFlow.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # With it, the CPU accepts layouts that stock kernels refuse.

import numpy as np
import tensorflow.compat.v1 as tf

Tensors = dict[str, np.ndarray]


def tensor_named(name: str, keys: dict[str, str]) -> str:
    name = keys.get(name, name)
    return name if ":" in name else name + ":0"


class Case:
    def __init__(self, tensorctl: str, folder: Path) -> None:
        self.tensorctl, self.folder = tensorctl, folder
        self.spec: dict[str, Any] = json.loads((folder / "case.json").read_text())
        self.feeds: Tensors = dict(np.load(folder / "feeds.npz")) if (folder / "feeds.npz").exists() else {}
        self.expected: Tensors = dict(np.load(folder / "expected.npz"))

    def model_words(self) -> list[str]:
        words = [str(self.folder / self.spec["model"])]
        if "checkpoint" in self.spec:
            words += ["--checkpoint", str(self.folder / self.spec["checkpoint"])]
        if "signature" in self.spec:
            words += ["--signature", self.spec["signature"]]
        if "tags" in self.spec:
            words += ["--tags", ",".join(self.spec["tags"])]
        return words

    def convert(self, out: str, *flags: str) -> None:
        words = [self.tensorctl, "convert", *self.model_words(), out, "--verify-passes", *flags]
        words += [word for name in self.feeds for word in ("--input", name)]
        words += [word for name in self.expected for word in ("--fetch", name)]
        words += [word for setting in self.spec.get("set", []) for word in ("--set", setting)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)

    def check(self, session: tf.Session, inputs: dict[str, str], outputs: dict[str, str]) -> None:
        """`inputs` and `outputs` lead from signature keys to tensors."""
        feeds = {tensor_named(name, inputs): value for name, value in self.feeds.items()}
        results = session.run({name: tensor_named(name, outputs) for name in self.expected}, feeds)
        for name, want in self.expected.items():
            if want.dtype.kind == "f":
                np.testing.assert_allclose(results[name], want, self.spec["rtol"], self.spec["atol"], err_msg=name)
            else:
                np.testing.assert_array_equal(np.asarray(results[name]).astype(want.dtype), want, err_msg=name)


def keys_of(signature: Any) -> tuple[dict[str, str], dict[str, str]]:
    return tuple({key: info.name for key, info in side.items()} for side in (signature.inputs, signature.outputs))


def check_frozen(case: Case, scratch: Path) -> None:
    case.convert(str(scratch / "frozen.pb"), "--optimize", "--repair")
    graph_def = tf.GraphDef.FromString((scratch / "frozen.pb").read_bytes())
    # The note is a TensorctlModel: a version, short init ops, then signatures numbered as in a MetaGraphDef.
    note = next(node.attr["_tensorctl_model"].s for node in graph_def.node if "_tensorctl_model" in node.attr)
    with tf.Session(graph=tf.Graph()) as session:
        tf.import_graph_def(graph_def, name="")
        while note[0] >> 3 != 5:
            size = 0 if note[0] >> 3 == 1 else note[1]
            if size:
                session.run(note[2 : 2 + size].decode())
            note = note[2 + size :]
        (signature,) = tf.MetaGraphDef.FromString(note).signature_def.values()
        case.check(session, *keys_of(signature))


def check_saved_model(case: Case, scratch: Path) -> None:
    case.convert(f"{scratch}/saved/", "--repair")
    with tf.Session(graph=tf.Graph()) as session:
        meta_graph = tf.saved_model.loader.load(session, case.spec.get("tags", ["serve"]), str(scratch / "saved"))
        (signature,) = meta_graph.signature_def.values()
        case.check(session, *keys_of(signature))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tensorctl")
    parser.add_argument("cases", nargs="+", type=Path)
    options = parser.parse_args()
    tf.disable_eager_execution()
    tf.logging.set_verbosity(tf.logging.ERROR)

    folders = [folder for folder in options.cases if (folder / "expected.npz").exists()]
    failures = 0
    for folder in folders:
        for check in (check_frozen, check_saved_model):
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    check(Case(options.tensorctl, folder), Path(scratch))
                except (AssertionError, KeyError, RuntimeError, ValueError, tf.errors.OpError) as error:
                    failures += 1
                    print(f"FAIL {folder.name} {check.__name__}: {' '.join(str(error).split())[:400]}", flush=True)
    print(f"{2 * len(folders) - failures} passed, {failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
