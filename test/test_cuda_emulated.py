"""The CUDA path without a GPU: its kernels become machine code, and their PTX runs on tensors in host memory.

The wide networks' layers run on the CPU, in the half precision that a GPU would use.
Streams and graphs are not covered.
"""

import math
import re
import shutil
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from reference_sgm import assert_narrowed_like_the_reference, layered_pair, reference_planes, textured_pair

pytest.importorskip("numba_cuda")

import ptx
from cuda.bindings import nvjitlink
from numba import cuda

from stereo_confidence_ros import Settings, StereoCamera, StereoPipeline
from stereo_confidence_ros.confidence.laf_fast.network import FastLaf
from stereo_confidence_ros.datasets.scenes import RandomGenerator, photograph, render_scenes
from stereo_confidence_ros.frame import ON_REQUEST, OUTPUTS
from stereo_confidence_ros.kernels.runtime import cuda as cuda_runtime
from stereo_confidence_ros.kernels.runtime.arguments import map_arguments
from stereo_confidence_ros.kernels.runtime.gpu_check import check_pair, confidence_gap
from stereo_confidence_ros.kernels.simd.stage import CUDA_WORKERS
from stereo_confidence_ros.matching import Needs, load_matcher, scaling
from stereo_confidence_ros.matching.profile import PROFILES
from stereo_confidence_ros.networks import layers
from stereo_confidence_ros.rig import masks
from stereo_confidence_ros.rig.warp import warp_parameters, warp_view

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

TURING, ORIN, HOPPER = ARCHITECTURES = (75, 87, 90)
REGISTERS_PER_BLOCK = 65536


def registers_per_thread(text, architecture):
    """Assembles the PTX into machine code."""
    options = [f"-arch=sm_{architecture}", "-verbose", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text.encode(), len(text), "kernel.ptx")
    nvjitlink.complete(linker)
    log = bytearray(nvjitlink.get_info_log_size(linker))
    nvjitlink.get_info_log(linker, log)
    nvjitlink.destroy(linker)
    return int(re.search(rb"[Uu]sed (\d+) registers", log)[1])


@cache
def compiled(kernel, types, block, architecture):
    """Its PTX must also assemble for each later architecture, with few enough registers to be launched."""
    text, _ = cuda.compile_ptx(kernel.py_func, types, cc=divmod(architecture, 10), device=False)
    assert f".target sm_{architecture}" in text
    for target in ARCHITECTURES[ARCHITECTURES.index(architecture) :]:
        assert block * registers_per_thread(text, target) <= REGISTERS_PER_BLOCK
    return text


translated = cache(ptx.Kernel)


def on_host(value):
    return value.detach().numpy() if isinstance(value, torch.Tensor) else value


class HostAsGpu(str):
    type = "cuda"


def prepare_as_for_a_gpu(model, _device, wide=False):
    layers.prepare_for_inference(model, HostAsGpu("cpu"), wide)


