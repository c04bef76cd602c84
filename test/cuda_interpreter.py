"""Runs the CUDA matcher in Numba's simulator and holds it to the reference.

The simulator must be chosen before Numba loads, so this is a program: cuda_interpreter.py PROFILE H W FIRST COUNT.
It has no warp instructions; they are modelled here, as the PTX manual defines them.
"""

import os
import sys
import threading

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numpy as np
import torch
from reference_sgm import reference_planes, textured_pair

from stereo_confidence_ros.kernels import warp
from stereo_confidence_ros.matching import match, profile, sgm_cuda

WARPS = {}


def all_lanes(value):
    thread = threading.current_thread()
    key = (thread.blockIdx.x, thread.blockIdx.y, thread.threadIdx.x // 32)
    barrier, values = WARPS.setdefault(key, (threading.Barrier(32, timeout=60), [0] * 32))
    values[thread.threadIdx.x % 32] = int(value)
    barrier.wait()
    gathered = list(values)
    barrier.wait()
    return gathered


def pair_minimum(first, second):
    halves = np.array([first, second], np.uint32).view(np.float16).reshape(2, 2)
    return halves.min(0).view(np.uint32)[0]


def launch(kernel, grid, block, *arguments, shared_bytes=0):
    kernel[grid, block, 0, shared_bytes](*(a.numpy() if isinstance(a, torch.Tensor) else a for a in arguments))


def main(name, height, width, first, count):
    warp.from_lane = lambda value, lane: np.uint32(all_lanes(value)[lane % 32])
    warp.warp_minimum = lambda value: np.uint32(min(all_lanes(value)))
    warp.warp_maximum = lambda value: np.uint32(max(all_lanes(value)))
    warp.warp_sum = lambda value: np.uint32(sum(all_lanes(value)))
    warp.bit_count = lambda value: np.uint32((int(value) & 0xFFFFFFFF).bit_count())
    warp.pair_minimum = pair_minimum
    sgm_cuda.launch = launch
    sys.setswitchinterval(1e-5)  # the simulator waits for its threads in a busy loop

    left, right = textured_pair(height, width, first + min(count, width) // 3)
    cues = torch.empty(1, match.CUE_COUNT, height, width, dtype=torch.int16)
    curve = torch.empty(1, match.CURVE_COUNT, height, width, dtype=torch.int32)
    views = [torch.from_numpy(view)[None] for view in (left, right)]
    sgm_cuda.fill_planes(profile.PROFILES[name], views[0], views, first, count, cues, curve)
    expected_cues, expected_curve = reference_planes(left, right, profile.PROFILES[name], first, count)
    np.testing.assert_array_equal(cues[0], expected_cues)
    np.testing.assert_array_equal(curve[0], expected_curve)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
