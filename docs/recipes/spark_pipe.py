"""Pipes JSON Lines through a model: spark-submit spark_pipe.py MODEL ROWS OUTPUT [flags of `tensorctl run`].

Every executor needs tensorctl on its PATH, or where the driver's TENSORCTL says. Give each row an "id", since row
numbers start again in every partition.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

from pyspark import RDD, SparkContext, SparkFiles, TaskContext


def ship(spark: SparkContext, model: str) -> str:
    """Sends a file or a folder to the executors, and gives its name for SparkFiles.get."""
    path = Path(os.path.abspath(model))

    # tensorctl refuses a link that leads out of a model's folder, so a copy must not hide one.
    def if_inside(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if (path.parent / entry.name).resolve().is_relative_to(path.resolve()):
            return entry
        print(f"warning: {entry.name} leads out of the model's folder, and is not shipped", file=sys.stderr)
        return None

    # Executors may fetch the archive at any time. Spark removes this folder at the end.
    folder = Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory()))
    archive = folder / f"{folder.name}.tar"
    with tarfile.open(archive, "w", dereference=True) as tar:
        tar.add(path, path.name, filter=if_inside)
    spark.addArchive(str(archive))
    return f"{archive.name}/{path.name}"


def pipe(lines: RDD[str], model: str, flags: Sequence[str] = ()) -> RDD[str]:
    """Gives a line of JSON for each line that is not blank, with "outputs" or an "error"."""
    tensorctl = os.environ.get("TENSORCTL", "tensorctl")
    is_local = lines.context.master.partition("[")[0] == "local"
    # A model that the driver lacks may be on the executors already, as with spark-submit --files.
    shipped = ship(lines.context, model) if os.path.exists(model) and not is_local else None
    has_threads = any(flag.partition("=")[0] == "--threads" for flag in flags)

    # These two are nested so that Spark sends their code, and executors need not import this file.
    def feed(rows: Iterable[str], stdin: IO[bytes]) -> int:
        count = 0
        with suppress(BrokenPipeError), stdin:
            for row in rows:
                if line := row.encode().strip():
                    count += 1
                    stdin.write(line + b"\n")
        return count

    # RDD.pipe would start tensorctl with an empty environment.
    def run(rows: Iterable[str]) -> Iterator[str]:
        in_place = shipped is None or (os.path.isabs(model) and os.path.exists(model))
        command = [tensorctl, "run", model if in_place else SparkFiles.get(shipped), "--each", "-", *flags]
        command += [] if has_threads else ["--threads", str(TaskContext.get().cpus())]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        answered = 0
        with ThreadPoolExecutor(1) as feeder, child.stdout:
            sent = feeder.submit(feed, rows, child.stdin)  # In one thread, both pipes would fill up.
            try:
                for line in child.stdout:
                    if line.endswith(b"\n"):
                        answered += 1
                        yield line[:-1].decode()
                child.wait()
            finally:
                child.kill()  # Spark may stop reading early.
                status = child.wait()
        # Status 1 means that some rows have an "error". Raising makes Spark repeat the partition.
        if answered < sent.result() or status not in (0, 1):
            raise RuntimeError(f"{command} ended with status {status} after {answered} rows: see the executor's stderr")

    return lines.mapPartitions(run)


def main() -> None:
    model, rows, output, *flags = sys.argv[1:]
    with SparkContext(appName="tensorctl") as spark:
        pipe(spark.textFile(rows), model, flags).saveAsTextFile(output)


if __name__ == "__main__":
    main()
