"""each.sbatch on a Slurm of one node."""

import json
import os
import re
import signal
import struct
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

from harness import SQUARE, ClusterTest, environment, manual_line, wait_for, write_saved_model, write_script

# No task is confined to its CPUs, and their number is unlike a real machine's, so only Slurm can tell it.
NODE_CPUS = 7
# A requeued job waits for cred_expire, which is two minutes by default.
SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=20
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost CPUs={cpus}
PartitionName=all Nodes=localhost Default=YES State=UP
"""
PHOTOS, SHARDS, COPIES = 3200, 16, 500_000
# Sums many copies of a picture of one pixel, which is slow enough for a task to be caught midway.
SUM_OF_COPIES = f"""
node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: DT_UINT8 }} }} }}
node {{ name: 'wide' op: 'Cast' input: 'x' attr {{ key: 'DstT' value {{ type: DT_INT64 }} }} }}
node {{ name: 'shape' op: 'Const' attr {{ key: 'dtype' value {{ type: DT_INT32 }} }} attr {{ key: 'value' value {{
  tensor {{ dtype: DT_INT32 tensor_shape {{ dim {{ size: 4 }} }} int_val: [1, {COPIES}, 1, 1] }} }} }} }}
node {{ name: 'axes' op: 'Const' attr {{ key: 'dtype' value {{ type: DT_INT32 }} }} attr {{ key: 'value' value {{
  tensor {{ dtype: DT_INT32 tensor_shape {{ dim {{ size: 2 }} }} int_val: [1, 2] }} }} }} }}
