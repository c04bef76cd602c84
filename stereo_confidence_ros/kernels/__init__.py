"""What compiled code is written with: SIMD vectors for Numba, and per-pixel stages that run on any device."""
