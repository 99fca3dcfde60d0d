"""Times 2,000 lines of text to one matrix of embeddings, beside OpenVINO on batches that are sorted by length.

MODEL is a SavedModel of sentence-transformers/all-MiniLM-L6-v2. Our time is the whole process; OpenVINO's is its
inference alone, at its best batch size. The embeddings must agree with Transformers'. Needs TensorFlow, Transformers 4,
OpenVINO and GNU time.
"""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openvino
import transformers
from benchmark import measure
from huggingface_hub import hf_hub_download

NAME = "sentence-transformers/all-MiniLM-L6-v2"
LINES = 2000
LONGEST = 128  # As its tokenizer.json says.


def sentences() -> list[str]:
    """Stretches of this project's manual, of 3 to 100 words."""
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    words = re.findall(r"[A-Za-z']+[,.]?", " ".join(page.read_text() for page in pages))
    random = np.random.default_rng(0)
    starts = random.integers(0, len(words) - 100, LINES)
    return [" ".join(words[start : start + random.integers(3, 101)]) for start in starts]


def embed(run: Callable[[dict], np.ndarray], texts: list[str], batch: int) -> tuple[np.ndarray, float]:
    """The mean of each text's tokens, and the seconds that `run` took."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    order = np.argsort([len(ids) for ids in tokenizer(texts).input_ids])
    embeddings, seconds = np.zeros((len(texts), 384), np.float32), 0.0
    for first in range(0, len(texts), batch):
        rows = order[first : first + batch]
        tokens = tokenizer([texts[i] for i in rows], padding=True, truncation=True, max_length=LONGEST)
        feeds = {key: np.array(value, np.int32) for key, value in tokens.items()}
        started = time.perf_counter()
        hidden = run(feeds)
        seconds += time.perf_counter() - started
        mask = feeds["attention_mask"][..., None]
        embeddings[rows] = (hidden * mask).sum(1) / mask.sum(1)
    return embeddings, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=os.path.abspath)
    parser.add_argument("tensorctl", nargs="?", default="build/tensorctl", type=os.path.abspath)
    options = parser.parse_args()
    texts = sentences()
    reference = transformers.TFAutoModel.from_pretrained(NAME, use_safetensors=True)
    expected, _ = embed(lambda feeds: reference(feeds).last_hidden_state.numpy(), texts, 32)
    peer = openvino.compile_model(openvino.convert_model(options.model), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("lines.txt").write_text("\n".join(texts) + "\n")
        command = [options.tensorctl, "run", options.model, "--each", "lines.txt", "--lines", "--pool", "mean"]
        command += ["--tokenizer", hf_hub_download(NAME, "tokenizer.json"), "--output", "embeddings.npy"]
        best = min(embed(lambda feeds: peer(feeds)["last_hidden_state"], texts, batch)[1] for batch in [8, 16, 32])
        for flags in [[], ["--pad"], ["--pad", "--batch-size", "32"]]:
            seconds, megabytes = measure(*command, *flags)
            error = np.abs(np.load("embeddings.npy") - expected).max()
            np.testing.assert_allclose(np.load("embeddings.npy"), expected, atol=1e-4)
            print(
                f"{' '.join(flags) or 'one by one'}: {seconds:.1f} s and {megabytes:.0f} MB, off by {error:.1g};",
                f"OpenVINO {best:.1f} s; {best / seconds:.2f} times as fast",
            )


if __name__ == "__main__":
    main()
