"""Times ten million rows of Parquet and of gzipped CSV through a small MLP, beside pandas with Keras's predict.

Start-up is included, and the results must agree. Needs TensorFlow, pandas, pyarrow and GNU time.
"""

import argparse
import os
import sys
import tempfile

import numpy as np
from benchmark import measure

FEATURES = 16
SIZES = [1_000_000, 10_000_000]


def prepare() -> None:
    import keras
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(64, "relu"), keras.layers.Dense(64, "relu"), keras.layers.Dense(1, "sigmoid")]
    keras.Sequential([keras.Input([FEATURES]), *layers]).save("mlp.keras")
    random = np.random.default_rng(0)
    for rows in SIZES:
        table = pa.table({f"f{i}": random.normal(size=rows).round(4).astype(np.float32) for i in range(FEATURES)})
        pyarrow.parquet.write_table(table, f"{rows}.parquet")
        pyarrow.csv.write_csv(table, f"{rows}.csv")
        measure("gzip", "--fast", f"{rows}.csv")


def predict(path: str) -> None:
    import keras
    import pandas as pd

    frame = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path, dtype=np.float32)
    # With its default of 32 rows a batch, it would take minutes.
    scores = keras.saving.load_model("mlp.keras").predict(frame.to_numpy(), batch_size=8192, verbose=0)
    np.save("theirs.npy", scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorctl", nargs="?", default="build/tensorctl", type=os.path.abspath)
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        return prepare() if options.step == "prepare" else predict(options.step)
    script = [sys.executable, "-B", os.path.abspath(__file__), "--step"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure(*script, "prepare")
        for extension in ["parquet", "csv.gz"]:
            for rows in SIZES:
                path = f"{rows}.{extension}"
                command = [options.tensorctl, "run", "mlp.keras", "--each", path, "--output", "ours.npy"]
                seconds, megabytes = sorted(measure(*command) for _ in range(3))[1]
                their_seconds, their_megabytes = sorted(measure(*script, path) for _ in range(3))[1]
                np.testing.assert_allclose(np.load("ours.npy"), np.load("theirs.npy"), rtol=1e-4, atol=1e-5)
                print(
                    f"{path}: {seconds:.1f} s and {megabytes:.0f} MB; pandas and Keras {their_seconds:.1f} s and",
                    f"{their_megabytes:.0f} MB; {their_seconds / seconds:.1f} times as fast",
                )


if __name__ == "__main__":
    main()
