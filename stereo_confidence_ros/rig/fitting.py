"""Robust linear least squares, for measurements of which some are false matches."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from .compiling import host_function
from .matrices import Square, invert

Design = Annotated[Any, "float64", "parameters K"]
Values = Annotated[Any, "float64", "K"]

FINAL_WIDTH = 3.0  # in standard deviations; a residual this large has a quarter of its weight
SETTLING_STEPS = 3


class Fit(NamedTuple):
    parameters: np.ndarray
    covariance: np.ndarray
    residuals: np.ndarray


@host_function
def _reweighted(
    design: Design, values: Values, deviations: Values, prior: float, width: float
) -> tuple[Any, Square, Values]:
    size, count = design.shape
    parameters = np.zeros(size)
    residuals = values.copy()
    matrix = np.empty((size, size))
    pull = np.empty(size)
    settled = 0
    while settled < SETTLING_STEPS:
        for row in range(size):
            pull[row] = 0
            for column in range(size):
                matrix[row, column] = prior**-2 if row == column else 0
        for index in range(count):
            weight = 1 / (deviations[index] * (1 + (residuals[index] / (width * deviations[index])) ** 2)) ** 2
            for row in range(size):
                pull[row] += weight * design[row, index] * values[index]
                for column in range(size):
                    matrix[row, column] += weight * design[row, index] * design[column, index]
        invert(matrix)
        for row in range(size):
            parameters[row] = 0
            for column in range(size):
                parameters[row] += matrix[row, column] * pull[column]
        for index in range(count):
            residuals[index] = values[index]
            for row in range(size):
                residuals[index] -= parameters[row] * design[row, index]
        if width <= FINAL_WIDTH:
            settled += 1
        width = max(width / 1.5, FINAL_WIDTH)
    return parameters, matrix, residuals


def robust_fit(design: Design, values: Values, deviations: Values, reach: float, prior: float = 1e3) -> Fit:
    """Solves `parameters @ design = values` under the Geman-McClure loss.

    The loss starts `reach` standard deviations wide and narrows step by step, so that it finds the main consensus.
    `prior` is the standard deviation of each parameter about zero, before the values are known.
    """
    return Fit(*_reweighted(np.ascontiguousarray(design), values, deviations, prior, float(reach)))