node {{ name: 'copies' op: 'Tile' input: ['wide', 'shape'] }}
node {{ name: 'y' op: 'Sum' input: ['copies', 'axes'] }}
"""
ROWS = 20
SMALL_JOB = "each.sbatch 'my model' --each rows.jsonl --output out.jsonl"


def setUpModule() -> None:
    folder = Path(tempfile.mkdtemp())
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder, cpus=NODE_CPUS))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    files = [f"--{name}-file={folder}/munge.{name}" for name in ["key", "pid", "log", "seed"]]
    subprocess.run(["munged", "--force", f"--socket={folder}/munge.socket", *files], check=True)
    for daemon in ["slurmctld", "slurmd"]:
        subprocess.run([daemon, "-L", folder / f"{daemon}.log"], check=True)
    wait_for("Slurm", lambda: b"idle" in subprocess.run(["sinfo"], capture_output=True).stdout)


def queue_is_empty() -> bool:
    time.sleep(0.05)  # Leaves the controller time for its work.
    return not subprocess.check_output(["squeue", "--noheader"])


def png(pixel: bytes) -> bytes:
    chunks = [b"IHDR" + struct.pack(">IIBB3x", 1, 1, 8, 2), b"IDAT" + zlib.compress(b"\0" + pixel), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def results(pattern: str) -> list[tuple[str, object]]:
    rows = (json.loads(line) for file in Path().glob(pattern) for line in file.read_text().splitlines())
    return [(row["id"], row.get("error") or row["outputs"]["y"]) for row in rows]


def task_of(pid: int) -> int:
    return int(environment(pid).get("SLURM_ARRAY_TASK_ID", -1))


def items_on_disk(task: int) -> int:
    record = Path(f".scores-{task:05}-of-{SHARDS:05}.jsonl.progress").read_text()
    found = re.search(r"items +(\d+)", record)
    return int(found[1]) if found else 0


class SlurmTest(ClusterTest):
    def sbatch(self, line: str, **variables: str) -> None:
        self.submit(line, **variables)
        wait_for("the queue to empty", queue_is_empty)


class SlurmManual(SlurmTest):
    def test_a_killed_and_a_requeued_task_go_on_where_they_were(self) -> None:
        write_saved_model(Path("model"), SUM_OF_COPIES)
        Path("photos").mkdir()
        pixels = {f"{i}.png": i.to_bytes(3, "big") for i in range(PHOTOS)}
        for name, pixel in pixels.items():
            Path("photos", name).write_bytes(png(pixel))
        line = manual_line("each.sbatch")

        def is_midway(process: Path) -> bool:
            return 0 < items_on_disk(task_of(int(process.name))) < PHOTOS // SHARDS // 2

        self.submit(line)
        pid = self.freeze_tensorctl(is_midway, queue_is_empty)
        killed = task_of(pid)
        os.kill(pid, signal.SIGKILL)
        pid = self.freeze_tensorctl(lambda p: task_of(int(p.name)) != killed and is_midway(p), queue_is_empty)
        requeued = task_of(pid)
        job = environment(pid)["SLURM_ARRAY_JOB_ID"]
        subprocess.run(["scontrol", "requeue", f"{job}_{requeued}"], check=True)
        wait_for("the queue to empty", queue_is_empty)

        self.assert_resumed_midway(f"slurm-{job}_{requeued}.out")
        self.assertIn("DUE TO JOB REQUEUE", Path(f"slurm-{job}_{requeued}.out").read_text())
        unfinished = [file.name for file in Path().glob("*.partial")]
        self.assertEqual(unfinished, [f"scores-{killed:05}-of-{SHARDS:05}.jsonl.partial"])

        self.sbatch(line)
        self.assert_resumed_midway(f"slurm-{Path('job.log').read_text().split()[-1]}_{killed}.out")
        expected = [(name, [level * COPIES for level in pixel]) for name, pixel in pixels.items()]
        self.assert_same_rows(results("scores-*"), expected)

    def assert_resumed_midway(self, log: str) -> None:
        (done,) = re.findall(r"resumed after (\d+)", Path(log).read_text())
        self.assertIn(int(done), range(1, PHOTOS // SHARDS))


class SlurmFlags(SlurmTest):
    def setUp(self) -> None:
        super().setUp()
        write_saved_model(Path("my model"), SQUARE)
        Path("rows.jsonl").write_text("".join(f'{{"x": {i}}}\n' for i in range(ROWS)))
        self.spy = write_script(Path("my tensorctl"), 'echo "$*" >>calls; exec tensorctl "$@"')

    def threads_of(self, line: str) -> list[int]:
        """Runs a job that must do every row once, and gives each task's --threads."""
        for file in [*Path().glob("*out*.jsonl*"), *Path().glob("calls")]:
            file.unlink()
        self.sbatch(line, TENSORCTL=str(self.spy))
        self.assertTrue(results("out*"), self.excerpt())
        self.assert_same_rows(results("out*"), [(str(i), i * i) for i in range(ROWS)])
        return [int(count) for count in re.findall(r"--threads[ =](\d+)", Path("calls").read_text())]

    def test_threads_are_the_allotted_cpus(self) -> None:
        for options, threads in [
            ("sbatch --array=0-1", [1, 1]),
            ("sbatch --array=0-1 --cpus-per-task=3", [3, 3]),
            ("sbatch --array=0-1 --exclusive", [NODE_CPUS, NODE_CPUS]),
            ("sbatch --array=0-1 --ntasks=2", [2, 2]),
            ("srun --ntasks=2 --cpus-per-task=3", [3, 3]),
            ("srun --ntasks=2", [1, 1]),
        ]:
            with self.subTest(options):
                self.assertEqual(self.threads_of(f"{options} {SMALL_JOB}"), threads)

    def test_a_lone_job_does_every_item(self) -> None:
        self.assertEqual(self.threads_of(f"sbatch --exclusive {SMALL_JOB}"), [NODE_CPUS])

    def test_the_users_flags_win(self) -> None:
        for flags, threads in [
            ("--threads 3", [3, 3]),
            ("--shard auto/2 --resume", [1, 1]),
            ("--threads=3 --shard=auto/2 --resume=true", [3, 3]),
        ]:
            with self.subTest(flags):
                self.assertEqual(self.threads_of(f"sbatch --array=0-1 {SMALL_JOB} {flags}"), threads)

    def test_resuming_can_be_turned_off(self) -> None:
        self.threads_of(f"sbatch --array=0 {SMALL_JOB}")
        Path("rows.jsonl").write_text('{"x": 5}\n')
        self.sbatch(f"sbatch --array=0 {SMALL_JOB} --resume=false")
        self.assertEqual(results("out*"), [("0", 25)], self.excerpt())

    def test_part_of_an_array_can_be_repeated(self) -> None:
        self.sbatch(f"sbatch --array=1,3 {SMALL_JOB} --shard auto/4")
        self.assert_same_rows(results("out*"), [(str(i), i * i) for i in range(1, ROWS, 2)])
