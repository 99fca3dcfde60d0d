"""Tests check.py in a bundle whose programs are shell scripts."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


class CheckTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copy(Path(__file__).with_name("check.py"), self.folder)
        (self.folder / "bin").mkdir()
        for name in "tensorctl", "tensorctl_tests", "compute-sanitizer":
            self.put(name, 'echo "$@"')

    def put(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def check(self, *words):
        path = f"{self.folder}/bin:{os.environ['PATH']}"
        command = [sys.executable, self.folder / "check.py", self.folder / "logs", *words]
        return subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True).returncode

    def log(self, name):
        return (self.folder / "logs" / f"{name}.log").read_text()

    def test_a_step_that_hangs_keeps_its_log_and_the_next_one_runs(self):
        self.put("tensorctl_tests", "echo so far; sleep 600")
        self.assertEqual(self.check("--only", "tests", "synccheck", "--limit", "2"), 1)
        self.assertIn("so far", self.log("tests"))
        self.assertRegex(self.log("summary"), "tests: FAILED to end.*\nsynccheck: passed")

    def test_each_sanitizer_runs_the_kernels_tests(self):
        tools = ["memcheck", "racecheck", "synccheck"]
        self.assertEqual(self.check("--only", *tools), 0)
        for tool in tools:
            self.assertRegex(self.log(tool), f"\n--tool {tool} .* bin/tensorctl_tests")

    def test_a_sanitizer_that_cannot_attach_is_skipped_in_plain_sight(self):
        self.put("compute-sanitizer", "echo '========= Error: Device not supported.'; exit 99")
        self.assertEqual(self.check("--only", "memcheck"), 0)
        self.assertIn("memcheck: SKIPPED, since the sanitizer cannot attach: Error: Device", self.log("summary"))

    def test_a_sanitizers_finding_is_a_failure(self):
        self.put("compute-sanitizer", "echo '========= Invalid __global__ write of size 4 bytes'; exit 99")
        self.assertEqual(self.check("--only", "memcheck"), 1)
        self.assertIn("memcheck: FAILED", self.log("summary"))

    def test_nothing_passes_without_a_card(self):
        self.put("tensorctl", "exit 4")
        self.assertEqual(self.check("--only", "tests"), 1)
        self.assertNotIn("passed", self.log("summary"))


if __name__ == "__main__":
    unittest.main()
