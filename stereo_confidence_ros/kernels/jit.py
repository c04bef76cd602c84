"""Compiling and caching kernels."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.core.registry import cpu_target
from numba.extending import register_jitable

# PyTorch is loaded by now, so Numba's OpenMP layer joins its thread pool. Two pools would spin against each other.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

# Numba's last-resort thread pool aborts the process if two threads launch parallel kernels at once.
_LAUNCH = threading.Lock()
_told = threading.local()

CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
FLOAT_LANES = 16 if "+avx512f" in CPU_FEATURES else 8

_KERNEL_SOURCES = ("kernels/*.py", "matching/*.py", "confidence/*.py", "depth.py", "frame.py")

# A helper that kernels call. Reference counts on arrays would cost more than the work itself.
inlined: Callable[[Callable[..., Any]], Callable[..., Any]] = register_jitable(
    forceinline=True, _nrt=False, error_model="numpy"
)


@cache
def _source_digest() -> str:
    package = Path(__file__).parent.parent
    files = sorted(path for pattern in _KERNEL_SOURCES for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def cached(function: Callable[..., None], name: str, jit: Callable[..., Any]) -> Any:
    """Compiles a kernel on first use, and keeps it on disk under `name`."""
    # Numba only watches the kernel's own file, so the name must change with the helpers that it inlines.
    function.__qualname__ = f"{name}_{_source_digest()}"
    try:
        return jit(function, cache=True)
    except RuntimeError:  # no writable folder: compile at every start
        return jit(function)


@cache
def _threading_layer() -> str:
    limit = torch.get_num_threads()
    numba.get_num_threads()  # starts Numba's pool, which resets the thread count of the OpenMP that PyTorch shares
    torch.set_num_threads(limit)
    return numba.threading_layer()


def cpu_kernel(function: Callable[..., None], name: str) -> Callable[..., None]:
    """A threaded kernel that takes tensors and releases the GIL."""
    compiled = cached(function, name, partial(numba.njit, parallel=True, nogil=True, error_model="numpy"))

    def launch(*arguments: Any) -> None:
        arrays = [argument.numpy() if isinstance(argument, torch.Tensor) else argument for argument in arguments]
        with _LAUNCH if _threading_layer() == "workqueue" else nullcontext():
            if getattr(_told, "threads", 0) != (threads := thread_count()):  # telling Numba takes a lock
                numba.set_num_threads(threads)
                _told.threads = threads
            compiled(*arrays)

    return launch


def thread_count() -> int:
    """PyTorch's thread limit is the one limit."""
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def reuse_large_allocations() -> None:
    """Freeing one large block makes glibc keep blocks up to that size, so frames stop paying for page faults."""
    np.empty(31 << 20, np.uint8)
