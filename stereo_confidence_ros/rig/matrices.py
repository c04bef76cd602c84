"""Small matrices and homographies, compiled.

Each frame needs a few dozen of these operations. With cold caches, a call of NumPy or OpenCV takes five times as long.
"""

from typing import Annotated, Any

import numpy as np

from .compiling import host_function, host_helper

Matrix = Annotated[Any, "float64", "rows columns"]
Square = Annotated[Any, "float64", "size size"]
Points = Annotated[Any, "float64", "2 K: x and y"]


def _plain(array: np.ndarray) -> np.ndarray:
    """Any other type or layout would be compiled anew, in the middle of a stream."""
    return np.array(array, np.float64, order="C")


@host_helper
def invert(matrix: Square) -> None:
    """Gauss-Jordan elimination in place, without pivoting. Numba's own needs SciPy."""
    size = len(matrix)
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]


@host_function
def _inverted(matrix: Square) -> Square:
    invert(matrix)
    return matrix


def inverse_of(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix, or of a homography that turns the view only a little."""
    return _inverted(_plain(matrix))


@host_helper
def multiply(first: Matrix, second: Matrix) -> Matrix:
    result = np.zeros((len(first), second.shape[1]))
    for row in range(len(first)):
        for inner in range(len(second)):
            for column in range(second.shape[1]):
                result[row, column] += first[row, inner] * second[inner, column]
    return result


@host_function
def _product(first: Matrix, second: Matrix) -> Matrix:
    return multiply(first, second)


def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _product(_plain(first), _plain(second))


@host_function
def _quadratic_form(matrix: Square, vector: Any) -> float:
    total = 0.0
    for row in range(len(vector)):
        for column in range(len(vector)):
            total += vector[row] * matrix[row, column] * vector[column]
    return total


def quadratic_form(matrix: np.ndarray, vector: np.ndarray) -> float:
    """vector @ matrix @ vector"""
    return _quadratic_form(_plain(matrix), _plain(vector))


@host_helper
def mapped(homography: Square, axis: int, x: float, y: float) -> float:
    """One coordinate of a point under a 3x3 homography."""
    scale = homography[2, 0] * x + homography[2, 1] * y + homography[2, 2]
    return (homography[axis, 0] * x + homography[axis, 1] * y + homography[axis, 2]) / scale


@host_function
def _transformed(homography: Square, points: Points) -> Points:
    result = np.empty_like(points)
    for axis in range(2):
        for index in range(points.shape[1]):
            result[axis, index] = mapped(homography, axis, points[0, index], points[1, index])
    return result


def transformed(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """2xK points under a 3x3 homography."""
    return _transformed(_plain(homography), _plain(points))
