"""Resizing, suppression, colors, patches and image files."""

import struct
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values

IMAGES = values(2, 5, 4, 3, low=0, high=1)
PIXELS = values(9, 11, 3, dtype=np.uint8, high=256)
CORNERS = values(12, 2, low=0, high=0.5)
BOXES = np.concatenate([CORNERS, CORNERS + values(12, 2, low=0.3, high=0.6)], axis=1)
SCORES = values(12, low=0, high=1)


def gif() -> bytes:
    """Two frames on a canvas of 2x2. The second covers one column, and its first pixel is transparent."""

    def frame(left: int, width: int, indices: list[int]) -> bytes:
        codes = [code for index in indices for code in (4, index)] + [5]  # Clearing keeps each code at 3 bits.
        data = sum(code << 3 * i for i, code in enumerate(codes)).to_bytes((3 * len(codes) + 7) // 8, "little")
        return b"," + struct.pack("<4H3B", left, 0, width, 2, 0, 2, len(data)) + data + b"\0"

    header = b"GIF89a" + struct.pack("<2H3B", 2, 2, 0x81, 0, 0) + bytes(range(10, 130, 10))
    return header + frame(0, 2, [0, 1, 2, 3]) + b"!\xf9\x04\x01\0\0\x03\0" + frame(1, 1, [3, 0]) + b";"


def bmp(height: int, bits: int) -> bytes:
    pixels = bytes(range(abs(height) * 8))
    return b"BM" + struct.pack("<3I3i2H6I", 54 + len(pixels), 0, 54, 40, 2, height, 1, bits, *[0] * 6) + pixels


def resizing() -> Iterator[Case]:
    for name in ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"]:
        for grid in [{}, {"align_corners": True}, {"half_pixel_centers": True}]:
            yield op(name, IMAGES[:1], [7, 3], **grid)
    yield op("ResizeBilinear", PIXELS[None], [2, 3])
    yield op("ResizeBilinear", values(1, 2, 2, 5, dtype=np.float16), [3, 3], half_pixel_centers=True)
    yield op("ResizeNearestNeighbor", PIXELS[None], [3, 2])
    yield op("ResizeArea", IMAGES, [2, 5])
    yield op("ResizeArea", IMAGES, [3, 3], align_corners=True)
    yield refused(op("ResizeBilinear", IMAGES, [0, 3]))
    for kernel in ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]:
        yield op("ScaleAndTranslate", IMAGES[:1], [2, 5], [0.45, 1.3], [0.2, 1.0], kernel_type=kernel)
    for method in ["bilinear", "nearest"]:
        boxes = [[0.1, 0.2, 0.8, 1.3], [0.9, 0.7, 0.1, 0.0]]
        yield op("CropAndResize", IMAGES, boxes, [1, 0], [3, 2], method=method, extrapolation_value=-1.0)
    yield op("CropAndResize", IMAGES, BOXES[:1], [0], [1, 1])
    yield refused(op("CropAndResize", IMAGES, BOXES[:1], [2], [2, 2]))
    transform = [[1.4, -0.3, -5.2, 0.6, 1.7, -1.1, 0.01, 0.02]]
    for fill_mode in ["CONSTANT", "NEAREST", "WRAP", "REFLECT"]:
        for interpolation in ["NEAREST", "BILINEAR"]:
            attrs = {"interpolation": interpolation, "fill_mode": fill_mode}
            yield op("ImageProjectiveTransformV3", IMAGES[:1, ..., :1], transform, [6, 8], 0.5, **attrs)
    paddings = [[0, 0], [1, 2], [1, 0], [0, 0]]
    attrs = {"mode": "REFLECT", "strides": [1, 2, 1, 1], "padding": "SAME"}
    yield op("FusedResizeAndPadConv2D", IMAGES[:1], [4, 3], paddings, values(2, 2, 3, 2), **attrs)


