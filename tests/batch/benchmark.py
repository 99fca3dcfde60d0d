"""Times `run --each` beside TensorFlow, start-up included, and checks that their results agree.

Needs TensorFlow and GNU time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

IMAGES = 2000
ARRAYS = 100_000


def prepare() -> None:
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    def freeze(model: tf.keras.Model, path: str) -> None:
        spec = tf.TensorSpec(model.input_shape, tf.float32, "x")
        frozen = convert_variables_to_constants_v2(tf.function(lambda x: model(x)).get_concrete_function(spec))
        Path(path).write_bytes(frozen.graph.as_graph_def().SerializeToString())

    tf.keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    mobilenet = tf.keras.applications.MobileNetV2(weights=None)
    for layer in mobilenet.layers:  # Untrained statistics would make every class equally likely.
        if isinstance(layer, tf.keras.layers.BatchNormalization):
            layer.momentum = 0.0
    mobilenet(random.uniform(-1, 1, (4, 224, 224, 3)).astype(np.float32), training=True)
    freeze(mobilenet, "mobilenet.pb")
    layers = [tf.keras.layers.Dense(units, activation="relu") for units in [64, 64, 10]]
    freeze(tf.keras.Sequential([tf.keras.Input([32]), *layers]), "mlp.pb")
    for folder in ["images", "arrays"]:
        Path(folder).mkdir()
    for i in range(IMAGES):  # The size of a typical ImageNet photo, and about as hard to compress.
        pixels = tf.image.resize(random.uniform(0, 255, (75, 100, 3)), [375, 500])
        Path(f"images/{i:04}.jpg").write_bytes(tf.io.encode_jpeg(tf.cast(pixels, tf.uint8), quality=90).numpy())
    for i in range(ARRAYS):
        np.save(f"arrays/{i:06}.npy", random.random(32, np.float32))
    row = json.dumps({"x": [i / 4 for i in range(32)]}) + "\n"
    for rows in [100_000, 1_000_000]:
        with open(f"{rows}.jsonl", "w") as file:
            file.writelines(row for _ in range(rows))


def tensorflow_images() -> None:
    import tensorflow as tf

    def load(path: tf.Tensor) -> tf.Tensor:
        return (tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), [224, 224]) - 127.5) / 127.5

    graph = tf.compat.v1.GraphDef.FromString(Path("mobilenet.pb").read_bytes())
    model = tf.function(lambda x: tf.import_graph_def(graph, {"x": x}, ["Identity:0"])[0])
    paths = tf.data.Dataset.from_tensor_slices(sorted(map(str, Path("images").iterdir())))
    batches = paths.map(load, tf.data.AUTOTUNE).batch(8).prefetch(tf.data.AUTOTUNE)
    np.save("images.npy", np.concatenate([np.max(model(batch), axis=1, keepdims=True) for batch in batches]))


def tensorflow_arrays() -> None:
    import tensorflow as tf

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path("mlp.pb").read_bytes()), name="")
        paths = sorted(Path("arrays").iterdir())
        np.save("arrays.npy", [session.run("Identity:0", {"x:0": np.load(path)[None]})[0] for path in paths])


def measure(*command: str | Path) -> tuple[float, float]:
    """Seconds, and megabytes at the peak."""
    started = time.perf_counter()
    with subprocess.Popen(["time", "--format=%M", *command], stderr=subprocess.PIPE, text=True) as process:
        messages = process.communicate()[1]
    if process.returncode != 0:
        sys.exit(messages)
    return time.perf_counter() - started, int(messages.split()[-1]) / 1024


def compare(name: str, result: str, ours: list[str | Path]) -> None:
    their_seconds, _ = measure(sys.executable, __file__, "--step", f"tensorflow_{name}")
    our_seconds, _ = measure(*ours, "--each", name, "--output", f"{name}.jsonl")
    results = [json.loads(line)["outputs"][result] for line in Path(f"{name}.jsonl").read_text().splitlines()]
    np.testing.assert_allclose(results, np.load(f"{name}.npy"), rtol=1e-2, atol=1e-5)
    ratio = their_seconds / our_seconds
    print(f"{len(results)} {name}: {our_seconds:.1f} s, TensorFlow {their_seconds:.1f} s, {ratio:.1f} times as fast")


def main() -> None:
    steps = {step.__name__: step for step in [prepare, tensorflow_images, tensorflow_arrays]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensorctl", nargs="?", default="build/tensorctl", type=os.path.abspath)
    parser.add_argument("--step", choices=steps, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        return steps[options.step]()
    run = [options.tensorctl, "run", "--fetch", "Identity"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure(sys.executable, __file__, "--step", "prepare")
        pixels = ["--resize", "224x224", "--mean", "127.5", "--scale", "1/127.5", "--top-k", "1"]
        compare("images", "scores", [*run, "mobilenet.pb", *pixels])
        compare("arrays", "Identity", [*run, "mlp.pb"])
        for rows in [100_000, 1_000_000]:
            seconds, megabytes = measure(*run, "mlp.pb", "--each", f"{rows}.jsonl", "--output", "rows.jsonl")
            print(f"{rows} rows of JSON Lines: {seconds:.1f} s, {megabytes:.1f} MB at the peak")


if __name__ == "__main__":
    main()
