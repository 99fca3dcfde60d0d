"""Writes TensorFlow's signature of each of our ops, in our notation, for signatures_test.cc. Needs TensorFlow."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

TARGET = Path(__file__).resolve().parents[2] / "testdata" / "op_signatures.txt"
LAST_DTYPE = tf.uint64.as_datatype_enum


def dtype_name(number: int) -> str:
    return tf.as_dtype(number).name if number else "unknown"


def argument_text(argument: Any) -> str:
    text = argument.type_attr or argument.type_list_attr or dtype_name(argument.type)
    if argument.number_attr:
        text = f"{argument.number_attr} * {text}"
    return f"{argument.name}: " + (f"Ref({text})" if argument.is_ref else text)


def value_text(kind: str, value: Any) -> str:
    """Empty for a value that the notation cannot state."""
    if kind == "list":
        return (
            "["
            + ", ".join(value_text(k, item) for k in ("s", "i", "f", "b", "type") for item in getattr(value, k))
            + "]"
        )
    if kind == "shape":
        return "unknown" if value.unknown_rank else "" if value.dim else "[]"
    writers = {"s": lambda: f"'{value.decode('unicode_escape')}'", "f": lambda: str(np.float32(value))}
    writers |= {"i": lambda: str(value), "b": lambda: str(value).lower(), "type": lambda: dtype_name(value)}
    text = writers.get(kind, str)()
    return text if text.isprintable() and text.isascii() else ""


def attr_text(attr: Any) -> str:
    text, allowed = attr.type, attr.allowed_values.list
    if allowed.type:
        text = text.replace("type", "{" + ", ".join(dtype_name(n) for n in allowed.type if n <= LAST_DTYPE) + "}")
    if allowed.s:
        text = text.replace("string", "{" + ", ".join(value_text("s", choice) for choice in allowed.s) + "}")
    kind = attr.default_value.WhichOneof("value")
    default = value_text(kind, getattr(attr.default_value, kind)) if kind else ""
    return f"{attr.name}: {text}" + (f" = {default}" if default else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorctl", help="the binary, which lists the ops")
    listing = subprocess.run([parser.parse_args().tensorctl, "ops", "--json"], capture_output=True, check=True).stdout
    lines = [f"# Version 1, from TensorFlow {tf.__version__}. Between tabs: name, inputs, outputs, attributes."]
    for name in sorted(entry["name"] for entry in json.loads(listing)):
        if not name.startswith("_") and (op := op_def_registry.get(name)):
            parts = (map(argument_text, op.input_arg), map(argument_text, op.output_arg), map(attr_text, op.attr))
            lines.append("\t".join([name, *("; ".join(part) for part in parts)]))
    TARGET.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