@contextmanager
def emulated_gpu(architecture=TURING):
    """Yields a list, to which the PTX of each launch is added."""
    launched = []

    def launch(kernel, grid, block, *arguments, shared_bytes=0):
        arguments = map_arguments(on_host, arguments)
        text = compiled(kernel, tuple(map(numba.typeof, arguments)), block, architecture)
        launched.append(text)
        translated(text)(grid, block, arguments, shared_bytes)

    replacements = {
        "matching.sgm_cuda.launch": launch,  # first, so that it is not imported with the next one in place
        "kernels.runtime.cuda.launch": launch,
        "pipeline.prepare_for_inference": prepare_as_for_a_gpu,
        "confidence.laf_fast.pixel_head.prepare_for_inference": prepare_as_for_a_gpu,
        "confidence.selection.worker_count": lambda _: CUDA_WORKERS,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, replacement in replacements.items():
            patch.setattr(f"stereo_confidence_ros.{name}", replacement)
        patch.setattr(torch.Tensor, "is_cuda", True)
        patch.setattr(torch.Tensor, "is_cpu", False)
        # numba-cuda asks the current device for the target of helper functions, even when given one for the kernel.
        device = SimpleNamespace(compute_capability=divmod(architecture, 10))
        patch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
        yield launched


@pytest.mark.parametrize(
    ("name", "height", "width", "first", "count", "architecture"),
    [
        ("sgm", 131, 75, -3, 16, TURING),  # four bands
        ("sgm", 9, 531, 0, 112, HOPPER),  # more pixels than a block takes at a time
        ("sgm", 1, 1, 0, 128, HOPPER),
        ("sgm", 5, 40, 70, 144, ORIN),
        ("sgm", 7, 300, -200, 272, TURING),
        ("sgm_paper", 67, 41, -1, 48, TURING),
        ("sgm_paper", 30, 5, -1024, 512, ORIN),
    ],
)
def test_the_matcher_equals_the_reference(name, height, width, first, count, architecture):
    pairs = [textured_pair(height, width, first + min(count, width) // 3, seed) for seed in range(2)]
    views = [torch.from_numpy(np.stack(side)) for side in zip(*pairs, strict=True)]
    with emulated_gpu(architecture) as launched:
        match = load_matcher(name).matcher(Needs(curve=True))(*views, first, count)
    text = "".join(launched)
    assert ("shfl.sync.bfly" in text) == (architecture == TURING)
    assert ("redux.sync" in text) == ("min.f16x2" in text) == (architecture != TURING)
    for number, pair in enumerate(pairs):
        cues, curve = reference_planes(*pair, PROFILES[name], first, count)
        np.testing.assert_array_equal(match.cues[number], cues)
        np.testing.assert_array_equal(match.curve[number], curve)


@pytest.mark.parametrize(("height", "width", "first", "count"), [(19, 200, -3, 65), (8, 130, 0, 48)])
def test_a_narrowed_search_equals_the_reference(height, width, first, count):
    pairs = [layered_pair(height, width, first, count, seed) for seed in range(2)]
    views = [torch.from_numpy(np.stack(side)) for side in zip(*pairs, strict=True)]
    with emulated_gpu(HOPPER):
        match = load_matcher("sgm").matcher(Needs(curve=True, halved=True, narrowed=True))(*views, first, count)
    assert assert_narrowed_like_the_reference(match, PROFILES["sgm"]) < 0.9


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_matcher_without_a_curve_equals_the_reference(architecture):
    pair = textured_pair(9, 150, 40)
    with emulated_gpu(architecture):
        match = load_matcher("sgm").matcher(Needs())(*(torch.from_numpy(view)[None] for view in pair), 0, 128)
    np.testing.assert_array_equal(match.cues[0], reference_planes(*pair, PROFILES["sgm"], 0, 128)[0])


def test_the_start_up_check_passes():
    def results():
        return StereoPipeline(Settings(device="cpu")).comparable_results(check_pair(8))

    with emulated_gpu() as launched:
        on_gpu = results()
    assert len(set(launched)) >= 3 + 12  # the matcher's kernels, and the stages
    assert confidence_gap(on_gpu, results()) < 0.01


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"downscale": 2},
        *({"confidence": name} for name in ("laf", "ccnn", "mmn", "pkr", "mdd")),
        {"matcher": "mc_cnn"},
    ],
    ids=str,
)
def test_the_pipeline_agrees_with_the_cpu(changes):
    rng = RandomGenerator.seeded(2)
    views = [view[0].permute(1, 2, 0).numpy() for view in photograph(rng, render_scenes(rng, 1, (70, 141), 32))[:2]]

    def frame():
        pipeline = StereoPipeline(Settings(device="cpu", disparity_range=32, **changes))
        return pipeline(*views, StereoCamera(141, 70, 150, 150, 70, 35, 0.1), OUTPUTS + ON_REQUEST)

    with emulated_gpu():
        on_gpu = frame()
    on_cpu = frame()
    np.testing.assert_array_equal(on_gpu.uncorrected, on_cpu.uncorrected)
    assert np.abs(on_gpu.confidence - on_cpu.confidence).mean() < 0.01
    assert (np.abs(on_gpu.disparity - on_cpu.disparity) < 0.1).mean() > 0.97
    assert np.isclose(on_gpu.depth, on_cpu.depth, 0.02, equal_nan=True).mean() > 0.97


@torch.no_grad()
def test_a_new_laf_fast_rates_its_cells_as_on_the_cpu():
    torch.manual_seed(0)
    estimator = FastLaf().eval()
    views = [torch.from_numpy(view)[None] for view in textured_pair(70, 141, 9)]
    match = load_matcher("sgm").matcher(estimator.needs)(*views, 0, 32)
    with emulated_gpu(HOPPER):
        on_gpu = estimator.rate_cells(match)
    on_cpu = estimator.rate_cells(match)
    assert torch.isclose(on_gpu.surroundings.cells, on_cpu.surroundings.cells, atol=0.02).float().mean() > 0.99


