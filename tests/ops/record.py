"""Records the cases listed in cases/FAMILY.py into testdata/ops/FAMILY.pb. Needs TensorFlow."""

import argparse
import runpy
from pathlib import Path

from recording import write_cases

HERE = Path(__file__).resolve().parent


def main() -> None:
    known = sorted(path.stem for path in (HERE / "cases").glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"default: all of {', '.join(known)}")
    for family in parser.parse_args().families or known:
        cases = runpy.run_path(str(HERE / "cases" / f"{family}.py"))["cases"]()
        print(family, write_cases(cases, HERE.parents[1] / "testdata" / "ops" / f"{family}.pb"), "cases")


if __name__ == "__main__":
    main()
