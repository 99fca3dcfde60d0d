"""Draws random shapes, dtypes and attributes for the most used ops, and compares with the installed TensorFlow.

Where TensorFlow refuses a case, so must we. The same seed draws the same cases.
"""

import argparse
import dataclasses
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from recording import Case, op, random_values, write_cases

FLOATS = [tf.float32, tf.float32, tf.float64, tf.float16, tf.bfloat16]
WIDE_FLOATS = [tf.float32, tf.float64]  # Where TensorFlow accumulates in 16 bits, its own rounding errors dominate.
SIGNED = [tf.int32, tf.int64]
INTS = [*SIGNED, tf.int8, tf.int16, tf.uint8, tf.uint16, tf.uint32, tf.uint64]
COMPLEX = [tf.complex64, tf.complex128]
ANY = [*FLOATS, *INTS, *COMPLEX, tf.bool, tf.string]
SUMMABLE = [*WIDE_FLOATS, *INTS]


class Draw:
    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.random = np.random.default_rng([seed, zlib.crc32(name.encode())])

    def op(self, *inputs: Any, **attrs: Any) -> Case:
        return dataclasses.replace(op(self.name, *inputs, **attrs), refused=None)

    def one_of(self, choices: Sequence[Any]) -> Any:
        return choices[self.random.integers(len(choices))]

    def flag(self) -> bool:
        return self.one_of([False, True])

    def number(self, low: int, high: int) -> int:
        """Both bounds are included."""
        return int(self.random.integers(low, max(low, high) + 1))

    def numbers(self, shape: Any, low: int, high: int) -> np.ndarray:
        return self.random.integers(low, max(low, high) + 1, shape, np.int32)

    def shape(self, least_rank: int = 0, most_rank: int = 4) -> list[int]:
        shape = [self.one_of([0, *[1, 2, 3, 4, 5] * 5]) for _ in range(self.number(least_rank, most_rank))]
        if shape and self.number(0, 3) == 0:
            shape[self.number(0, len(shape) - 1)] = self.number(6, 70)
        return shape

    def axis(self, rank: int) -> int:
        return self.number(-rank, rank - 1)

    def tensor(self, dtypes: Sequence[tf.DType], shape: Sequence[int] | None = None, bound: float = 5) -> np.ndarray:
        return random_values(self.random, self.shape() if shape is None else shape, self.one_of(dtypes), -bound, bound)

    def floats(self, *shape: int) -> np.ndarray:
        return self.tensor([tf.float32], shape, 1)

    def broadcastable(self, shape: list[int]) -> list[int]:
        return [self.one_of([dim, dim, 1]) for dim in shape[self.one_of([0, self.number(0, len(shape))]) :]]

    def image(self, channels: int) -> np.ndarray:
        return self.floats(self.number(1, 2), self.number(5, 13), self.number(5, 13), channels)

    def window(self, most: int) -> list[int]:
        return [1, self.number(1, most), self.number(1, most), 1]

    def padding(self) -> str:
        return self.one_of(["SAME", "VALID"])


Generator = Callable[[Draw], Case]


def unary(dtypes: list[tf.DType]) -> Generator:
    return lambda d: d.op(d.tensor(dtypes))


def binary(dtypes: list[tf.DType]) -> Generator:
    def draw(d: Draw) -> Case:
        dtype, shape = [d.one_of(dtypes)], d.shape()
        return d.op(d.tensor(dtype, d.broadcastable(shape)), d.tensor(dtype, d.broadcastable(shape)))

    return draw


def reduction(dtypes: list[tf.DType], bound: float = 5) -> Generator:
    def draw(d: Draw) -> Case:
        x = d.tensor(dtypes, bound=bound)
        axes = np.int32([axis - d.flag() * x.ndim for axis in range(x.ndim) if d.flag()])
        return d.op(x, d.random.permutation(axes), keep_dims=d.flag())

    return draw


def along_axis(dtypes: list[tf.DType], *flags: str) -> Generator:
    def draw(d: Draw) -> Case:
        x = d.tensor(dtypes, d.shape(1))
        return d.op(x, d.axis(x.ndim), **{flag: d.flag() for flag in flags})

    return draw


