#!/usr/bin/env python3
"""Train the README's example on outlines that this script draws, and write its files beside it. Needs TensorFlow.

model.pb       a frozen graph: `image` [?,16,16,1] in; `label` and `probabilities` out
triangle.json  an image that it was not trained on
expected.json  TensorFlow's answer for that image
drawings/      a new PNG of each shape
labels.txt     the classes' names
"""

import json
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

HERE = Path(__file__).parent
SIDE = 16
LABELS = ["circle", "cross", "square", "triangle"]
rng = np.random.default_rng(0)


def draw(label: str) -> np.ndarray:
    """An outline of zeros and ones, of random size, place and tilt."""
    y, x = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2 + rng.uniform(-1.5, 1.5, (2, 1, 1))
    radius, tilt = rng.uniform(4.5, 6.5), rng.uniform(-0.25, 0.25)

    def along(turns: float) -> np.ndarray:
        return y * np.cos(tilt + 2 * np.pi * turns) + x * np.sin(tilt + 2 * np.pi * turns)

    distance = {
        "circle": np.hypot(x, y) - radius,
        "cross": np.minimum(abs(along(0)), abs(along(0.25))) + np.maximum(np.hypot(x, y) - radius, 0),
        "square": np.max([along(i / 4) for i in range(4)], axis=0) - 0.85 * radius,
        "triangle": np.max([along(i / 3) for i in range(3)], axis=0) - 0.55 * radius,
    }[label]
    return (abs(distance) < 0.6).astype(np.float32)[..., None]


def batch(size: int) -> tuple[np.ndarray, np.ndarray]:
    classes = rng.integers(len(LABELS), size=size)
    images = np.stack([draw(LABELS[i]) for i in classes])
    return np.abs(images - (rng.random(images.shape) < 0.02)), classes


def weights(*shape: int) -> tf.Tensor:
    return tf.Variable(rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape).astype(np.float32), name="weights")


def main() -> None:
    tf.disable_v2_behavior()
    x = image = tf.placeholder(tf.float32, [None, SIDE, SIDE, 1], name="image")
    for number, channels in enumerate((8, 16), 1):
        with tf.name_scope(f"conv{number}"):
            x = tf.nn.conv2d(x, weights(3, 3, int(x.shape[-1]), channels), padding="SAME")
            x = tf.nn.relu(tf.nn.bias_add(x, tf.Variable(tf.zeros(channels), name="bias")))
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
    with tf.name_scope("dense"):
        logits = tf.matmul(tf.reshape(x, [-1, 256]), weights(256, len(LABELS)))
    outputs = [
        tf.gather(LABELS, tf.argmax(logits, 1), name="label"),
        tf.identity(tf.nn.softmax(logits), "probabilities"),
    ]
    truth = tf.placeholder(tf.int64, [None])
    step = tf.train.AdamOptimizer(3e-3).minimize(tf.losses.sparse_softmax_cross_entropy(truth, logits))

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(400):
            session.run(step, dict(zip((image, truth), batch(64), strict=True)))
        images, classes = batch(2000)
        print("accuracy on new drawings:", np.mean(session.run(logits, {image: images}).argmax(1) == classes))
        sample = draw("triangle")[None]
        label, probabilities = session.run(outputs, {image: sample})
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, [t.op.name for t in outputs])

    (HERE / "model.pb").write_bytes(frozen.SerializeToString(deterministic=True))
    rows = ",\n".join(json.dumps(row, separators=(",", ":")) for row in sample[0].astype(int).tolist())
    (HERE / "triangle.json").write_text(f"[[\n{rows}\n]]\n")
    answer = {"label": [label[0].decode()], "probabilities": probabilities.tolist()}
    (HERE / "expected.json").write_text(json.dumps(answer) + "\n")
    (HERE / "labels.txt").write_text("".join(f"{name}\n" for name in LABELS))
    (HERE / "drawings").mkdir(exist_ok=True)
    with tf.Session() as session:
        for letter, name in zip("abcd", LABELS, strict=True):
            png = session.run(tf.image.encode_png((255 * draw(name)).astype(np.uint8)))
            (HERE / "drawings" / f"{letter}.png").write_bytes(png)


if __name__ == "__main__":
    main()
