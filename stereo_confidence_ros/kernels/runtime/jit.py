"""What every kernel needs to know about the compiler and the processor."""

import numpy as np
from llvmlite import binding

from ..numba_internals import CPU_FEATURES, CPU_NAME, CPU_TRIPLE, inlined
from .cache import cached

__all__ = ["CPU_FEATURES", "FLOAT_LANES", "cached", "has_half_precision", "inlined", "reuse_large_allocations"]

FLOAT_LANES = 16 if "+avx512f" in CPU_FEATURES else 8
_HALF_PRECISION_PROBE = """
define <8 x half> @probe(<8 x half> %value) {
  %square = fmul <8 x half> %value, %value
  ret <8 x half> %square
}
"""


def has_half_precision(triple: str = CPU_TRIPLE, name: str = CPU_NAME, features: str = CPU_FEATURES) -> bool:
    """Whether an ARM processor computes in 16-bit floats. Its list of features omits what its name implies."""
    if not triple.startswith("aarch64"):
        return False
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=name, features=features)
    return "fcvt" not in machine.emit_assembly(binding.parse_assembly(_HALF_PRECISION_PROBE))


def reuse_large_allocations() -> None:
    """Freeing one large block makes glibc keep blocks up to that size, so frames stop paying for page faults."""
    np.empty(31 << 20, np.uint8)
