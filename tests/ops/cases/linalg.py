"""Decompositions and solvers."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from recording import Case, graph, op, refused, values


def general_eigenvalues(matrix: tf.Tensor) -> list[tf.Tensor]:
    """What of them does not depend on their order or the vectors' phases."""
    eigenvalues, vectors = tf.linalg.eig(matrix)
    return [tf.reduce_sum(eigenvalues**2, -1), vectors @ tf.linalg.diag(eigenvalues) @ tf.linalg.inv(vectors)]


def cases() -> Iterator[Case]:
    for dtype in (np.float32, np.complex128):
        square, tall, rhs = (values(2, *shape, dtype=dtype) for shape in ((3, 3), (5, 3), (3, 2)))
        definite = square @ square.conj().swapaxes(1, 2) + np.eye(3, dtype=dtype)
        yield op("Cholesky", definite)
        yield op("MatrixSquareRoot", definite)
        yield op("MatrixDeterminant", square)
        yield op("LogMatrixDeterminant", square)
        yield op("Lu", square)
        yield graph("SelfAdjointEigV2", lambda x: [tf.abs(part) for part in tf.linalg.eigh(x)], definite)
        yield graph("Eig", general_eigenvalues, square, tolerance=1e-3)
        yield op("Svd", tall, compute_uv=True)
        yield op("MatrixSolveLs", tall, values(2, 5, 1, dtype=dtype), np.float64(0.5))
        yield op("TridiagonalMatMul", square[:, :1], square[:, 1:2], square[:, 2:], rhs)
        for flag in (False, True):
            yield op("Qr", tall, full_matrices=flag)
            yield op("MatrixInverse", square, adjoint=flag)
            yield op("MatrixSolve", square, rhs, adjoint=flag)
            yield op("MatrixTriangularSolve", square[0], rhs, adjoint=flag)
            yield op("MatrixSolveLs", tall.swapaxes(1, 2), rhs, np.float64(0), fast=flag)
            yield op("BandedTriangularSolve", square[:, :2], rhs, lower=flag, adjoint=True)
            yield op("TridiagonalSolve", values(3, 5, dtype=dtype), tall[0], partial_pivoting=flag)
    yield op("MatrixLogarithm", values(3, 3, dtype=np.complex128))
    yield op("MatrixDeterminant", values(2, 0, 0))
    yield op("LogMatrixDeterminant", [[1.0, 2.0], [2.0, 4.0]])
    yield op("Cross", values(2, 3), values(2, 3, low=0))
    yield refused(op("MatrixInverse", [[1.0, 2.0], [2.0, 4.0]]))
    yield refused(op("Cholesky", values(2, 3)))
