"""The Spark recipes as functions in a job of one's own, on awkward models, rows and partitions."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

from harness import (
    MANUAL,
    RECIPES,
    ROOT,
    SQUARE,
    TIMEOUT,
    ClusterTest,
    is_tensorctl,
    proc_number,
    processes,
    wait_for,
    write_saved_model,
    write_script,
)
from spark_cluster import MASTER, SparkCluster, session

# Only the driver can import the recipes.
sys.path.append(str(RECIPES))
from spark_dataframe import predict  # noqa: E402
from spark_pipe import pipe  # noqa: E402

LENGTH = """
node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_STRING } } }
node { name: 'y' op: 'StringLength' input: 'x' }
"""
KEYS = {
    "id": "9223372036854775807",
    "odd": "-9007199254740993",
    "small": "tinyint(7)",
    "zeros": "'007'",
    "empty": "''",
    "text": r"""'a "b"\n\r\\ é 🙂 \u2028'""",
    "a.b `c`": "'null'",
    "exact": "cast('12345678901234567890.1234567891' AS decimal(38, 10))",
    "single": "float(0.1)",
    "infinite": "double('-inf')",
    "minus_zero": "double('-0.0')",
    "span": "INTERVAL '1 02:03:04.000005' DAY TO SECOND",
    "flag": "true",
    "day": "date'2024-02-29'",
    "ancient": "date'0001-01-01'",
    "repeated_hour": "timestamp'2023-11-05 06:30:00.123456Z'",
    "local_time": "timestamp_ntz'2023-03-12 02:30:00.000001'",
    "bytes": "x'00ff10'",
    "nested": "named_struct('a', array(1, NULL), 'b', map('k', date'1999-12-31'))",
}


def is_python_worker(process: Path) -> bool:
    return b"pyspark.daemon" in (process / "cmdline").read_bytes()


class SparkLibrary(ClusterTest):
    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster = SparkCluster()
        cls.addClassCleanup(cls.cluster.stop)
        cls.spark = cls.enterClassContext(session(MASTER))

    def setUp(self) -> None:
        super().setUp()
        write_saved_model(Path("model"), SQUARE)
        # A deadlock then fails its test.
        self.thread = self.enterContext(ThreadPoolExecutor(1))
        self.addCleanup(self.spark.sparkContext.cancelAllJobs)

    def collect(self, rows: Any) -> list[Any]:
        return self.thread.submit(rows.collect).result(TIMEOUT)

    def answers(self, lines: list[str], model: str | Path, *flags: str, partitions: int = 1) -> list[dict[str, Any]]:
        rows = self.spark.sparkContext.parallelize(lines, partitions)
        return [json.loads(line) for line in self.collect(pipe(rows, str(model), flags))]

    def assert_squares(self, model: str | Path, *flags: str) -> None:
        self.assertEqual(self.answers(['{"x": 3}'], model, *flags), [{"id": "0", "outputs": {"y": 9}}])

    def assert_as_on_the_driver(self, model: str | Path, line: str) -> None:
        expected = json.loads(subprocess.check_output(["tensorctl", "run", model, "--each", "-"], input=line.encode()))
        self.assertEqual(self.answers([line], model), [expected])

    def test_a_file_is_shipped(self) -> None:
        Path("my model #1.pbtxt").write_text(SQUARE)
        self.assert_squares("my model #1.pbtxt", "--fetch", "y")

    def test_a_folder_is_shipped(self) -> None:
        folder = shutil.copytree(ROOT / "testdata/exports/doubled", self.cluster.unshared / "version 1")
        (folder / "variables").rename(folder / "weights")
        (folder / "variables").symlink_to("weights")
        (self.cluster.unshared / "my model").symlink_to(folder)
        self.assert_as_on_the_driver(self.cluster.unshared / "my model", '{"x": [1, 2]}')

    def test_a_link_out_of_the_folder_is_refused_as_on_the_driver(self) -> None:
        folder = shutil.copytree(ROOT / "testdata/exports/doubled", Path("linked"))
        (folder / "variables").rename("weights")
        (folder / "variables").symlink_to("../weights")
        with self.assertRaisesRegex(Exception, "status 3 after 0 rows"):
            self.answers(['{"x": [1, 2]}'], folder)

    def test_a_model_that_only_the_executors_have(self) -> None:
        write_saved_model(self.cluster.workers_side / "theirs", SQUARE)
        self.assert_squares(self.cluster.unshared / "theirs")

    def test_a_shared_model_finds_the_files_beside_it(self) -> None:
        self.assert_as_on_the_driver(ROOT / "testdata/formats/v2/model.ckpt.meta", '{"x": [1, 2, 3, 4]}')

    def test_a_missing_model_is_named(self) -> None:
        with self.assertRaisesRegex(Exception, "no_model.* status 3"):
            self.answers(['{"x": 1}'], "no_model")

    def test_bad_lines_blank_lines_and_empty_partitions(self) -> None:
        bad, good = self.answers(["{oops", "", " ", '{"x": 2}'], "model", partitions=6)
        self.assertIn("not valid JSON", bad["error"])
        self.assertEqual(good["outputs"], {"y": 4})
        self.assertEqual(self.collect(predict(self.spark.range(0, numPartitions=2), "model", ["id"], "y long")), [])

    def test_rows_never_vanish_behind_status_1(self) -> None:
        with self.assertRaisesRegex(Exception, "status 1 after 1 rows"):
            self.answers(['{"x": 1}', "{oops", '{"x": 2}'], "model", "--fail-fast")

    def test_a_crash_after_the_last_row_repeats_the_partition(self) -> None:
        calls = Path("calls").resolve()
        crash_once = f'tensorctl "$@"; [[ -e {calls} ]] || trap "kill -KILL $$" EXIT; echo called >>{calls}'
        with mock.patch.dict(os.environ, TENSORCTL=str(write_script(Path("crash"), crash_once))):
            self.assert_squares("model")
        self.assertEqual(calls.read_text().split(), ["called", "called"])

    def test_a_bad_flag_fails_a_large_partition(self) -> None:
        with self.assertRaisesRegex(Exception, "status 2 after 0 rows"):
            self.answers(['{"x": 1}'] * 100_000, "model", "--no-such-flag")

    def test_a_failure_upstream_is_not_the_partitions_end(self) -> None:
        lines = self.spark.sparkContext.parallelize([1, 0], 1).map(lambda i: str(1 // i))
        with self.assertRaisesRegex(Exception, "ZeroDivisionError"):
            self.collect(pipe(lines, "model"))

    def test_reading_only_the_first_rows_leaves_no_process(self) -> None:
        rows = self.spark.range(10**10, numPartitions=1).selectExpr("id", "id AS x")
        first = self.collect(predict(rows, "model", ["id"], "y long").select("outputs.y").limit(3))
        self.assertEqual([row.y for row in first], [0, 1, 4])
        lines = pipe(self.spark.sparkContext.range(10**10, numSlices=1).map(str), "model")
        self.assertEqual(json.loads(self.thread.submit(lines.take, 3).result(TIMEOUT)[2])["outputs"], {"y": 4})
        wait_for("tensorctl to end", lambda: not list(processes(is_tensorctl)))

    def test_a_large_partition_is_streamed(self) -> None:
        count, width = 100_000, 4000
        rows = self.spark.range(count, numPartitions=1).selectExpr("id AS x", f"lpad(id, {width}, '0') AS key")
        right = predict(rows, "model", ["key"], "y long").where("outputs.y = bigint(key) * bigint(key)")
        job = self.thread.submit(right.count)
        peaks: dict[int, int] = {}

        def watch(process: Path) -> bool:
            if is_tensorctl(process) or is_python_worker(process):
                pid = int(process.name)
                peaks[pid] = max(peaks.get(pid, 0), proc_number(process, "status", "VmHWM") * 1024)
            return is_tensorctl(process)

        seen: set[int] = set()
        wait_for("the large partition", lambda: seen.update(processes(watch)) or job.done())
        self.assertEqual(job.result(), count)
        self.assertTrue(seen)
        self.assertLess(max(peaks.values()), count * width // 2)

    def test_keys_keep_their_types_and_values(self) -> None:
        # The rows are good and bad ones, each with the keys and with nulls for them.
        keys = [f"if(id < 2, {value}, NULL) AS `{name.replace('`', '``')}`" for name, value in KEYS.items()]
        rows = self.spark.range(4).selectExpr(*keys, "if(id % 2 = 0, 3, NULL) AS x")
        scores = predict(rows, "model", list(KEYS), "y long")
        self.assertEqual(scores.dtypes[:-2], rows.dtypes[:-1])
        found = scores.selectExpr("*", "error IS NOT NULL AS failed", "outputs.y").drop("outputs", "error")
        expected = rows.selectExpr("*", "x IS NULL AS failed", "bigint(x * x) AS y").drop("x")
        # As text in UTC, since Python's own types hold less than Spark's.
        self.spark.conf.set("spark.sql.session.timeZone", "UTC")
        self.addCleanup(self.spark.conf.unset, "spark.sql.session.timeZone")
        as_text = "string(struct(*))"
        self.assertEqual(self.collect(found.selectExpr(as_text)), self.collect(expected.selectExpr(as_text)))

    def test_bytes_and_non_finite_numbers_reach_the_model(self) -> None:
        write_saved_model(Path("length"), LENGTH)
        rows = self.spark.sql("SELECT 1 AS id, x'00ff10' AS x UNION ALL SELECT 2, NULL")
        good, bad = sorted(self.collect(predict(rows, "length", ["id"], "y int")))
        self.assertEqual((good.outputs.y, bad.outputs), (3, None))
        self.assertIn("null", bad.error)
        write_saved_model(Path("floats"), SQUARE.replace("DT_INT64", "DT_FLOAT"))
        rows = self.spark.sql("SELECT 1 AS id, array(float(1.5), float('nan'), float('-inf')) AS x")
        (row,) = self.collect(predict(rows, "floats", ["id"], "y array<float>"))
        self.assertEqual(str(row.outputs.y), "[2.25, nan, inf]")

    def test_a_schema_that_does_not_fit_fails_the_job(self) -> None:
        rows = self.spark.sql("SELECT 1 AS id, 3 AS x")
        for schema, complaint in [("z long", "there is no output z"), ("y array<long>", "MALFORMED_RECORD")]:
            with self.subTest(schema), self.assertRaisesRegex(Exception, complaint):
                self.collect(predict(rows, "model", ["id"], schema).select("outputs.*"))

    def test_the_manuals_snippet(self) -> None:
        (snippet,) = re.findall(r"```python\n(from spark_dataframe .*?)```", MANUAL, re.DOTALL)
        names = {"rows": self.spark.sql("SELECT '007' AS customer, NULL AS day, 3 AS x")}
        exec(snippet, names)
        self.assertEqual(self.collect(names["scores"]), [("007", None, (9,), None)])
