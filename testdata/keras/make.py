#!/usr/bin/env python3
"""Makes the Keras files in this folder, other than the cases that tests/keras/pack_cases.py packs. Needs Keras 3."""

import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import h5py
import keras
import numpy as np
from keras import layers

HERE = Path(__file__).parent
KERNEL = "layers/dense/vars/0"


def tagger() -> keras.Model:
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    embedded = layers.Embedding(8, 4, mask_zero=True, name="embedding")(tokens)
    encoded = layers.LSTM(3, name="encoder")(embedded)
    return keras.Model(tokens, layers.Dense(2, activation="softmax", name="tag")(encoded), name="tagger")


def line() -> keras.Model:
    """Gives x[0] + 2 x[1] + 3."""
    model = keras.Sequential([keras.Input((2,), name="x"), layers.Dense(1, name="y")], name="line")
    model.set_weights([np.array([[1.0], [2.0]]), np.array([3.0])])
    return model


def running_sum() -> keras.Model:
    layer = layers.SimpleRNN(1, activation=None, use_bias=False, stateful=True, name="total")
    model = keras.Sequential([keras.Input(batch_shape=(1, None, 1), name="x"), layer], name="running_sum")
    model.set_weights([np.ones((1, 1)), np.ones((1, 1))])
    return model


def store_kernel(name: str, store: Callable[[h5py.File, np.ndarray], object]) -> None:
    """A copy of the line's weights, with the kernel stored in another way."""
    with h5py.File(shutil.copy(HERE / "line.weights.h5", HERE / "stored" / f"{name}.h5"), "r+") as file:
        kernel = file[KERNEL][()]
        del file[KERNEL]
        store(file, kernel)


def store_with_byte(name: str, offset: int, value: int) -> None:
    content = bytearray((HERE / "line.weights.h5").read_bytes())
    content[offset] = value
    (HERE / "stored" / f"{name}.h5").write_bytes(content)


def store_many_links() -> None:
    """More than the limit on a file's objects, in an archive since the file is large."""
    with h5py.File(HERE / "stored" / "many.h5", "w") as file:
        target = file.create_group("target")
        for i in range(513):
            file.create_group(f"{i:03}").update({f"{k:03}": target for k in range(512)})
    command = ["tar", "-I", "zstd -19", "-cf", "many.tar.zst", "--remove-files", "many.h5"]
    subprocess.run(command, cwd=HERE / "stored", check=True)


def main() -> None:
    keras.utils.set_random_seed(0)
    model = tagger()
    model.save(HERE / "tagger.keras")
    model.save(HERE / "tagger.h5")
    running_sum().save(HERE / "running_sum.keras")
    model = line()
    (HERE / "line.json").write_text(model.to_json())
    model.save_weights(HERE / "line.weights.h5")

    (HERE / "stored").mkdir(exist_ok=True)
    store_kernel("gzip", lambda file, kernel: file.create_dataset(KERNEL, data=kernel, compression=9, shuffle=True))
    store_kernel("big_endian", lambda file, kernel: file.create_dataset(KERNEL, data=kernel.astype(">f8")))
    store_kernel("lzf", lambda file, kernel: file.create_dataset(KERNEL, data=kernel, compression="lzf"))
    store_kernel("link", lambda file, _: file.update({KERNEL: h5py.ExternalLink("line.weights.h5", KERNEL)}))
    store_kernel("external", lambda file, _: file.create_dataset(KERNEL, (2, 1), "f", external=[("line.json", 0, 8)]))
    store_kernel("huge", lambda file, _: file.create_dataset(KERNEL, (1 << 20, 1 << 20), "f", chunks=(8, 8)))
    store_with_byte("crashes", 1925, 62)  # As libhdf5 1.10.8 does. Both were found by trying.
    store_with_byte("loops", 2096, 128)
    store_many_links()


if __name__ == "__main__":
    main()
