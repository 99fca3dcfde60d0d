#!/usr/bin/env python3
"""Saves networks of keras.applications with random weights, and Keras's answers: .h5 by Keras 2, .keras by Keras 3.

    applications.py OUT [--seed N] [--match PATTERN]
    check.py build/tensorctl OUT

Needs tensorflow, keras and tf_keras, and about 2 GB in OUT.
"""

import argparse
import fnmatch
import shutil
from pathlib import Path

import numpy as np
from case_files import output_names, predict, write_case
from containers import CONTAINERS
from networks import ACTIVE, Model, tf

# These scale their own input, and take pixels from 0 to 255.
RAW_PIXELS = ("MobileNetV3Small", "EfficientNetB0", "EfficientNetV2B0", "ConvNeXtTiny")
APPLICATIONS = (
    *("ResNet50", "ResNet50V2", "VGG16", "InceptionV3", "Xception", "InceptionResNetV2", "MobileNetV2", "DenseNet121"),
    *("NASNetMobile", *RAW_PIXELS),
)


def pictures(name: str, count: int, side: int, random: np.random.Generator) -> np.ndarray:
    """Noise over coarse patches: pure noise would look the same everywhere to the deeper layers."""
    patches = tf.image.resize(random.uniform(0, 1, (count, 6, 6, 3)), (side, side)).numpy()
    pixels = 0.8 * patches + random.uniform(0, 0.2, patches.shape)
    return (255 * pixels if name in RAW_PIXELS else 2 * pixels - 1).astype("float32")


def draw_weights(model: Model, random: np.random.Generator) -> None:
    for layer in model._flatten_layers():
        if type(layer).__name__ == "Normalization" or isinstance(layer, ACTIVE.keras.Model):
            continue
        for weight in layer.trainable_weights:
            shape = tuple(weight.shape)
            if len(shape) > 1:
                inputs = np.prod(shape[:2] if "Depthwise" in type(layer).__name__ else shape[:-1])
                weight.assign(random.standard_normal(shape, "float32") * np.float32(np.sqrt(2 / inputs)))
            else:
                weight.assign(random.normal(0.7 if "gamma" in weight.name else 0, 0.1, shape).astype("float32"))


def calibrate(model: Model, samples: np.ndarray) -> None:
    """Sets the moving statistics to those of the samples."""
    norms = [layer for layer in model._flatten_layers() if type(layer).__name__ == "BatchNormalization"]
    momenta = [layer.momentum for layer in norms]
    for layer in norms:
        layer.momentum = 0.0
    model(tf.constant(samples), training=True)
    for layer, momentum in zip(norms, momenta, strict=True):
        layer.momentum = momentum


def make_case(name: str, folder: Path, random: np.random.Generator) -> None:
    module = ACTIVE.keras
    module.backend.clear_session()
    top = {"include_top": False, "input_shape": (224, 224, 3)} if name == "VGG16" else {"classifier_activation": None}
    model = getattr(module.applications, name)(weights=None, **top)
    side = model.inputs[0].shape[1] or 224
    draw_weights(model, random)
    calibrate(model, pictures(name, 4, side, random))

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    files = CONTAINERS["h5" if ACTIVE.version == 2 else "keras"]
    files.save(model, folder)
    loaded, source = files.load(folder), model.inputs[0]._keras_history[0].name
    feeds = {source: pictures(name, 1, side, random)}
    (answer,), (other,) = predict(loaded, feeds), predict(loaded, {source: pictures(name, 1, side, random)})
    write_case(folder, model, feeds, {output_names(model)[0]: answer}, 1e-4, files.fields)
    print(f"{folder.name}: spread {answer.std():.3g}; another picture moves it by {(answer - other).std():.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--match", default="", help="only cases whose name has this pattern")
    options = parser.parse_args()
    for index, name in enumerate(APPLICATIONS):
        for ACTIVE.version in (2, 3):
            folder = options.out / f"k{ACTIVE.version}-{name}"
            if fnmatch.fnmatch(folder.name, f"*{options.match}*"):
                make_case(name, folder, np.random.default_rng([options.seed, index, ACTIVE.version]))


if __name__ == "__main__":
    main()
