#!/usr/bin/env python3
"""Record what a release wrote and printed, for tests/cli/released_test.cc. The files here are those of commit 0148841.

usage: make.py TENSORCTL

They must not be made again with a later build. For a new release, copy this folder.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAM = Path(sys.argv[1]).resolve()

GRAPH = {
    "tensorctl_graph": 1,
    "nodes": [
        {"id": "x", "op": "placeholder", "name": "x", "dtype": "float32", "shape": [None, 2]},
        {"op": "variable_scope", "name": "dense", "nodes": [
            {"id": "w", "op": "get_variable", "name": "w", "shape": [2, 3]},
            {"id": "b", "op": "variable", "name": "b", "value": [0.5, 0.0, -0.5]},
            {"id": "product", "op": "MatMul", "inputs": ["x", "w"]},
            {"id": "logits", "op": "+", "inputs": ["product", "b"]}]},
        {"id": "scores", "op": "Softmax", "inputs": ["logits"]},
    ],
    "outputs": {"scores": "scores"},
}  # fmt: skip
SERVED = "--feed n=3 --feed negate=true"
LOOKUP = """--signature lookup --feed 'examples={"word": "green"}'"""
# The file that is written, the arguments of its conversion, and those of a run.
CONVERTED = [
    ("served.pb", "served", SERVED),
    ("served.pbtxt", "served --optimize", SERVED),
    ("served.json", "served --repair", SERVED),
    ("lookup.pb", "served --signature lookup", LOOKUP),
    ("frozen.pb", "v2", "--feed '[[1,0,0,0]]'"),
    ("saved/", "scoped.json", "--feed 'x=[[1,2]]'"),
]
# Each stops half-way: at a limit on the size of files, or at a bad item.
JOBS = [
    ("run scoped.json --each rows.csv -o scores.csv", "ulimit -f 2;", ""),
    ("run scoped.json --each rows.jsonl --top-k 2 --batch-size 4 -o classes.jsonl", "ulimit -f 2;", ""),
    ("run scoped.json --each items -o results/", "", "--fail-fast"),
]
PRINTING_JSON = [
    f"run served {SERVED}",
    "run scoped.json --feed 'x=[[1,2]]' --top-k 2",
    "run scoped.json --feed 'x=[[1,2]]' --top-k 2 --labels labels.txt",
    "run scoped.json --each rows.jsonl",
    "run scoped.json --each items",
    "validate served --json",
    "validate served v2 scoped.json rows.csv --json",
    "validate scoped.json --shape x=1x3 --json",
    "validate scoped.json --shape x=1x3 --format sarif",
    "inspect served --json",
    "inspect v2 --json",
    "inspect sparse --json",
    "inspect scoped.json --scopes --ops --variables --shape x=1x2 --json",
    "inspect scoped.json --node dense/MatMul --json",
    "inspect v2/model.ckpt.index --json",
    "inspect whole/results/0.json.npy --json",
    "bench scoped.json --runs 3 --profile --json",
    "bench scoped.json --runs 3 --baseline baseline.json --json",
    "bench scoped.json --runs 3 --trace trace.json >/dev/null && cat trace.json",
    "diff served.pb served.pbtxt --json",
    "diff frozen.pb scoped.json --json",
    f"diff served served.pbtxt {SERVED} --json",
    "diff whole/results/0.json.npy whole/results/1.json.npy --json",
    "ops --json",
    "devices --json",
]
REFUSED = [
    "run scoped.json --feed 'x=[[1,2]]' --expect whole/results/0.json.npy",
    "run",
    "run scoped.json --no-such-flag",
    "run missing.pb",
    "run scoped.json --feed 'x=[1,2,3]'",
    "run scoped.json --feed 'x=[[1,2]]' --fetch nothing",
    "run scoped.json --feed 'x=[[1,2]]' --device cuda:99",
    "convert served /dev/full --to pb",
    "convert served saved/",
    "validate scoped.json --name-pattern 'x' --strict",
]


def call(arguments: str, before: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(f"{before} {PROGRAM} {arguments}", shell=True, cwd=work, capture_output=True, text=True)


def fields_of(value: object, path: str = "") -> set[str]:
    """Such as `/findings/*/code string`. A null promises no type."""
    if isinstance(value, dict):
        return {field for key, member in value.items() for field in fields_of(member, f"{path}/{key}")}
    if isinstance(value, list):
        return {field for element in value for field in fields_of(element, f"{path}/*")}
    return {f"{path} " + {type(None): "null", bool: "boolean", str: "string"}.get(type(value), "number")}


def printed_by(arguments: str) -> dict[str, object]:
    outcome = call(arguments)
    documents = re.split(r"\n(?=\{)", outcome.stdout)
    fields = {field for text in documents for field in fields_of(json.loads(text))}
    return {"arguments": arguments, "status": outcome.returncode, "fields": sorted(fields)}


def flags_of(command: str) -> list[str]:
    """With the words that a flag takes, as `--to pb`."""
    found = re.findall(r"^  (-[-\w,]+)(?: ([a-z0-9|-]+\|[a-z0-9-]+))?", call(f"{command} --help").stdout, re.MULTILINE)
    return [f"{flag} {word}".strip() for names, text in found for flag in names.split(",") for word in text.split("|")]


def write_inputs() -> None:
    (work / "scoped.json").write_text(json.dumps(GRAPH) + "\n")
    (work / "labels.txt").write_text("low\nmiddle\nhigh\n")
    (work / "rows.csv").write_text("id,x\n" + "".join(f'row{i},"[{i % 7}, {i % 3}]"\n' for i in range(60)))
    (work / "rows.jsonl").write_text("".join(f'{{"x": [{i % 7}, {"null" if i == 3 else i % 3}]}}\n' for i in range(30)))
    (work / "items").mkdir()
    for i in range(4):
        (work / "items" / f"{i}.json").write_text("[1]\n" if i == 2 else f"[{i}, 1]\n")


def stop_half_way(arguments: str, before: str, flags: str) -> dict[str, object]:
    status = call(arguments.replace("-o ", "-o whole/")).returncode
    assert call(f"{arguments} {flags}", before).returncode != 0
    return {"arguments": arguments, "status": status, "result": arguments.split()[-1].rstrip("/")}


with tempfile.TemporaryDirectory() as scratch:
    work = Path(scratch)
    shutil.copytree(HERE.parent / "formats", work, dirs_exist_ok=True)
    borrowed = [path.name for path in work.iterdir()]
    write_inputs()
    (work / "whole").mkdir()
    runs = ["run scoped.json --feed 'x=[[1,2]]'"]
    for name, conversion, feeds in CONVERTED:
        model, _, flags = conversion.partition(" ")
        call(f"convert {model} {name} {flags}").check_returncode()
        runs.append(f"run {name} {feeds}")
    (work / "baseline.json").write_text(call("bench scoped.json --runs 20 --threads 1 --json").stdout)
    jobs = [stop_half_way(*job) for job in JOBS]
    shutil.copytree(work, HERE / "stored", ignore=shutil.ignore_patterns(*borrowed))
    commands = re.findall(r"^  ([a-z]+)  ", call("--help").stdout, re.MULTILINE)
    interface = {
        "flags": {command: flags_of(command) for command in commands},
        "runs": {arguments: json.loads(call(arguments).stdout) for arguments in runs},
        "jobs": jobs,
        "json": [printed_by(arguments) for arguments in PRINTING_JSON],
        "statuses": {arguments: call(arguments).returncode for arguments in REFUSED},
    }
    (HERE / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")
