"""Compiling the small loops that inspect a pair on the host, before it goes to the device."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numba

from ..kernels.numba_internals import helper
from ..kernels.runtime.jit import cached

View = Annotated[Any, "uint8", "H W"]

# Sums may be reordered so that they vectorise, but NaN keeps its meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
_compile = partial(numba.njit, nogil=True, **_OPTIONS)


def host_function(function: Callable[..., Any]) -> Any:
    """For a function that Python calls. It is cached on disk."""
    return cached(function, function.__name__, _compile)


def host_helper(function: Callable[..., Any]) -> Any:
    """For a function that only other compiled functions call."""
    return helper(**_OPTIONS)(function)
