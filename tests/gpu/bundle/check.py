#!/usr/bin/env python3
"""Run every check of the bundle, even after one has failed. It needs no network, but NumPy and PyTorch.

Each step writes LOGS/STEP.log as it goes, and LOGS/summary.log gets a line when it ends, so a time-out loses nothing.
"""

import argparse
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
SMALL_RUN = ["bin/tensorctl", "run", "testdata/shapes/model.pb", "--feed", "testdata/shapes/triangle.json", "--device"]
CANNOT_ATTACH = re.compile(
    r"^=+ .*(not supported|Failed to initialize|Unable to|before first instrumented API call).*", re.MULTILINE
)


class Skipped(Exception):
    pass


class Step:
    """Its commands share a log and a time limit."""

    def __init__(self, log: Path, seconds: float, device: str) -> None:
        self.log, self.deadline, self.device = log, time.monotonic() + seconds, device
        log.write_text("")

    def run(self, *command: str) -> bool:
        with self.log.open("a") as log:
            print("$", shlex.join(command), file=log, flush=True)
            with subprocess.Popen(command, cwd=BUNDLE, stdout=log, stderr=log, start_new_session=True) as process:
                try:
                    return process.wait(self.deadline - time.monotonic()) == 0
                finally:
                    if process.returncode is None:
                        os.killpg(process.pid, signal.SIGKILL)


def devices(step: Step) -> bool:
    return step.run("bin/tensorctl", "devices") and step.run(*SMALL_RUN, step.device)


def tests(step: Step) -> bool:
    chosen = f"*/{step.device}:Cuda*:GpuCommands*:*On{step.device.capitalize()}*"
    return step.run("bin/tensorctl_tests", f"--gtest_filter={chosen}")


def cases(step: Step) -> bool:
    suites = sorted(path.name for path in BUNDLE.glob("cases/*") if path.is_dir())
    if not suites:
        raise Skipped("the bundle was made without them")
    # One by one, since the checker reports only at its end.
    check = [sys.executable, "cases/check.py", "bin/tensorctl", "--verbose", f"--flags=--device {step.device}"]
    return all([step.run(*check, suite) for suite in suites])


def benchmark(step: Step) -> bool:
    rehearsal = ["--small", "--batches", "1", "2", "--seconds", "0.01"] if step.device == "emulated" else []
    return step.run(sys.executable, "benchmark.py", "bin/tensorctl", "--device", step.device, *rehearsal)


def sanitizer(tool: str, *flags: str) -> Callable[[Step], bool]:
    def check(step: Step) -> bool:
        if step.device != "cuda":
            raise Skipped("it needs a card")
        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if program is None:
            raise Skipped("compute-sanitizer is not installed")
        # A refusal that we survive is an API error to it.
        under = [program, "--tool", tool, "--error-exitcode", "99", "--report-api-errors", "no", *flags]
        ran = step.run(*under, *SMALL_RUN, "cuda")
        if complaint := CANNOT_ATTACH.search(step.log.read_text(errors="replace")):
            raise Skipped(f"the sanitizer cannot attach: {complaint[0].lstrip('= ')}")
        # Each of these tests has a run with an allocation for every tensor, where an arena would hide an overrun.
        return ran and step.run(*under, "bin/tensorctl_tests", "--gtest_filter=*GpuKernels*/cuda:*GpuPrograms*/cuda")

    return check


OUR_KERNELS = ("--kernel-name", "kns=tensorctl")
# With their limits in seconds, which add up to less than 10 minutes.
STEPS: dict[str, tuple[Callable[[Step], bool], float]] = {
    "devices": (devices, 30),
    "tests": (tests, 90),
    "cases": (cases, 100),
    "benchmark": (benchmark, 200),
    "memcheck": (sanitizer("memcheck", "--padding", "256"), 70),
    "racecheck": (sanitizer("racecheck", *OUR_KERNELS), 60),
    "synccheck": (sanitizer("synccheck", *OUR_KERNELS), 40),
}


def outcome_of(name: str, options: argparse.Namespace) -> str:
    check, seconds = STEPS[name]
    step = Step(options.logs / f"{name}.log", options.limit or seconds, options.device)
    try:
        return "passed" if check(step) else "FAILED"
    except Skipped as reason:
        return f"SKIPPED, since {reason}"
    except subprocess.TimeoutExpired:
        return "FAILED to end within its limit"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, help="a folder for the logs")
    parser.add_argument("--device", choices=["cuda", "emulated"], default="cuda", help="emulated is a rehearsal")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS), metavar="STEP", help=" ".join(STEPS))
    parser.add_argument("--limit", type=float, metavar="SECONDS", help="for each step, instead of its own")
    options = parser.parse_args()
    options.logs.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # So that the step's processes end too.
    # pip's nvidia-* packages keep cuDNN and cuBLASLt where the loader does not look.
    folders = [os.environ.get("LD_LIBRARY_PATH"), *(str(d) for p in sys.path for d in Path(p).glob("nvidia/*/lib"))]
    os.environ |= {"LD_LIBRARY_PATH": ":".join(filter(None, folders)), "PYTHONUNBUFFERED": "1"}

    failed = False
    with (options.logs / "summary.log").open("a", buffering=1) as summary, tempfile.TemporaryDirectory() as scratch:
        os.environ["TMPDIR"] = scratch
        # Without the first step, a missing card would only make the tests skip.
        for name in dict.fromkeys(["devices", *options.only]):
            start = time.monotonic()
            outcome = outcome_of(name, options)
            for file in summary, sys.stdout:
                print(f"{name}: {outcome} ({time.monotonic() - start:.0f} s)", file=file, flush=True)
            if outcome.startswith("FAILED"):
                failed = True
                print(*(options.logs / f"{name}.log").read_text(errors="replace").splitlines()[-15:], sep="\n")
                if name == "devices":
                    break
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
