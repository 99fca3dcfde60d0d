"""A standalone Spark: a master, and two workers whose folders and environment are not the driver's."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import environment, processes, wait_for
from pyspark.sql import SparkSession

MASTER = "spark://127.0.0.1:7077"
SETTINGS = f"""
spark.master {MASTER}
spark.ui.enabled false
spark.ui.showConsoleProgress false
spark.default.parallelism 2
spark.scheduler.minRegisteredResourcesRatio 1
spark.cores.max 2
spark.sql.session.timeZone America/New_York
"""
# Quick to start, and nothing is left in /tmp by a JVM that is killed.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:-UsePerfData -Djava.io.tmpdir={folder}"
# Only the workers have this variable, which holds their number.
WORKER = "TEST_WORKER"


def session(master: str) -> SparkSession:
    return SparkSession.builder.master(master).config("spark.log.level", "OFF").getOrCreate()


class SparkCluster:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        # Each side sees its own files in this folder, as on two machines.
        self.unshared = self.folder / "not shared"
        self.workers_side = self.folder / "workers' side"
        self.unshared.mkdir()
        self.workers_side.mkdir()
        (self.folder / "spark-defaults.conf").write_text(SETTINGS)
        os.environ["SPARK_CONF_DIR"] = str(self.folder)
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        os.environ["JAVA_TOOL_OPTIONS"] = JAVA_OPTIONS.format(folder=self.folder)
        master = ["spark-class", "org.apache.spark.deploy.master.Master", "--host", "127.0.0.1"]
        self.master = self.start_daemon(master, {}, "I have been elected leader")
        self.workers = [self.start_worker(number) for number in range(2)]

    def start_daemon(self, command: list[str], variables: dict[str, str], ready: str) -> subprocess.Popen[bytes]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        log = folder / "daemon.log"
        with log.open("w") as file:
            daemon = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file, env=os.environ | variables)
        wait_for(ready, lambda: ready in log.read_text() or daemon.poll() is not None)
        if daemon.returncode is not None:
            raise RuntimeError(f"{command} ended:\n{log.read_text()}")
        return daemon

    def start_worker(self, number: int) -> subprocess.Popen[bytes]:
        command = ["unshare", "--mount", "sh", "-c", 'mount --bind "$1" "$2" && shift 2 && exec "$@"', "sh"]
        command += [str(self.workers_side), str(self.unshared)]
        command += ["spark-class", "org.apache.spark.deploy.worker.Worker", MASTER]
        command += ["--cores", "1", "--memory", "2g", "--work-dir", tempfile.mkdtemp(dir=self.folder)]
        return self.start_daemon(command, {WORKER: str(number)}, "Successfully registered with master")

    def kill_worker(self, number: int) -> None:
        """Kills the worker's JVM and its executor's. Their Python processes and tensorctl are left as orphans."""

        def is_its_jvm(process: Path) -> bool:
            is_java = (process / "exe").readlink().name == "java"
            return is_java and environment(int(process.name)).get(WORKER) == str(number)

        for pid in list(processes(is_its_jvm)):
            os.kill(pid, signal.SIGKILL)
        self.workers[number].wait()

    def revive_workers(self) -> None:
        for number, worker in enumerate(self.workers):
            if worker.poll() is not None:
                self.workers[number] = self.start_worker(number)

    def stop(self) -> None:
        for daemon in [*self.workers, self.master]:
            daemon.terminate()
            daemon.wait()
