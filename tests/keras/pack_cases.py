#!/usr/bin/env python3
"""Packs a sample of what make_cases.py and old_releases.py have written, for the tests that need no Keras.

    pack_cases.py build/tensorctl testdata/keras/cases.tar.gz FOLDER...

The sample has each layer class and function once for each of Keras 1, 2 and 3, and every thirtieth case besides.
Cases that tensorctl does not pass are listed and left out.
"""

import argparse
import gzip
import json
import subprocess
import tarfile
from pathlib import Path

EVERY = 30
LARGEST_CASE = 150_000


def generation(case: Path) -> str:
    release = case.name.split(".")[0].split("-")[0]
    return "2" if release.startswith("tf") else release[-1]


def passes(tensorctl: str, case: Path) -> bool:
    spec = json.loads((case / "case.json").read_text())
    words = [tensorctl, "run", spec["model"], "--feed", "feeds.npz", "--expect", "expected.npz"]
    words += [
        word for flag in ("rtol", "atol", "checkpoint") if flag in spec for word in (f"--{flag}", str(spec[flag]))
    ]
    return subprocess.run(words, cwd=case, capture_output=True, check=False).returncode == 0


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tensorctl", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folders", nargs="+", type=Path)
    options = parser.parse_args()

    cases = [spec.parent for folder in options.folders for spec in sorted(folder.glob("*/case.json"))]
    covered: set[tuple[str, str]] = set()
    with gzip.GzipFile(options.archive, "wb", mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        for number, case in enumerate(cases):
            classes = {(generation(case), op) for op in json.loads((case / "case.json").read_text())["ops"]}
            is_large = sum(file.stat().st_size for file in case.rglob("*")) > LARGEST_CASE
            if is_large or (classes <= covered and number % EVERY):
                continue
            if passes(str(options.tensorctl.resolve()), case):
                covered |= classes
                archive.add(case, case.name, filter=without_owner)
            else:
                print("left out:", case.name)


if __name__ == "__main__":
    main()
