"""Writes the files of this folder with the libraries that people use for them, and records what those read back.

Needs numpy, pillow, soundfile, pyarrow, zstandard and tokenizers<1.
"""

import datetime
import decimal
import gzip
import io
import itertools
import json
import os
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
import zstandard
from PIL import Image
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

CORPUS = "The quick brown fox jumps over the lazy dog; it's 12 o'clock, and we'll be running to the café in Tōkyō 東京."
TEXTS = [
    "",
    "The lazy fox",
    "It's  RUNNING,\tcafé!\n",
    "zzz 東京 東 ✅ 1234",
    "the [MASK] dog <mask> fox",
    "ΣΊΣΥΦΟΣ İstanbul e\u0301\u200b\x00",
    "fox " * 30,
    "o" * 120,
]


def pictures() -> None:
    """One picture of few colors, so that a palette holds it, stored in every way."""
    y, x = np.mgrid[:4, :6]
    upright = Image.fromarray(np.dstack([x * 50, y * 80, (x + y) * 30]).astype(np.uint8))
    np.save("picture.npy", np.array(upright)[None].astype(np.float32))
    np.save("picture_gray.npy", np.array(upright.convert("L"))[None, ..., None].astype(np.float32))
    Path("pictures").mkdir(exist_ok=True)
    palette = upright.quantize(24)
    for name in ["palette.bmp", "palette.png", "palette.gif", "palette.tiff"]:
        palette.save(f"pictures/{name}")
    upright.save("pictures/plain.bmp")
    upright.save("pictures/lzw.tiff", compression="tiff_lzw")
    upright.save("pictures/animated.webp", lossless=True, save_all=True, append_images=[upright.rotate(180)])
    turn = Image.Transpose
    undo = [turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE, turn.ROTATE_90]
    for orientation, step in enumerate([*undo, turn.TRANSVERSE, turn.ROTATE_270], 2):
        exif = Image.Exif()
        exif[0x112] = orientation
        extension = ["png", "webp", "tiff"][orientation % 3]
        upright.transpose(step).save(f"pictures/exif{orientation}.{extension}", exif=exif, lossless=True)
    upright.transpose(turn.ROTATE_270).save("exif8.jpg", exif=exif, quality=100, subsampling=0)
    for name in ["deep.png", "deep.tiff"]:
        Image.fromarray(np.array([[0, 257, 514, 65535]], np.uint16)).save(name)


def clips() -> None:
    def tone(rate: int) -> np.ndarray:
        return 0.5 * np.sin(2 * np.pi * 200 * np.arange(rate // 10) / rate)

    np.save("tone.npy", tone(8000)[None].astype(np.float32))
    Path("clips").mkdir(exist_ok=True)
    kinds = {"u8.wav": "PCM_U8", "s24.wav": "PCM_24", "f32.wav": "FLOAT", "a.flac": None, "a.ogg": None, "a.mp3": None}
    for name, subtype in kinds.items():
        soundfile.write(f"clips/{name}", tone(8000), 8000, subtype)
    soundfile.write("stereo_12k.flac", np.stack([1.5 * tone(12000), 0.5 * tone(12000)], 1), 12000)


def tables() -> None:
    rows = {
        "key": ["007", "-42", None],
        "number": [2**53 + 1, 2, 3],
        "day": [datetime.date(2026, 1, 5)] * 3,
        "kind": pa.array(["u", "v", "u"]).dictionary_encode(),
        "a": [1.5, None, 3.0],
        "b": [decimal.Decimal("0.25")] * 3,
        "x": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        "image": [{"bytes": Path("pictures/palette.png").read_bytes(), "path": "a.png"}] * 3,
    }
    pq.write_table(pa.table(rows), "rows.parquet", row_group_size=2, store_schema=False)
    text = b"a,b\n1,2\n5,3\n"
    Path("rows.csv.gz").write_bytes(gzip.compress(text[:6], mtime=0) + gzip.compress(text[6:], mtime=0))
    Path("rows.csv.zst").write_bytes(zstandard.compress(text.decode().encode("utf-16")))
    members = {"./b/é.json": b"3", "a.json": b"2", "__MACOSX/._a.json": b"", "Thumbs.db": b""}
    with zipfile.ZipFile("items.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    Path("items.tar.gz").write_bytes(gzip.compress(tar.getvalue(), mtime=0))
    Path("items.tar.zst").write_bytes(zstandard.compress(tar.getvalue()))


def tokenizers() -> None:
    pieces = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    pieces.normalizer = normalizers.BertNormalizer()
    pieces.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
    pieces.train_from_iterator([CORPUS], trainers.WordPieceTrainer(vocab_size=90, special_tokens=special))
    pieces.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B:1 [SEP]:1", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    pieces.enable_truncation(20)
    pieces.enable_padding(pad_id=1, length=20)

    pairs = Tokenizer(models.BPE())
    pairs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    special = ["<s>", "</s>", AddedToken("<mask>", lstrip=True)]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=special, initial_alphabet=alphabet)
    pairs.train_from_iterator([CORPUS], trainer)
    pairs.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))

    rows = [{"text": text} for text in TEXTS] + [{"text": a, "text_pair": b} for a, b in itertools.pairwise(TEXTS[1:])]
    Path("texts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for name, tokenizer in [("wordpiece", pieces), ("bpe", pairs)]:
        tokenizer.save(f"{name}.json", pretty=False)
        with open(f"{name}_tokens.jsonl", "w") as file:
            for number, row in enumerate(rows):
                tokens = tokenizer.encode(*row.values())
                outputs = {"ids": tokens.ids, "mask": tokens.attention_mask, "types": tokens.type_ids}
                print(json.dumps({"id": str(number), "outputs": outputs}), file=file)


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    pictures()
    clips()
    tables()
    tokenizers()
