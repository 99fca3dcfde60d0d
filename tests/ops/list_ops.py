"""Writes docs/ops.md from the op table."""

import argparse
import itertools
import subprocess
import textwrap
from pathlib import Path

INTRODUCTION = """# Ops

tensorctl runs these {count} op types. [Differences from TensorFlow](differences.md) says where one does not behave as
TensorFlow's does, and which ops are left out. `tensorctl ops --json` gives each op's inputs, outputs and attributes,
and `tensorctl validate MODEL` names the ops that a model lacks.

`python3 tests/ops/list_ops.py build/tensorctl` writes this page.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorctl")
    names = subprocess.check_output([parser.parse_args().tensorctl, "ops"], text=True).split()
    sections = [INTRODUCTION.format(count=len(names))]
    for letter, group in itertools.groupby(names, lambda name: name[0]):
        title = letter if letter.isalpha() else "Fused by TensorFlow's optimizer"
        sections.append(f"## {title}\n\n" + textwrap.fill(", ".join(f"`{name}`" for name in group), 120) + "\n")
    (Path(__file__).resolve().parents[2] / "docs" / "ops.md").write_text("\n".join(sections))


if __name__ == "__main__":
    main()
