#!/usr/bin/env python3
"""Saves small networks with Keras 2 and Keras 3, with the answers that Keras gives once it has loaded them back.

    make_cases.py OUT [--seed N] [--match PATTERN]
    check.py build/tensorctl OUT

Needs tensorflow, keras, tf_keras, scipy and, without its dependencies, tensorflowjs.
The seed picks weights, inputs, containers, and Sequential or Functional.
What Keras cannot build, save, load or run is listed and left out.
"""

import argparse
import collections
import fnmatch
import gc
import importlib
import logging
import shutil
import warnings
import zlib
from pathlib import Path

import numpy as np
from case_files import Arrays, model_input, output_names, predict, write_case
from containers import CONTAINERS, SHARES
from networks import ACTIVE, BATCH, Model, Network, NotInThisVersion, keras, make, tf

FAMILIES = sorted(path.stem for path in Path(__file__).with_name("families").glob("*.py"))
# The weights of these come from `adapt` or from their options.
DERIVED_WEIGHTS = ("Normalization", "Discretization", "StringLookup", "IntegerLookup", "STFTSpectrogram")


def build(network: Network, random: np.random.Generator) -> tuple[Model, Arrays]:
    module = ACTIVE.keras
    module.backend.clear_session(**({"free_memory": False} if ACTIVE.version == 3 else {}))
    module.mixed_precision.set_global_policy(network.policy)
    inputs, feeds = [], {}
    for name, feed in zip("xyzuvw", network.feeds, strict=False):
        batch = BATCH if network.fixed_batch else None
        inputs.append(module.Input(feed.declared, batch_size=batch, dtype=feed.dtype, name=name))
        feeds[name] = feed.draw(random, (BATCH, *feed.shape)).astype("S" if feed.dtype == "string" else feed.dtype)
    if network.body:
        result = network.body(*inputs)
    elif random.random() < 0.5:
        result = module.Sequential([*inputs, *make(network.layers)])
    else:
        result = inputs[0]
        for layer in make(network.layers):
            result = layer(result)
    if not isinstance(result, module.Model):
        result = module.Model(inputs if len(inputs) > 1 else inputs[0], result)
    module.mixed_precision.set_global_policy("float32")
    return result, feeds


def draw_weights(model: Model, random: np.random.Generator) -> None:
    derived = [layer for layer in model._flatten_layers() if type(layer).__name__ in DERIVED_WEIGHTS]
    kept = {id(weight) for layer in derived for weight in layer.weights}
    for weight in model.weights:
        if id(weight) in kept or "float" not in str(weight.dtype):
            continue
        shape, name = tuple(weight.shape), weight.name.split("/")[-1]
        if any(word in name for word in ("variance", "stddev", "gamma", "scale")):
            value = random.uniform(0.4, 1.8, shape)
        elif "kernel" in name:
            value = random.normal(0, 1.2 / np.sqrt(np.prod(shape[:-1])), shape)
        else:
            value = random.normal(0, 0.7, shape)
        weight.assign(np.asarray(value, weight.numpy().dtype))


def agree(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    def same(a: np.ndarray, b: np.ndarray) -> bool:
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return False
        return np.allclose(a, b, 1e-4, 1e-5, equal_nan=True) if a.dtype.kind == "f" else np.array_equal(a, b)

    return len(first) == len(second) and all(map(same, first, second))


def one_line(error: Exception) -> str:
    text = " ".join(str(error).split("Arguments received")[0].split("Call arguments received")[0].split())
    return f"{type(error).__name__}: {text if len(text) < 260 else text[:60] + ' ... ' + text[-200:]}"


def record(network: Network, model: Model, feeds: Arrays, container: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    files = CONTAINERS[container]
    files.save(model, folder)
    answers, fields = predict(files.load(folder), feeds), files.fields
    names, before = output_names(model), predict(model, feeds)
    if not files.lossy and not agree(answers, before):
        if not agree(answers, predict(files.load(folder), feeds)):
            raise ValueError("each load gives another answer")
        np.savez(folder / "before_saving.npz", **dict(zip(names, before, strict=True)))
        fields["what"] = "Keras answered otherwise before it saved the model: see before_saving.npz"
        print(f"{folder.name}: {container}: {fields['what']}")
    expected = dict(zip(names, answers, strict=True))
    if len(expected) < len(answers):
        raise ValueError("two outputs have one name")
    if not all(np.isfinite(value).all() for value in answers if value.dtype.kind == "f"):
        print(f"{folder.name}: the answer is not finite")
    write_case(folder, model, feeds, expected, network.tolerance, fields)


def make_case(network: Network, folder: Path, seed: int) -> str:
    """Tries the container that the seed picks, then the two common ones. Returns the one that worked."""
    random = np.random.default_rng([seed, zlib.crc32(folder.name.encode())])
    shares = SHARES[ACTIVE.version]
    picked = str(random.choice(list(shares), p=list(shares.values())))
    shutil.rmtree(folder, ignore_errors=True)
    for container in [network.container] if network.container else dict.fromkeys([picked, "keras", "h5"]):
        try:
            model, feeds = build(network, random)  # Anew each time, since a call changes a stateful layer.
            draw_weights(model, random)
            if network.finish:
                network.finish(model, model_input(model, feeds))
        except NotInThisVersion:
            return "not in that version"
        except Exception as error:
            print(f"{folder.name}: cannot be built: {one_line(error)}")
            break
        try:
            record(network, model, feeds, container, folder)
            return container
        except Exception as error:
            print(f"{folder.name}: {container}: {one_line(error)}")
            shutil.rmtree(folder)
    print(f"{folder.name}: left out")
    return "left out"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--match", action="append", help="only cases whose name has this pattern; may be repeated")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    keras.config.disable_interactive_logging()
    tf.keras.utils.disable_interactive_logging()

    gc.freeze()  # Keras collects garbage at every turn, which takes long with all of TensorFlow to go through.

    networks = [network for name in FAMILIES for network in importlib.import_module(f"families.{name}").networks()]
    cases = [(f"k{version}-{n.name}", version, n) for n in networks for version in ([n.only] if n.only else [2, 3])]
    if repeated := [name for name, count in collections.Counter(name for name, _, _ in cases).items() if count > 1]:
        raise SystemExit(f"defined twice: {repeated}")
    outcomes: collections.Counter[str] = collections.Counter()
    for name, ACTIVE.version, network in cases:
        if any(fnmatch.fnmatch(name, f"*{pattern}*") for pattern in options.match or [""]):
            outcomes[make_case(network, options.out / name, options.seed)] += 1
    print(", ".join(f"{outcome}: {count}" for outcome, count in outcomes.most_common()))


if __name__ == "__main__":
    main()