def test_a_drifted_view_with_a_black_corner_is_corrected_and_masked_as_on_the_cpu():
    left, right = (view + 10 for view in textured_pair(40, 141, 5))
    right[:12, 100:] = 0
    homography = np.array([[1, 0.004, 0.7], [-0.004, 1, 1.6], [0, 0, 1]])
    bounds = masks.ImageBounds(*map(torch.from_numpy, masks.image_bounds(left, right, homography)))

    def results():
        corrected = warp_view(torch.from_numpy(right), torch.from_numpy(warp_parameters(homography)))
        disparity = torch.full((1, *left.shape), 5.0)
        no_mask = torch.empty(0, 0, 0, dtype=torch.uint8)
        usability = masks.exclude_unseen(disparity, torch.zeros_like(disparity), no_mask, bounds, torch.zeros(1))
        return corrected.int(), usability[0]

    with emulated_gpu():
        corrected, usability = results()
    cpu_corrected, cpu_usability = results()
    assert (corrected.numpy() != right).mean() > 0.5
    # A CPU's run of columns shares its whole shift, so the two differ a little where that shift changes.
    assert ((corrected - cpu_corrected).abs() <= 1).float().mean() > 0.99
    assert torch.equal(usability, cpu_usability)
    assert usability[5, 110] == masks.UNSEEN
    assert usability[20, 110] == masks.USABLE


def test_the_emulation_notices_a_stray_access():
    @cuda.jit
    def fill(array):
        array[cuda.threadIdx.x] = 1

    with emulated_gpu(), pytest.raises(AssertionError, match="out of bounds"):
        cuda_runtime.launch(fill, (1,), 32, torch.zeros(31))


def test_the_emulation_computes_what_numpy_does():
    table = np.array([3, 1, 4, 1, 5], np.float32)
    limit = np.float32(3)

    def results(value, whole):
        size = abs(value)
        exact = (math.sqrt(size), math.floor(value), math.ceil(value), math.trunc(value), np.int32(value))
        signs = (math.copysign(limit, value), value != limit, math.isnan(value))
        approximate = (math.exp(value), math.log(size + limit), math.tanh(value), math.atan2(value, limit))
        integers = (whole // 7, whole % 7, (whole * 2**33) // (abs(whole) + 1) >> 20, (whole >> 2) & 15)
        return exact, signs, approximate, integers, table[whole % 5]

    on_device = cuda.jit(results, device=True)

    @cuda.jit
    def kernel(values, wholes, out):
        n = cuda.grid(1)
        exact, signs, approximate, integers, entry = on_device(values[n], wholes[n])
        out[n, 0], out[n, 1], out[n, 2], out[n, 3], out[n, 4] = exact
        out[n, 5], out[n, 6], out[n, 7] = signs
        out[n, 8], out[n, 9], out[n, 10], out[n, 11] = approximate
        out[n, 12], out[n, 13], out[n, 14], out[n, 15] = integers
        out[n, 16] = entry

    values = torch.arange(-32, 32) / 4
    wholes = torch.arange(-32, 32) * 37
    out = torch.empty(64, 17)
    with emulated_gpu():
        cuda_runtime.launch(kernel, (2,), 32, values, wholes, out)
    expected = [np.hstack(results(*pair)) for pair in zip(values.tolist(), wholes.tolist(), strict=True)]
    np.testing.assert_allclose(out, expected, rtol=1e-6)


def test_a_cuda_kernel_is_cached_and_survives_a_damaged_file(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    # These steps need a driver.
    monkeypatch.setattr("numba.cuda.codegen.CUDACodeLibrary._ensure_cc", lambda *_: divmod(TURING, 10))
    monkeypatch.setattr("numba.cuda.codegen.JITCUDACodegen.magic_tuple", lambda _: ("a driver", TURING))
    monkeypatch.setattr("numba.cuda.dispatcher._Kernel.bind", lambda _: None)
    monkeypatch.setattr("numba.cuda.dispatcher.CUDADispatcher.add_overload", lambda *_: None)
    images = np.zeros((1, 2, 2), np.uint8)
    signature = tuple(map(numba.typeof, (2, CUDA_WORKERS, (images, images))))

    def comes_from_the_cache():
        kernel = cuda_runtime.stage_kernel(scaling._halve.function, "halve")
        with emulated_gpu():
            kernel.compile(signature)
        return bool(kernel.stats.cache_hits)

    assert not comes_from_the_cache()
    assert comes_from_the_cache()
    (path,) = tmp_path.glob("*.kernel")
    path.write_bytes(b"")
    assert not comes_from_the_cache()
    assert comes_from_the_cache()
