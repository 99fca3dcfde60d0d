#!/usr/bin/env python3
"""Train the tutorial's example on the outlines that train.py draws, and write its files beside it. Needs Keras 3.

shapes.keras  `image` [?,16,16,1], of pixels from 0 to 255, in; `probabilities` out
samples/      new drawings, in a folder for each class
"""

import keras
from keras import layers
from train import HERE, LABELS, SIDE, batch, draw


def main() -> None:
    keras.utils.set_random_seed(0)
    image = keras.Input((SIDE, SIDE, 1), name="image")
    x = layers.Rescaling(1 / 255, name="scale")(image)
    x = layers.Conv2D(16, 3, padding="same", activation="relu", name="stem")(x)
    x = layers.MaxPooling2D(name="pool")(x)
    x = layers.Add(name="residual")([x, layers.Conv2D(16, 3, padding="same", activation="relu", name="conv")(x)])
    x = layers.Dense(len(LABELS), activation="softmax", name="probabilities")(layers.Flatten(name="flatten")(x))
    model = keras.Model(image, x, name="shapes")
    trained = keras.Model(image, x)  # So that the optimizer's state is not saved.
    trained.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    images, classes = batch(8000)
    trained.fit(255 * images, classes, batch_size=64, epochs=3, validation_split=0.1, verbose=2)
    model.save(HERE / "shapes.keras")
    for label in LABELS:
        (HERE / "samples" / label).mkdir(parents=True, exist_ok=True)
        for number in range(5):
            keras.utils.save_img(HERE / "samples" / label / f"{number}.png", 255 * draw(label))


if __name__ == "__main__":
    main()