def on_tensor(least_rank: int, rest: Callable[[Draw, np.ndarray], Case], dtypes: list[tf.DType] = ANY) -> Generator:
    return lambda d: rest(d, d.tensor(dtypes, d.shape(least_rank)))


def concat(d: Draw) -> Case:
    shape, dtype = d.shape(1), [d.one_of(ANY)]
    axis = d.number(0, len(shape) - 1)
    pieces = [d.tensor(dtype, [*shape[:axis], d.number(0, 5), *shape[axis + 1 :]]) for _ in range(d.number(2, 4))]
    return d.op(tuple(pieces), axis - d.flag() * len(shape))


def split_v(d: Draw, x: np.ndarray) -> Case:
    axis = d.axis(x.ndim)
    first = d.number(0, x.shape[axis])
    return d.op(x, [first, d.one_of([-1, x.shape[axis] - first])], axis, num_split=2)


def box_slice(d: Draw, x: np.ndarray) -> Case:
    begin = [d.number(0, dim) for dim in x.shape]
    return d.op(x, begin, [d.number(-1, dim - start) for dim, start in zip(x.shape, begin, strict=True)])


def strided_slice(d: Draw, x: np.ndarray) -> Case:
    count = d.number(1, x.ndim + 1)
    masks = {f"{name}_mask": d.number(0, 2**count - 1) for name in ("begin", "end")}
    for name in ("new_axis", "shrink_axis", "ellipsis"):
        masks[f"{name}_mask"] = d.flag() << d.number(0, count - 1)
    strides = [d.one_of([1, 1, 1, 2, -1, -3]) for _ in range(count)]
    return d.op(x, d.numbers(count, -3, 2), d.numbers(count, -6, 6), strides, **masks)


def gather(d: Draw, x: np.ndarray) -> Case:
    axis = d.number(0, x.ndim - 1)
    batch = d.number(0, axis)
    return d.op(x, d.numbers([*x.shape[:batch], *d.shape(0, 1)], 0, x.shape[axis] - 1), axis, batch_dims=batch)


def coordinates(d: Draw, x: np.ndarray) -> np.ndarray:
    rows = d.shape(1, 2)
    return np.stack([d.numbers(rows, 0, dim - 1) for dim in x.shape[: d.number(1, x.ndim)]], -1)


def scatter(d: Draw, x: np.ndarray) -> Case:
    indices = coordinates(d, x)
    return d.op(indices, d.tensor([x.dtype], indices.shape[:-1] + x.shape[indices.shape[-1] :]), list(x.shape))


def space_to_batch(d: Draw) -> Case:
    x = d.tensor(WIDE_FLOATS, d.shape(3))
    blocks, before = d.numbers(2, 1, 3), d.numbers(2, 0, 3)
    return d.op(x, blocks, np.int32([before, -(before + x.shape[1:3]) % blocks]).T)


def batch_to_space(d: Draw) -> Case:
    blocks = d.numbers(2, 1, 3)
    return d.op(d.floats(blocks.prod() * d.number(1, 2), *d.shape(2, 3)), blocks, d.numbers((2, 2), 0, 1))


def value_range(d: Draw) -> Case:
    start, limit, delta = d.tensor([*SIGNED, *WIDE_FLOATS], [3], 20)
    return d.op(start, limit, delta if (limit > start) == (delta > 0) else -delta)


def matmul(d: Draw) -> Case:
    dtype, flip_a, flip_b = [d.one_of([*WIDE_FLOATS, tf.int32, tf.complex64])], d.flag(), d.flag()
    m, k, n = (d.number(0, 40) for _ in range(3))
    batch, flags = (d.shape(0, 1), ("adj_x", "adj_y")) if d.name != "MatMul" else ([], ("transpose_a", "transpose_b"))
    a = d.tensor(dtype, d.broadcastable(batch) + ([k, m] if flip_a else [m, k]), 2)
    b = d.tensor(dtype, d.broadcastable(batch) + ([n, k] if flip_b else [k, n]), 2)
    return d.op(a, b, **dict(zip(flags, (flip_a, flip_b), strict=True)))