def suppression() -> Iterator[Case]:
    yield op("NonMaxSuppression", BOXES, SCORES, 8)
    yield op("NonMaxSuppressionV2", BOXES[:, [2, 3, 0, 1]], np.ones_like(SCORES), 8, 0.3)
    yield op("NonMaxSuppressionV3", BOXES, SCORES, 8, 0.4, 0.3)
    yield op("NonMaxSuppressionV4", BOXES, SCORES, 10, 0.2, 0.1, pad_to_max_output_size=True)
    yield op("NonMaxSuppressionV5", BOXES, SCORES, 9, 0.4, 0.1, 0.5)
    yield op("NonMaxSuppressionV5", BOXES[:0], SCORES[:0], 2, 0.4, 0.1, 0.0, pad_to_max_output_size=True)
    yield op("NonMaxSuppressionWithOverlaps", values(12, 12, low=0, high=1), SCORES, 6, 0.7, 0.0)
    yield refused(op("NonMaxSuppressionV2", BOXES, SCORES, 8, 1.5))
    yield refused(op("NonMaxSuppressionV2", BOXES, SCORES[:5], 8, 0.5))
    scores = values(2, 6, 2, low=0, high=1)
    yield op("CombinedNonMaxSuppression", BOXES.reshape(2, 6, 1, 4), scores, 3, 5, 0.4, 0.2)
    yield op("CombinedNonMaxSuppression", BOXES.reshape(1, 6, 2, 4), scores[:1], 2, 9, 0.4, 0.2, pad_per_class=True)


def colors() -> Iterator[Case]:
    yield op("RGBToHSV", IMAGES[0])
    yield op("HSVToRGB", IMAGES[0].astype(np.float64))
    yield op("AdjustHue", IMAGES[0], -0.3)
    yield op("AdjustSaturation", IMAGES[0], 1.4)
    yield op("AdjustContrastv2", IMAGES, 1.7)
    yield refused(op("RGBToHSV", values(2, 4)))


def patches() -> Iterator[Case]:
    for padding in ["SAME", "VALID"]:
        attrs = {"strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": padding}
        yield op("ExtractImagePatches", IMAGES[:1], ksizes=[1, 2, 2, 1], **attrs)
        yield op("Dilation2D", IMAGES, values(2, 2, 3), **attrs)
        yield op(
            "ExtractVolumePatches",
            IMAGES[None, :, :3],
            ksizes=[1, 2, 1, 3, 1],
            strides=[1, 1, 2, 2, 1],
            padding=padding,
        )


def files() -> Iterator[Case]:
    jpeg = tf.io.encode_jpeg(PIXELS).numpy()
    yield op("DecodeJpeg", jpeg)
    yield op("DecodeJpeg", jpeg, channels=1, ratio=2, dct_method="INTEGER_ACCURATE")
    yield op("DecodeAndCropJpeg", jpeg, [0, 0, 3, 11])
    yield op("DecodeImage", jpeg, dtype=tf.float32)
    yield op("ExtractJpegShape", jpeg)
    yield refused(op("DecodeJpeg", jpeg[:-60]))
    yield op("EncodeJpeg", PIXELS, quality=70, chroma_downsampling=False)
    yield op("EncodeJpegVariableQuality", PIXELS[..., :1], 40)
    for stored in [1, 2, 3, 4]:
        png = tf.io.encode_png(values(2, 3, stored, dtype=np.uint8, high=256)).numpy()
        for channels in [0, 1, 3, 4]:
            yield op("DecodePng", png, channels=channels)
    deep = tf.io.encode_png(values(2, 3, 3, dtype=np.uint16, high=65536)).numpy()
    yield op("DecodePng", deep)
    yield op("DecodePng", deep, dtype=tf.uint16)
    yield op("DecodePng", png, dtype=tf.uint16)
    yield op("DecodeImage", deep, dtype=tf.float32)
    yield op("DecodeJpeg", png, channels=3)
    yield graph("PngRoundTrip", lambda x: tf.io.decode_png(tf.io.encode_png(x)), PIXELS[:3, :2])
    yield op("DecodeGif", gif())
    yield op("DecodeImage", gif(), expand_animations=False)
    yield op("DecodeBmp", bmp(3, 24))
    yield op("DecodeBmp", bmp(-3, 32), channels=3)
    yield op("DecodeImage", bmp(2, 24), channels=4)
    yield refused(op("DecodeImage", b"neither of them"))


def cases() -> Iterator[Case]:
    for family in [resizing, suppression, colors, patches, files]:
        yield from family()
