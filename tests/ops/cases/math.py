"""Elementwise functions, reductions, ranking and counting."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from recording import Case, op, refused, values

X = values(2, 3, 4)
EDGES = np.float32([-np.inf, -20, -2.5, -0.5, 0, 1e-6, 0.5, 1, 1.5, 7, np.inf, np.nan])
POSITIVE = np.float64([0.01, 0.4, 1, 1.7, 2.1, 6, 7, 45.5])
COMPLEX = values(5, dtype=np.complex64, low=-2, high=2)
INTS = np.int32([-7, -1, 0, 3, 8])
NO_WEIGHTS = np.float32([])


def unary() -> Iterator[Case]:
    for (
        name
    ) in """Abs Ceil Floor Rint Erf Erfc IsNan IsInf IsFinite Round Relu Relu6 LeakyRelu Elu Selu Softplus Softsign
            Asin Acos Atan""".split():
        yield op(name, EDGES)
    for (
        name
    ) in """Neg Sign Reciprocal Square Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh Asinh Acosh Atanh
            Sigmoid""".split():
        yield op(name, EDGES)
        yield op(name, COMPLEX)
    for name in ("Real", "Imag", "Angle", "ComplexAbs", "Conj"):
        yield op(name, COMPLEX)
    for name in ("Abs", "Neg", "Sign", "Invert", "PopulationCount", "Relu"):
        yield op(name, INTS)
    yield op("Tanh", values(4, dtype=np.float16))
    yield op("LogicalNot", [True, False])


def special() -> Iterator[Case]:
    for name in ("Lgamma", "Digamma", "Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence"):
        yield op(name, POSITIVE)
    for kind in "I0 I0e I1 I1e J0 J1 K0 K0e K1 K1e Y0 Y1".split():
        yield op(f"Bessel{kind}", POSITIVE)
    yield op("Ndtri", [0.0, 0.1, 0.5, 0.99, 1.0])
    yield op("Erfinv", [-1.0, -0.3, 0.0, 0.9])
    yield op("Igamma", POSITIVE, POSITIVE[::-1])
    yield op("Igammac", POSITIVE, np.float64(2))
    yield op("Polygamma", np.float64(2), POSITIVE)
    yield op("Zeta", POSITIVE + 1, np.float64(1.5))
    yield op("Betainc", POSITIVE, POSITIVE[::-1], np.float64(0.3))


def binary() -> Iterator[Case]:
    for (
        name
    ) in """AddV2 Sub Mul RealDiv FloorDiv TruncateDiv FloorMod Mod Pow Minimum Maximum SquaredDifference DivNoNan
            MulNoNan Xdivy Xlogy Xlog1py Atan2 NextAfter Less LessEqual Greater GreaterEqual Equal NotEqual""".split():
        yield op(name, np.float32([[-2.5], [0], [3], [np.nan]]), np.float32([-2, 0, 3]))
    for (
        name
    ) in "Div FloorDiv TruncateDiv FloorMod TruncateMod BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift".split():
        yield op(name, INTS, [[-3], [2], [40]])
    for dtype in (np.int8, np.uint16, np.float16, tf.bfloat16, np.complex128):
        yield op("Mul", values(2, 1, 3, dtype=dtype, high=20), values(4, 1, dtype=dtype, high=20))
    yield op("Sub", np.int8(1), values(300, dtype=np.int8))
    yield refused(op("AddV2", X, values(3)))
    yield refused(op("FloorDiv", INTS, 0))
    yield op("Pow", INTS, [[0], [3]])
    yield refused(op("Pow", 2, -1))
    yield op("Add", [["a"], ["b"]], ["c", ""])
    yield op("Equal", ["a", "b"], "b")
    yield op("NotEqual", INTS, [1, 2], incompatible_shape_error=False)
    yield op("ApproximateEqual", [1.0, 2.0], [1.000001, 2.2])
    yield op("LogicalAnd", [[True], [False]], [True, False])
    yield op("LogicalOr", [[True], [False]], [True, False])
    yield op("Complex", X, 1.0)
    yield op("BiasAdd", X, values(4))
    yield op("BiasAdd", X, values(3), data_format="NCHW")
    yield op("AddN", (X, X, -X))
    yield op("Select", [True, False], X, -X)
    yield op("SelectV2", [[True], [False]], ["a", "b", "c"], "d")
    yield op("ClipByValue", X, -1.0, 2.0)


def reductions() -> Iterator[Case]:
    for name in ("Sum", "Prod", "Mean", "Min", "Max", "EuclideanNorm"):
        yield op(name, X, [0, -1])
        yield op(name, values(2, 37, dtype=np.int32), 1, keep_dims=True)
        yield op(name, values(2, 0), [1])
    yield op("Sum", values(601, 3, dtype=np.int8), 0)
    yield op("Max", EDGES, 0)
    yield op("Mean", values(2, 41), 1)
    yield refused(op("Sum", X, 3))
    yield op("All", X > -3, [1])
    yield op("Any", X > 3, [0, 2])
    yield op("ArgMax", [[1, 5, 5], [2, 2, 0]], -1)
    yield op("ArgMin", X, 1, output_type=tf.int32)
    yield op("L2Loss", X)
    for name in ("Cumsum", "Cumprod", "CumulativeLogsumexp"):
        yield op(name, X, -1)
        yield op(name, X, 1, exclusive=True, reverse=True)
    yield op("SoftmaxCrossEntropyWithLogits", values(2, 3), values(1, 3, low=0, high=1))
    yield op("SparseSoftmaxCrossEntropyWithLogits", values(2, 3), [2, 0])


def segments() -> Iterator[Case]:
    for how in ("Sum", "Prod", "Min", "Max"):
        yield op(f"Segment{how}", values(4, 2), [0, 0, 2, 2])
        yield op(f"UnsortedSegment{how}", X, [[3, 0, -1], [0, 3, 1]], 4)
    yield op("SegmentMean", INTS, [1, 1, 1, 2, 2])
    yield refused(op("SegmentSum", INTS, [0, 1, 0, 2, 2]))
    yield refused(op("UnsortedSegmentSum", INTS, [0, 1, 0, 2, 2], 2))
    for how in ("Sum", "Mean", "SqrtN"):
        yield op(f"SparseSegment{how}", values(4, 2), [3, 0, 3], [0, 0, 2])
    yield op("SparseSegmentMeanWithNumSegments", values(4, 2), [3, 0, 3], [0, 0, 2], 5)
    yield refused(op("SparseSegmentSum", values(4, 2), [4], [0]))
    yield op("Bincount", [1, 1, 3, 9], 5, NO_WEIGHTS)
    yield refused(op("Bincount", [-1], 5, NO_WEIGHTS))
    yield op("DenseBincount", [[1, 1], [0, 2]], 3, values(2, 2))
    yield op("SparseBincount", np.int64([[0, 1], [2, 0]]), [1, 2], np.int64([3, 2]), 3, NO_WEIGHTS, binary_output=True)
    yield op("RaggedBincount", np.int64([0, 2, 2, 3]), [1, 1, 0], 2, NO_WEIGHTS)
    yield op("HistogramFixedWidth", X, [-2.0, 3.0], 4)


def ranking() -> Iterator[Case]:
    yield op("TopKV2", values(2, 300, dtype=np.int8, high=50), 5)
    yield op("TopKV2", X, 4)
    yield refused(op("TopKV2", X, 5))
    yield op("NthElement", X, 1)
    yield op("NthElement", X, 1, reverse=True)
    yield op("InTopKV2", values(3, 4), [0, 3, 7], 2)
    yield op("LowerBound", [[1, 3, 3, 8]], [[3, 0, 9]])
    yield op("UpperBound", [[1, 3, 3, 8]], [[3, 0, 9]])
    yield op("Bucketize", X, boundaries=[-1.0, 0.0, 2.5])


def cases() -> Iterator[Case]:
    for group in (unary, special, binary, reductions, segments, ranking):
        yield from group()
