"""Every CUDA kernel, with the argument types that the pipeline gives it, compiles to machine code without a GPU."""

from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from reference_sgm import textured_pair

pytest.importorskip("numba_cuda")

from cuda.bindings import nvjitlink
from numba import cuda

from stereo_confidence_ros import Settings, StereoCamera, StereoPipeline
from stereo_confidence_ros.kernels.stage import Stage
from stereo_confidence_ros.matching import match, sgm_cuda
from stereo_confidence_ros.matching.profile import PROFILES


@pytest.fixture(params=[(8, 7), (9, 0)], ids=["orin", "hopper"])
def capability(request, monkeypatch):
    # numba-cuda asks the current device for the target of helper functions, even when given one for the kernel.
    device = SimpleNamespace(compute_capability=request.param)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    return request.param


def signature(arguments):
    values = (value.numpy() if isinstance(value, torch.Tensor) else value for value in arguments)
    return tuple(numba.typeof(np.float32(value) if isinstance(value, float) else value) for value in values)


def machine_code(kernel, types, capability):
    ptx, _ = cuda.compile_ptx(kernel.py_func, types, cc=capability, device=False)
    linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)])
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "kernel.ptx")
    nvjitlink.complete(linker)
    code = bytearray(nvjitlink.get_linked_cubin_size(linker))
    nvjitlink.get_linked_cubin(linker, code)
    nvjitlink.destroy(linker)
    return code


@pytest.mark.parametrize(
    ("name", "count", "with_curve"), [("sgm", 64, False), ("sgm", 128, False), ("sgm_paper", 512, True)]
)
def test_the_matcher_compiles(monkeypatch, capability, name, count, with_curve):
    launches = {}
    monkeypatch.setattr(
        sgm_cuda,
        "launch",
        lambda kernel, _grid, _block, *arguments, **_: launches.update({kernel: signature(arguments)}),
    )
    view = torch.zeros(1, 20, 20, dtype=torch.uint8)
    cues = torch.empty(1, match.CUE_COUNT, 20, 20, dtype=torch.int16)
    curve = torch.empty(1, match.CURVE_COUNT * with_curve, 20, 20, dtype=torch.int32)
    sgm_cuda.fill_planes(PROFILES[name], view, (view, view), 0, count, cues, curve)
    assert len(launches) == 3
    for kernel, types in launches.items():
        assert machine_code(kernel, types, capability).startswith(b"\x7fELF")


def test_the_stages_compile(monkeypatch, capability):
    calls, run = {}, Stage.__call__

    def record(stage, over, *arguments):
        calls[stage] = signature((0, 0, *arguments))
        run(stage, over, *arguments)

    monkeypatch.setattr(Stage, "__call__", record)
    for confidence in ("laf_fast", "mmn"):
        pipeline = StereoPipeline(Settings(device="cpu", confidence=confidence, downscale=2))
        pipeline(*textured_pair(64, 96, 8), StereoCamera(96, 64, 100, 100, 48, 32, 0.1), ["depth", "uncorrected"])
    assert len(calls) >= 12
    for stage, types in calls.items():
        packed = (*types[:2], numba.types.BaseTuple.from_types(types[2:]))
        assert machine_code(stage.cuda_kernel, packed, capability).startswith(b"\x7fELF")
