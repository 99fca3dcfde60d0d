"""The Spark recipes as spark-submit runs them."""

import json
import os
import shutil
import signal
import subprocess
from datetime import date, timedelta
from pathlib import Path

from harness import (
    ROOT,
    SQUARE,
    ClusterTest,
    environment,
    is_tensorctl,
    manual_line,
    proc_number,
    processes,
    wait_for,
    write_saved_model,
    write_script,
)
from spark_cluster import WORKER, SparkCluster, session

ROWS, BAD_EVERY = 200_000, 1000
NULL_ERROR = "x: found null where a number is needed"


def answers(folder: str) -> list[tuple[str, object, str | None]]:
    rows = (json.loads(line) for file in Path(folder).glob("part-*") for line in file.read_text().splitlines())
    return [(row["id"], row.get("outputs"), row.get("error")) for row in rows]


def has_answered(process: Path) -> bool:
    """Its partition's answers take megabytes."""
    return 100_000 < proc_number(process, "io", "wchar") < 2_000_000


class SparkSubmit(ClusterTest):
    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster = SparkCluster()
        cls.addClassCleanup(cls.cluster.stop)

    def setUp(self) -> None:
        super().setUp()
        self.cluster.revive_workers()

    def catch_tensorctl(self, job: subprocess.Popen[bytes]) -> int:
        pid = self.freeze_tensorctl(has_answered, lambda: job.poll() is not None)
        self.assertIn(WORKER, environment(pid), "the executor's environment is lost")
        self.assertNotIn("TENSORCTL", environment(pid))
        self.assertNotEqual(Path(f"/proc/{pid}/cwd").readlink(), Path.cwd())
        return pid

    def submit_and_kill(self, recipe: str) -> None:
        """Runs the manual's line, and kills a tensorctl and then a worker while each is at work."""
        write_saved_model(Path("model"), SQUARE)
        job = self.start(manual_line(recipe))
        os.kill(self.catch_tensorctl(job), signal.SIGKILL)
        wait_for("Spark to notice", lambda: "Lost task" in self.logs() or job.poll() is not None)
        orphan = self.catch_tensorctl(job)
        self.cluster.kill_worker(int(environment(orphan)[WORKER]))
        os.kill(orphan, signal.SIGCONT)
        self.finish(job)
        self.assert_logged("ended with status -9")
        self.assert_logged("Lost executor")
        wait_for("the orphan to end", lambda: not list(processes(is_tensorctl)))

    def test_the_manuals_pipe_survives_kills(self) -> None:
        rows = ({"id": i, "x": i if i % BAD_EVERY else None} for i in range(ROWS))
        Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.submit_and_kill("spark_pipe.py")
        expected = [(str(i), {"y": i * i}, None) if i % BAD_EVERY else (str(i), None, NULL_ERROR) for i in range(ROWS)]
        self.assert_same_rows(answers("results"), expected)

    def test_the_manuals_dataframe_survives_kills(self) -> None:
        columns = ["lpad(id, 9, '0') AS customer", "date'2000-01-01' + int(id % 9000) AS day"]
        with session("local[1]") as spark:
            rows = spark.range(ROWS, numPartitions=2).selectExpr(*columns, f"if(id % {BAD_EVERY} = 0, NULL, id) AS x")
            rows.write.parquet(os.path.abspath("rows.parquet"))
        self.submit_and_kill("spark_dataframe.py")
        with session("local[1]") as spark:
            scores = spark.read.parquet(os.path.abspath("scores"))
            types = [("customer", "string"), ("day", "date"), ("outputs", "struct<y:bigint>"), ("error", "string")]
            self.assertEqual(scores.dtypes, types)
            found = [tuple(row) for row in scores.select("customer", "day", "outputs.y", "error").collect()]
        keys = [(f"{i:09}", date(2000, 1, 1) + timedelta(i % 9000)) for i in range(ROWS)]
        expected = [(*key, i * i, None) if i % BAD_EVERY else (*key, None, NULL_ERROR) for i, key in enumerate(keys)]
        self.assert_same_rows(found, expected)

    def test_a_named_binary_an_absolute_model_and_the_users_flags(self) -> None:
        Path("my model.pbtxt").write_text(SQUARE.replace("DT_INT64", "DT_FLOAT"))
        Path("labels.txt").write_text("cat\ndog\n")
        Path("rows.jsonl").write_text('{"id": "a", "x": [1, 3]}\n{"id": "b", "x": [-2, 1]}\n')
        spy = write_script(Path("my tensorctl"), f'touch "{Path.cwd()}/called"; exec tensorctl "$@"')
        flags = "--fetch y --top-k 1 --labels labels.txt --threads=2"
        line = f'spark-submit --files labels.txt spark_pipe.py "$PWD/my model.pbtxt" "$PWD/rows.jsonl" results {flags}'
        self.submit(line, TENSORCTL=str(spy))
        self.assertTrue(Path("called").exists())
        expected = [("a", {"labels": ["dog"], "scores": [9]}, None), ("b", {"labels": ["cat"], "scores": [4]}, None)]
        self.assertEqual(sorted(answers("results")), expected)

    def test_a_model_that_the_user_ships(self) -> None:
        Path("models").mkdir()
        Path("models/square.pbtxt").write_text(SQUARE)
        Path("rows.jsonl").write_text('{"x": 3}\n')
        self.submit("spark-submit --files models/square.pbtxt spark_pipe.py square.pbtxt rows.jsonl results --fetch y")
        self.assertEqual(answers("results"), [("0", {"y": 9}, None)])

    def test_in_local_mode_a_relative_model_finds_the_files_beside_it(self) -> None:
        shutil.copytree(ROOT / "testdata/formats/v2", ".", dirs_exist_ok=True)
        Path("rows.jsonl").write_text('{"x": [1, 2, 3, 4]}\n')
        self.submit("spark-submit --master 'local[1]' spark_pipe.py model.ckpt.meta rows.jsonl results")
        alone = json.loads(subprocess.check_output(["tensorctl", "run", "model.ckpt.meta", "--each", "rows.jsonl"]))
        self.assertEqual(answers("results"), [("0", alone["outputs"], None)])
