"""Per-pixel stages: written once, run as a threaded SIMD loop on the CPU and as a kernel on CUDA."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..runtime.arguments import map_arguments
from ..runtime.cpu import CpuKernel
from ..runtime.jit import CPU_FEATURES, FLOAT_LANES, inlined
from ..runtime.threads import thread_count
from .pixels import run_of_columns
from .vector import Lanes, converted, maximum, minimum, reinterpreted

CUDA_WORKERS = 16  # a power of two
LEAST_PIXELS = 512  # that a CPU thread takes at a time


def _single_precision(value: Any) -> Any:
    return np.float32(value) if isinstance(value, float) else value


class Stage:
    """Wraps `function(worker, n, y, x, *arguments)`; calling it runs that for every pixel of `over`.

    `over` is a tensor whose first axis is the batch and whose last two are rows and columns. `worker` is below
    `worker_count`, and no two CPU threads have the same.
    """

    # With AVX2, two registers share each address and each test for the edge, and use a whole cache line.
    lanes = 16 if "+avx2" in CPU_FEATURES else FLOAT_LANES

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = inlined(function)
        self.name = function.__name__.strip("_")

    def __call__(self, over: torch.Tensor, *arguments: Any) -> None:
        batch = len(over)
        height, width = over.shape[-2:]
        if over.is_cuda:
            from ..runtime.cuda import STAGE_BLOCK, launch

            arguments = map_arguments(_single_precision, arguments)
            grid = (math.ceil(width / STAGE_BLOCK), height, batch)
            launch(self.cuda_kernel, grid, STAGE_BLOCK, width, CUDA_WORKERS, arguments)
        else:
            self._run_on_cpu(batch, height, width, arguments)

    def _run_on_cpu(self, batch: int, height: int, width: int, arguments: tuple[Any, ...]) -> None:
        self._cpu_kernel(batch * height, batch, width, arguments, least_chunk=math.ceil(LEAST_PIXELS / width))

    @cached_property
    def _cpu_kernel(self) -> CpuKernel:
        function = self.function
        lanes = self.lanes

        def rows(worker: int, start: int, stop: int, batch: int, width: int, arguments: tuple[Any, ...]) -> None:
            # In this order, a thread gets the same rows of every plane. They are still in its cache.
            for job in range(start, stop):
                y, n = divmod(job, batch)
                for x in range(0, width, lanes):
                    function(worker, n, y, run_of_columns(x, lanes), *arguments)

        return CpuKernel(rows, self.name)

    @cached_property
    def cuda_kernel(self) -> Any:
        from ..runtime.cuda import stage_kernel

        return stage_kernel(self.function, self.name)


class ColumnStage(Stage):
    """CPU threads share out its columns, not its rows. This suits transposed planes, and walks along columns."""

    def _run_on_cpu(self, batch: int, height: int, width: int, arguments: tuple[Any, ...]) -> None:
        self._cpu_kernel(math.ceil(width / self.lanes), batch, height, arguments)

    @cached_property
    def _cpu_kernel(self) -> CpuKernel:
        function = self.function
        lanes = self.lanes

        def columns(worker: int, start: int, stop: int, batch: int, height: int, arguments: tuple[Any, ...]) -> None:
            for n in range(batch):
                for y in range(height):
                    for job in range(start, stop):
                        function(worker, n, y, run_of_columns(job * lanes, lanes), *arguments)

        return CpuKernel(columns, self.name)


class NarrowStage(Stage):
    """For a function that skips pixels or holds many values. It takes half as many columns at a time with AVX2."""

    lanes = FLOAT_LANES


def worker_count(device: torch.device) -> int:
    return CUDA_WORKERS if device.type == "cuda" else thread_count()


@inlined
def magnitude(value: Lanes) -> Lanes:
    return reinterpreted(reinterpreted(value, np.int32) & 0x7FFFFFFF, np.float32)


@inlined
def clamped(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """NaN becomes `low`."""
    return minimum(maximum(value, low), high)


@inlined
def softsign(value: Lanes, half: Lanes) -> Lanes:
    """Maps any number into (-1, 1), and `half` to one half."""
    return value / (magnitude(value) + half)


@inlined
def exponential(value: Lanes) -> Lanes:
    """e ** value, to five digits, for values clamped to +-60."""
    power = clamped(value, -60, 60) * 1.44269504 + 127
    whole = converted(power + 0.5, np.int32)
    rest = (power - converted(whole, np.float32)) * 0.69314718
    series = 1 + rest * (1 + rest * (1 / 2 + rest * (1 / 6 + rest * (1 / 24 + rest * (1 / 120)))))
    return series * reinterpreted(whole << 23, np.float32)


@inlined
def sigmoid(logit: Lanes) -> Lanes:
    return 1 / (1 + exponential(0 - logit))
