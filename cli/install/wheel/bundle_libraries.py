"""Copy the libraries that tensorctl opens, those that they need, and every licence from a conda environment.

usage: bundle_libraries.py ENVIRONMENT DESTINATION SONAME...
"""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# Every manylinux system has these.
SYSTEM_LIBRARY = re.compile(r"ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+)\.so")
# Part of the program itself, as headers or archives. Those that conda did not install have their notices in notices/.
COMPILED_IN = [
    "cli11",
    "cuda-cudart-static_linux-64",
    "eigen",
    "flatbuffers",
    "fmt",
    "libhwy",
    "libstdcxx",
    "nlohmann_json",
]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: frozenset[str]
    unpacked: Path  # In conda's cache, which has the notices and the recipe.


def read_packages(environment: Path) -> list[Package]:
    records = [json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json")]
    return [
        Package(r["name"], r["version"], r["license"], frozenset(r["files"]), Path(r["extracted_package_dir"]))
        for r in records
    ]


def binutil(environment: Path, name: str, *arguments: str | Path) -> str:
    return subprocess.check_output([environment / f"bin/x86_64-conda-linux-gnu-{name}", *arguments], text=True)


def with_dependencies(environment: Path, sonames: list[str]) -> set[str]:
    found: set[str] = set()
    pending = list(sonames)
    while pending:
        soname = pending.pop()
        if soname not in found and not SYSTEM_LIBRARY.match(soname):
            found.add(soname)
            pending += re.findall(r"NEEDED +(\S+)", binutil(environment, "objdump", "-p", environment / "lib" / soname))
    return found


def copy_notices(environment: Path, package: Package, destination: Path) -> None:
    if re.search(r"\bA?GPL(?!\S* WITH GCC-exception)", package.licence):
        sys.exit(f"{package.name} is under {package.licence}, which the wheel must not carry")
    notices = [environment / name for name in package.files if name.startswith("share/licenses/")]
    notices += [path for path in (package.unpacked / "info/licenses").rglob("*") if path.is_file()]
    if not notices:
        sys.exit(f"{package.name} has no licence file in {package.unpacked}")
    folder = destination / package.name
    folder.mkdir(parents=True, exist_ok=True)
    for notice in notices:
        shutil.copyfile(notice, folder / notice.name)


def index_line(package: Package) -> str:
    about = json.loads((package.unpacked / "info/about.json").read_text())
    return f"{package.name} {package.version}: {package.licence}, {about.get('dev_url') or about.get('home')}\n"


def main() -> None:
    environment, destination = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    destination.mkdir(parents=True, exist_ok=True)
    files = set()
    for soname in with_dependencies(environment, sys.argv[3:]):
        # A wheel cannot hold links, so each file takes the name that it is loaded by.
        library = (environment / "lib" / soname).resolve()
        binutil(environment, "strip", "--strip-unneeded", "-o", destination / soname, library)
        files.add(str(library.relative_to(environment)))

    packages = [p for p in read_packages(environment) if p.name in COMPILED_IN or p.files & files]
    licences = destination / "licenses"
    shutil.copytree(environment / "notices", licences, dirs_exist_ok=True)
    for package in packages:
        copy_notices(environment, package, licences)
    heading = "These are conda-forge's builds. Each is given with its licence and where its source is.\n\n"
    (licences / "conda-forge.txt").write_text(heading + "".join(sorted(map(index_line, packages))))


if __name__ == "__main__":
    main()
