"""Runs the recipes in docs/recipes on a real Slurm and a real Spark, and kills one worker of each on the way.

Needs root, Debian's slurm-wlm and munge, Java, and pyspark in this Python. Everything runs in network and process
namespaces of its own, so it can reach only loopback and leaves no daemon behind.
"""

import argparse
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

RECIPES = Path(__file__).resolve().parents[2] / "docs" / "recipes"
ROWS = 400_000
MODEL = """
node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT64 } } }
node { name: 'y' op: 'Square' input: 'x' }
"""
SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost CPUs=2
PartitionName=all Nodes=localhost Default=YES State=UP
"""
T = TypeVar("T")


def bring_up_loopback() -> None:
    """Slurm resolves names only on a machine that has an address besides 127.0.0.1, so it gets 127.0.0.2 too."""
    set_flags, set_address, up = 0x8914, 0x8916, 1
    second = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2"))
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
        fcntl.ioctl(handle, set_address, second)
    socket.sethostname("localhost")


def wait_for(what: str, probe: Callable[[], T]) -> T:
    deadline = time.monotonic() + 60
    while not (found := probe()):
        if time.monotonic() > deadline:
            logs = "".join(log.read_text()[-1500:] for log in Path.cwd().glob("*.log"))
            sys.exit(f"gave up waiting for {what}:\n{logs}")
        time.sleep(0.01)
    return found


def kill_a_busy_worker(tensorctl: Path) -> bool:
    """Only this test's processes are visible here. One is busy once it has written some results."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "exe").readlink() == tensorctl and int((process / "io").read_text().split()[3]) > 100_000:
                os.kill(int(process.name), signal.SIGKILL)
                return True
        except OSError:
            continue  # It has just ended.
    return False


def check_results(files: list[Path]) -> None:
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    found = sorted((int(row["id"]), row["outputs"]["y"]) for row in rows)
    if found != [(i, i * i) for i in range(ROWS)]:
        sys.exit(f"the {len(found)} results are not each of the {ROWS} rows once")


def test_slurm(tensorctl: Path) -> None:
    folder = Path.cwd()
    Path("slurm.conf").write_text(SLURM_CONF.format(folder=folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    Path("munge.key").write_bytes(os.urandom(128))
    Path("munge.key").chmod(0o600)
    files = [f"--{name}-file={folder}/munge.{name}" for name in ["key", "pid", "log", "seed"]]
    subprocess.run(["munged", "--force", f"--socket={folder}/munge.socket", *files], check=True)
    for daemon in ["slurmctld", "slurmd"]:
        subprocess.run([daemon, "-L", folder / f"{daemon}.log"], check=True)
    wait_for("Slurm", lambda: b"idle" in subprocess.run(["sinfo"], capture_output=True).stdout)
    submit = ["sbatch", "--wait", "--quiet", "--array=0-2", RECIPES / "each.sbatch", "model.pbtxt", "--fetch", "y"]
    submit += ["--each", "rows.jsonl", "--output", "slurm.jsonl"]
    with subprocess.Popen(submit) as first:
        wait_for("a Slurm task", lambda: kill_a_busy_worker(tensorctl))
    if first.returncode == 0 or len(list(folder.glob("slurm-*.jsonl.partial"))) != 1:
        sys.exit("the killed task should have failed, and left one partial file")
    subprocess.run(submit, check=True)
    check_results(list(folder.glob("slurm-*.jsonl")))


def test_spark(tensorctl: Path) -> None:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    submit = [Path(sys.executable).with_name("spark-submit"), "--master", "local-cluster[2,1,1024]"]
    paths = [Path(name).resolve() for name in ["model.pbtxt", "rows.jsonl", "spark"]]
    command = [*submit, RECIPES / "spark_pipe.py", *paths, "--fetch", "y"]
    with open("spark.log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as job:
        wait_for("a Spark task", lambda: job.poll() is not None or kill_a_busy_worker(tensorctl))
    log_text = Path("spark.log").read_text()
    if job.returncode != 0 or "Lost task" not in log_text:
        sys.exit(f"Spark should have lost a task and then finished:\n{log_text[-3000:]}")
    check_results(list(Path("spark").glob("part-*")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorctl", type=lambda path: Path(path).resolve())
    tensorctl = parser.parse_args().tensorctl
    if os.getpid() != 1:
        isolate = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvp("unshare", [*isolate, sys.executable, *sys.argv])
    bring_up_loopback()
    os.environ["TENSORCTL"] = str(tensorctl)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        Path("model.pbtxt").write_text(MODEL)
        Path("rows.jsonl").write_text("".join(f'{{"id": {i}, "x": {i}}}\n' for i in range(ROWS)))
        for test in [test_slurm, test_spark]:
            test(tensorctl)
            print(f"{test.__name__}: each of {ROWS} rows once, with one worker killed", flush=True)


if __name__ == "__main__":
    main()
