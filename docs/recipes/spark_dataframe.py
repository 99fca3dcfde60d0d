"""Runs a model on a DataFrame's rows, and keeps its key columns. It needs spark_pipe.py beside it.

spark-submit spark_dataframe.py MODEL PARQUET OUTPUT --keep A,B --schema 'y float' [flags of `tensorctl run`]
"""

import argparse
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType
from spark_pipe import pipe

KEYS = "tensorctl_keys"
# By default Spark leaves nulls out, cuts times to milliseconds, and reads what does not fit as null.
JSON = {
    "ignoreNullFields": "false",
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
    "mode": "FAILFAST",
}


def column(name: str) -> Column:
    """Spark would take a dot in a bare name for a struct's field."""
    return F.col("`" + name.replace("`", "``") + "`")


def as_input(value: Column, kind: str) -> Column:
    """tensorctl takes bytes as {"b64": "..."}."""
    return F.when(value.isNotNull(), F.struct(value.alias("b64"))) if kind == "binary" else value


def predict(rows: DataFrame, model: str, keep: Sequence[str], schema: str, flags: Sequence[str] = ()) -> DataFrame:
    """Gives a row for each row: the columns `keep`, a struct `outputs` of this schema, and `error`."""
    inputs = [as_input(column(name), kind).alias(name) for name, kind in rows.dtypes]
    # The keys travel as one string that only Spark reads, so they come back as they were.
    keys = F.struct(*map(column, keep))
    key_type = rows.select(keys).schema[0].dataType
    lines = rows.select(F.to_json(F.struct(*inputs, F.to_json(keys, JSON).alias(KEYS)), JSON))
    answers = pipe(lines.rdd.map(lambda row: row[0]), model, [*flags, "--keep", KEYS])

    answer = F.from_json("value", f"{KEYS} string, outputs struct<{schema}>, error string", JSON)
    results = rows.sparkSession.createDataFrame(answers, StringType()).select("value", answer.alias("answer"))
    outputs, error = F.col("answer.outputs"), F.col("answer.error")
    # A misspelt name would otherwise be a column of nulls.
    for name in results.select("answer.outputs.*").columns:
        complaint = F.raise_error(F.concat(F.lit(f"there is no output {name} in "), "value"))
        error = F.when(outputs.isNotNull() & outputs[name].isNull(), complaint).otherwise(error)
    checked = F.when(error.isNull(), outputs)
    kept = F.from_json(f"answer.{KEYS}", key_type, JSON)
    results = results.select(kept.alias("kept"), checked.alias("outputs"), error.alias("error"))
    return results.select("kept.*", "outputs", "error")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ["model", "rows", "output"]:
        parser.add_argument(name)
    parser.add_argument("--keep", required=True, help="the key columns, with commas between")
    parser.add_argument("--schema", required=True, help="the model's outputs, such as 'scores array<float>'")
    args, flags = parser.parse_known_args()
    with SparkSession.builder.appName("tensorctl").getOrCreate() as spark:
        rows = spark.read.parquet(args.rows)
        predict(rows, args.model, args.keep.split(","), args.schema, flags).write.parquet(args.output)


if __name__ == "__main__":
    main()