def convolution(d: Draw) -> Case:
    channels, stride = d.number(1, 20), d.number(1, 3)
    if d.name != "Conv2D":
        weights = d.floats(d.number(1, 5), d.number(1, 5), channels, d.number(1, 2))
        return d.op(d.image(channels), weights, strides=[1, stride, stride, 1], padding=d.padding())
    weights = d.floats(d.number(1, 3), d.number(1, 3), channels, d.number(1, 40))
    return d.op(d.image(channels), weights, strides=d.window(3), dilations=d.window(2), padding=d.padding())


def deconvolution(d: Draw) -> Case:
    sizes, strides = list(d.image(d.number(1, 9)).shape), d.window(3)
    weights = d.floats(d.number(1, 4), d.number(1, 4), sizes[3], d.number(1, 9))
    given = d.floats(sizes[0], -(-sizes[1] // strides[1]), -(-sizes[2] // strides[2]), weights.shape[3])
    return d.op(sizes, weights, given, strides=strides, padding="SAME")


def pooling(d: Draw) -> Case:
    return d.op(d.image(d.number(1, 20)), ksize=d.window(4), strides=d.window(3), padding=d.padding())


def batch_norm(d: Draw) -> Case:
    channels = d.number(1, 20)
    case = d.op(d.image(channels), *np.abs(d.floats(4, channels)) + np.float32(0.1), is_training=d.flag())
    return dataclasses.replace(case, build=lambda *inputs: case.build(*inputs)[0])


def resize(d: Draw) -> Case:
    return d.op(d.image(3), d.numbers(2, 1, 20), **{d.one_of(["align_corners", "half_pixel_centers"]): d.flag()})


GENERATORS: dict[str, Generator] = {
    "Relu Relu6 Abs Neg Sign Square": unary(FLOATS + SIGNED),
    "Round Floor Ceil Erf Elu Selu Softplus Softsign LeakyRelu IsNan IsFinite": unary(FLOATS),
    "Exp Log Log1p Sqrt Rsqrt Tanh Sigmoid Sin Cos Reciprocal": unary(FLOATS + COMPLEX),
    "Identity Shape Size Rank ZerosLike Squeeze": unary(ANY),
    "Where LogicalNot": on_tensor(1, Draw.op, [tf.bool]),
    "AddV2 Sub Mul Equal NotEqual": binary(FLOATS + INTS + COMPLEX),
    "Maximum Minimum Less LessEqual Greater GreaterEqual": binary(FLOATS + INTS),
    "FloorDiv FloorMod": binary(WIDE_FLOATS + INTS),
    "Add Pow SquaredDifference": binary(FLOATS + SIGNED),
    "RealDiv DivNoNan": binary(FLOATS + COMPLEX),
    "LogicalAnd LogicalOr": binary([tf.bool]),
    "Sum Mean": reduction(SUMMABLE, 2),
    "Prod": reduction([tf.float64, *SIGNED], 2),
    "Max Min": reduction(FLOATS + INTS),
    "All Any": reduction([tf.bool]),
    "ArgMax ArgMin": along_axis(FLOATS + INTS),
    "Cumsum": along_axis(SUMMABLE, "exclusive", "reverse"),
    "ExpandDims": along_axis(ANY),
    "Cast": lambda d: d.op(np.abs(d.tensor(FLOATS + INTS, bound=100)), DstT=d.one_of(ANY[:-1])),
    "Softmax LogSoftmax": on_tensor(1, Draw.op, WIDE_FLOATS),
    "AddN": on_tensor(0, lambda d, x: d.op((x,) * d.number(1, 4)), SUMMABLE),
    "BiasAdd": on_tensor(2, lambda d, x: d.op(x, d.tensor([x.dtype], x.shape[-1:])), FLOATS),
    "Select": on_tensor(1, lambda d, x: d.op(d.tensor([tf.bool], x.shape[: d.one_of([0, 1, 9])]), x, x[::-1])),
    "SelectV2": on_tensor(1, lambda d, x: d.op(d.tensor([tf.bool], d.broadcastable(list(x.shape))), x, x[..., :1])),
    "Reshape": on_tensor(0, lambda d, x: d.op(x, [d.number(1, 3), -1])),
    "Pack": on_tensor(0, lambda d, x: d.op((x,) * d.number(1, 3), axis=d.axis(x.ndim + 1))),
    "Unpack": on_tensor(1, lambda d, x: d.op(x, num=max(x.shape[axis := d.axis(x.ndim)], 1), axis=axis)),
    "ConcatV2": concat,
    "Split": on_tensor(1, lambda d, x: d.op(d.axis(x.ndim), x, num_split=d.number(1, 3))),
    "SplitV": on_tensor(1, split_v),
    "Slice": on_tensor(1, box_slice),
    "StridedSlice": on_tensor(1, strided_slice),
    "Transpose": on_tensor(0, lambda d, x: d.op(x, d.random.permutation(x.ndim))),
    "ReverseV2": on_tensor(1, lambda d, x: d.op(x, [d.axis(x.ndim)])),
    "Pad": on_tensor(0, lambda d, x: d.op(x, d.numbers((x.ndim, 2), 0, 2))),
    "MirrorPad": on_tensor(
        1, lambda d, x: d.op(x, d.numbers((x.ndim, 2), 0, 1), mode=d.one_of(["REFLECT", "SYMMETRIC"]))
    ),
    "Tile": on_tensor(0, lambda d, x: d.op(x, d.numbers(x.ndim, 1, 3))),
    "BroadcastTo": lambda d: d.op(d.tensor(ANY, d.broadcastable(shape := d.shape(1))), shape),
    "Fill": lambda d: d.op(np.int32(d.shape()), d.tensor(ANY, [])),
    "Range": value_range,
    "OneHot": on_tensor(0, lambda d, x: d.op(x, d.number(0, 4), 1.0, 0.0, axis=d.number(-1, x.ndim)), SIGNED),
    "GatherV2": on_tensor(1, gather),
    "GatherNd": on_tensor(1, lambda d, x: d.op(x, coordinates(d, x))),
    "ScatterNd": on_tensor(1, scatter, SUMMABLE),
    "TopKV2": on_tensor(1, lambda d, x: d.op(x, d.number(0, x.shape[-1])), WIDE_FLOATS + SIGNED),
    "Unique": lambda d: d.op(d.tensor([*SUMMABLE, tf.string], d.shape(1, 1))),
    "UnsortedSegmentSum": on_tensor(1, lambda d, x: d.op(x, d.numbers(x.shape[0], -1, 3), 4), SUMMABLE),
    "SpaceToBatchND": space_to_batch,
    "BatchToSpaceND": batch_to_space,
    "DepthToSpace": lambda d: d.op(d.image(36), block_size=d.number(2, 3)),
    "MatMul BatchMatMulV2": matmul,
    "Conv2D DepthwiseConv2dNative": convolution,
    "Conv2DBackpropInput": deconvolution,
    "MaxPool AvgPool": pooling,
    "FusedBatchNormV3": batch_norm,
    "ResizeBilinear ResizeNearestNeighbor": resize,
}


def draw_cases(only: list[str], seed: int, count: int) -> Iterator[Case]:
    for names, generate in GENERATORS.items():
        for name in names.split():
            if name in only or not only:
                draw = Draw(name, seed)
                yield from (generate(draw) for _ in range(count))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", help="the tensorctl_tests binary")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20, help="cases for each op")
    parser.add_argument("--op", action="append", default=[], help="only this op")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the cases there, as drawn.pb")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        print(
            write_cases(draw_cases(options.op, options.seed, options.count), folder / "drawn.pb"), "cases", flush=True
        )
        command = [options.tests, "--gtest_filter=Ops/RecordedCases.*"]
        return subprocess.run(command, env={**os.environ, "TENSORCTL_OP_CASES": str(folder)}, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
