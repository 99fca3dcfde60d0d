#!/usr/bin/env python3
"""Write networks that no kernel was tuned on, as make_models.py writes its own. Once one has been, draw others.

usage: make_held_out.py OUT_DIR [NAME...]
"""

import numpy as np
from make_models import Example, classifier, images, keras, layers, main, rng


def floats(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def heartbeat_classifier() -> Example:
    x = start = keras.Input((2048, 12))
    for width in (48, 96, 128, 192):
        y = layers.Conv1D(width, 15, padding="same", activation="relu")(x)
        y = layers.Conv1D(width, 15, 4, padding="same")(y)
        x = layers.ReLU()(y + layers.Conv1D(width, 1)(layers.MaxPool1D(4)(x)))
    return keras.Model(start, layers.Dense(6, "sigmoid")(layers.Flatten()(x))), floats(2, 2048, 12)


def depth_estimator() -> Example:
    x = start = keras.Input((192, 192, 3))
    for width in (24, 48, 96, 160):
        x = layers.LeakyReLU(0.2)(layers.Conv2D(width, 4, 2, "same")(x))
    for width in (96, 48, 24, 12):
        x = layers.Conv2D(width, 5, padding="same", activation="elu")(layers.UpSampling2D(interpolation="bilinear")(x))
    return keras.Model(start, layers.Conv2D(1, 3, padding="same", activation="softplus")(x)), images(1, 192)


def forecaster() -> Example:
    start = keras.Input((48, 20))
    x = layers.GRU(320, return_sequences=True)(start)
    x = layers.LSTM(200, return_sequences=True)(x)
    return keras.Model(start, layers.Dense(12)(layers.Attention()([x[:, -1:], x]))), floats(6, 48, 20)


def cross_network() -> Example:
    start = keras.Input((30,), dtype="int32")
    x = first = layers.Flatten()(layers.Embedding(50_000, 12)(start))
    for _ in range(3):
        x = first * layers.Dense(360)(layers.Dense(64, use_bias=False)(x)) + x
    deep = layers.Dense(200, "relu")(layers.Dense(400, "relu")(first))
    score = layers.Dense(1, "sigmoid")(layers.Concatenate()([x, deep]))
    return keras.Model(start, score), rng.integers(0, 50_000, (500, 30), np.int32)


def translator() -> Example:
    start = keras.Input((40,), dtype="int32")
    x = layers.Embedding(6000, 320)(start)
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(5, 64)(x, x, use_causal_mask=True))
        x = layers.LayerNormalization()(x + layers.Dense(320)(layers.Dense(1280, "relu")(x)))
    return keras.Model(start, layers.Dense(6000)(x[:, -1])), rng.integers(0, 6000, (3, 40), np.int32)


MODELS = {
    "inception-resnet-v2": classifier("InceptionResNetV2", 299),
    "resnet101-v2": classifier("ResNet101V2"),
    "mobilenet-v1": classifier("MobileNet"),
    "efficientnet-v2-b2": classifier("EfficientNetV2B2", 260),
    "heartbeat-classifier": heartbeat_classifier,
    "depth-estimator": depth_estimator,
    "forecaster": forecaster,
    "cross-network": cross_network,
    "translator": translator,
}

if __name__ == "__main__":
    main(MODELS)
