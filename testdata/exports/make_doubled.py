#!/usr/bin/env python3
"""Exports one model to the folder given. Run with Keras 3.8, which saves each weight twice, in no fixed order."""

import sys

import keras


def block(name: str) -> keras.Model:
    x = keras.Input((2,), name="x")
    return keras.Model(x, keras.layers.Dense(2, name="dense")(x), name=name)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    x = keras.Input((2,), name="x")
    y = block("third")(block("second")(block("first")(x)))
    keras.Model(x, y, name="doubled").export(sys.argv[1], verbose=False)
