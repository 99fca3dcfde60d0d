"""Pipes JSON Lines through a model: spark-submit spark_pipe.py MODEL ROWS OUTPUT [flags of `tensorctl run`].

Every executor needs tensorctl and the model at the same paths. Give each row an "id", since row numbers start
again in every partition.
"""

import os
import shlex
import sys

from pyspark import SparkContext


def main() -> None:
    model, rows, output, *flags = sys.argv[1:]
    run = shlex.join([os.environ.get("TENSORCTL", "tensorctl"), "run", model, "--each", "-", "--threads", "1", *flags])
    # Status 1 means that some rows have an "error" for an answer. Any other failure makes Spark repeat the partition.
    command = shlex.join(["sh", "-c", f"{run}; test $? -le 1"])
    with SparkContext(appName="tensorctl") as spark:
        spark.textFile(rows).pipe(command, checkCode=True).saveAsTextFile(output)


if __name__ == "__main__":
    main()
