"""What the tests of both clusters share: the manual's lines, a user's folder, and catching a worker in mid-job."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[3]
RECIPES = ROOT / "docs" / "recipes"
MANUAL = (ROOT / "docs" / "batch.md").read_text()
TENSORCTL = Path(shutil.which("tensorctl")).resolve()
TIMEOUT = 600  # Seconds. Only a hang should reach it, even on a busy machine.
SQUARE = """
node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT64 } } }
node { name: 'y' op: 'Square' input: 'x' }
"""
T = TypeVar("T")


def manual_line(recipe: str) -> str:
    (line,) = re.findall(rf"^\| \[{re.escape(recipe)}\]\S+ \| `(.+)` \|$", MANUAL, re.MULTILINE)
    return line


def write_saved_model(folder: Path, graph: str) -> None:
    """Its signature takes the node x and gives the node y."""
    folder.mkdir()
    (folder / "saved_model.pbtxt").write_text(f"""
        meta_graphs {{
          meta_info_def {{ tags: 'serve' }}
          graph_def {{ {graph} }}
          signature_def {{ key: 'serving_default' value {{
            inputs {{ key: 'x' value {{ name: 'x:0' }} }}
            outputs {{ key: 'y' value {{ name: 'y:0' }} }}
          }} }}
        }}""")


def write_script(path: Path, body: str) -> Path:
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
    return path.resolve()


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + TIMEOUT
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return found


def processes(matches: Callable[[Path], bool]) -> Iterator[int]:
    """Those whose folder in /proc matches. Only the tests' own are visible in their namespace."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has just ended.
            if matches(process):
                yield int(process.name)


def is_tensorctl(process: Path) -> bool:
    return (process / "exe").readlink() == TENSORCTL


def environment(pid: int) -> dict[str, str]:
    entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def proc_number(process: Path, file: str, name: str) -> int:
    """A process that is ending lacks some fields, and gets 0."""
    found = re.search(rf"^{name}:\s+(\d+)", (process / file).read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


class ClusterTest(unittest.TestCase):
    """Each test works in a folder of its own, with copies of the recipes, as a user would."""

    def setUp(self) -> None:
        os.chdir(tempfile.mkdtemp())
        shutil.copytree(RECIPES, ".", dirs_exist_ok=True)

    def logs(self) -> str:
        files = [Path("job.log"), *sorted(Path().glob("slurm-*.out"))]
        return "".join(file.read_text(errors="replace") for file in files)

    def excerpt(self) -> str:
        """The logs without Java's stack traces and Spark's chatter."""
        return re.sub(r"(?m)^(\s+at |.* INFO ).*\n", "", self.logs())[-5000:]

    def start(self, line: str, **variables: str) -> subprocess.Popen[bytes]:
        with open("job.log", "w") as log:
            job = subprocess.Popen(["bash", "-c", line], stdout=log, stderr=log, env=os.environ | variables)
        self.addCleanup(job.wait)
        self.addCleanup(job.terminate)
        return job

    def finish(self, job: subprocess.Popen[bytes]) -> None:
        self.assertEqual(job.wait(TIMEOUT), 0, self.excerpt())

    def submit(self, line: str, **variables: str) -> None:
        self.finish(self.start(line, **variables))

    def assert_logged(self, pattern: str) -> None:
        self.assertTrue(re.search(pattern, self.logs()), f"{pattern} is not in:\n{self.excerpt()}")

    def assert_same_rows(self, found: list[T], expected: list[T]) -> None:
        """Each once, in any order. unittest's own comparison takes minutes to explain long lists."""
        self.assertEqual(len(found), len(expected))
        for pair in zip(sorted(found, key=repr), sorted(expected, key=repr), strict=True):
            self.assertEqual(*pair)

    def freeze_tensorctl(self, is_midway: Callable[[Path], bool], job_is_over: Callable[[], bool]) -> int:
        """Stops a tensorctl in mid-job, so that it cannot finish before the test has dealt with it."""

        def freeze(process: Path) -> bool:
            if not (is_tensorctl(process) and is_midway(process)):
                return False
            os.kill(int(process.name), signal.SIGSTOP)
            if is_midway(process):
                return True
            os.kill(int(process.name), signal.SIGCONT)
            return False

        def probe() -> int | None:
            if job_is_over():
                self.fail(f"the job ended before a tensorctl was caught at work:\n{self.excerpt()}")
            return next(processes(freeze), None)

        return wait_for("a busy tensorctl", probe)
