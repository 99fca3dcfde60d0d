"""Prints the folders of a sample of every suite of shared cases, for their check.py. It unpacks those in archives."""

import argparse
import shutil
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# One case in this many is taken. An emulator is slow, and ops/ has thousands of cases where models/ has dozens.
FOLDER_STEP = 3
NETWORK_STEP = 6
OP_STEP = 16


def passing_reports() -> set[str]:
    lines = (ROOT / ".ci/passing_reports").read_text().splitlines()
    return {line.split()[0] for line in lines if line.strip() and not line.startswith("#")}


def sample(names: list[str], step: int, turn: int | None) -> list[str]:
    return sorted(names) if turn is None else sorted(names)[turn % step :: step]


def from_folder(suite: Path, turn: int | None) -> list[Path]:
    names = [case.parent.name for case in suite.glob("*/case.json")]
    if suite.name.startswith("reports-"):
        passing = passing_reports()
        names = [name for name in names if f"{suite.name}/{name}" in passing]
    return [suite / name for name in sample(names, FOLDER_STEP, turn)]


def from_archive(archive: Path, turn: int | None, work: Path) -> list[Path]:
    # check.py names a case after the folder that it is in, and .ci/known_failures goes by that name.
    suite = work / archive.name.removesuffix(".tar.xz")
    shutil.rmtree(suite, ignore_errors=True)
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        names = [Path(name).parent.name for name in tar.getnames() if name.endswith("/case.json")]
        taken = set(sample(names, OP_STEP if archive.parent.name == "ops" else NETWORK_STEP, turn))
        tar.extractall(suite, [member for member in tar if taken.intersection(Path(member.name).parts[:1])])
    return [suite / name for name in sorted(taken)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("work", type=Path, help="where archives are unpacked")
    parser.add_argument("--turn", type=int, help="which sample, from 0; without it, every case is taken")
    options = parser.parse_args()
    for suite in sorted(path for path in options.cases.iterdir() if path.is_dir()):
        for case in from_folder(suite, options.turn):
            print(case)
    for archive in sorted([*options.cases.glob("*.tar.xz"), *options.cases.glob("ops/*.tar.xz")]):
        for case in from_archive(archive, options.turn, options.work):
            print(case)


if __name__ == "__main__":
    main()
