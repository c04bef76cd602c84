import os
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import numpy as np
import pytest
import torch

from stereo_confidence_ros.kernels.nn import fused
from stereo_confidence_ros.kernels.nn.convolution import PlanarConvolution
from stereo_confidence_ros.kernels.nn.products import BFLOAT, PAIRED
from stereo_confidence_ros.kernels.nn.winograd import WinogradConvolution
from stereo_confidence_ros.kernels.runtime.jit import CPU_FEATURES, has_half_precision
from stereo_confidence_ros.matching.scaling import downsample, upsample, upsample_disparity
from stereo_confidence_ros.networks.layers import Convolution


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (3, 1), (3, 2), (5, 2), (9, 2)])
@pytest.mark.parametrize("size", [(1, 1), (7, 32), (10, 67), (3, 40)])
def test_the_planar_convolution_equals_pytorchs(kernel, stride, size):
    torch.manual_seed(0)
    layer = Convolution(5, 11, kernel, stride).requires_grad_(False)
    planes = torch.randn(2, 5, *size)
    close = {"atol": 0.03 if BFLOAT else 0.01 if PAIRED else 1e-5, "rtol": 0}
    torch.testing.assert_close(PlanarConvolution(layer, relu=False)(planes), layer(planes), **close)
    torch.testing.assert_close(PlanarConvolution(layer, relu=True)(planes), layer(planes).relu(), **close)


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (7, 16), (5, 17), (10, 67), (3, 40), (4, 96)])
def test_the_winograd_convolution_equals_pytorchs(size):
    torch.manual_seed(0)
    layer = Convolution(5, 11, 3).requires_grad_(False)
    planes = torch.randn(2, 5, *size)
    close = {"atol": 0.05 if BFLOAT else 0.015 if PAIRED else 1e-5, "rtol": 0}
    torch.testing.assert_close(WinogradConvolution(layer, relu=False)(planes), layer(planes), **close)
    torch.testing.assert_close(WinogradConvolution(layer, relu=True)(planes), layer(planes).relu(), **close)


@pytest.mark.parametrize("size", [(1, 1), (5, 31), (8, 64), (9, 77)])
def test_stages_repeat_the_edge_and_write_every_pixel(size):
    image = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    padded = np.pad(image.astype(int), ((0, size[0] % 2), (0, size[1] % 2)), "edge")
    expected = (padded[::2, ::2] + padded[::2, 1::2] + padded[1::2, ::2] + padded[1::2, 1::2] + 2) // 4
    half = downsample(torch.from_numpy(image)[None], 2)
    np.testing.assert_array_equal(half[0], expected)
    np.testing.assert_array_equal(
        upsample(half.float(), 2, size)[0], expected.repeat(2, 0).repeat(2, 1)[: size[0], : size[1]]
    )


@pytest.mark.parametrize("factor", [2, 4])
def test_an_enlarged_disparity_follows_slopes_and_keeps_edges(factor):
    y, x = np.indices((48, 96), np.float32)
    truth = 0.3 * y - 0.1 * x + 20 + 30 * (x >= 48)
    small = torch.from_numpy(truth.reshape(48 // factor, factor, -1, factor).mean((1, 3)) / factor).float()
    error = np.abs(upsample_disparity(small[None], factor, truth.shape)[0].numpy() - truth)
    assert error[8:-8, 8:40].max() < 1e-4 and error[8:-8, 56:-8].max() < 1e-4
    assert error.max() < 0.2 * factor


def test_a_thread_limit_survives_the_first_kernel():
    program = (
        "import torch, numpy; from stereo_confidence_ros import *; view = numpy.zeros((32, 32), 'u1');"
        "StereoPipeline(Settings(threads=1, device='cpu'))(view, view); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "1"


@pytest.mark.parametrize("size", [(1, 1), (7, 32), (10, 67)])
def test_the_one_pass_forms_equal_those_that_train(size):
    torch.manual_seed(0)
    parts = list(torch.randn(3, 2, 5, *size))
    scores = 3 * torch.randn(2, 3, *size)
    norm = torch.nn.BatchNorm2d(5).eval().requires_grad_(False)
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        values.uniform_(0.5, 2)
    cases = [
        (fused.add_upsampled, parts[0], parts[1][..., ::2, ::2]),
        (fused.concatenate_by_softmax, parts, scores),
        (fused.sample_taps, parts[0], 2 * scores[:, :1].sigmoid()),
        (fused.concatenate, [parts[0], scores]),
        (fused.logistic, scores[:, :1].contiguous(), 2.0),
        (fused.logistic, scores[:, :1].contiguous(), 1.0, True),
        (lambda own, other: fused.add_norm_relu(own.clone(), other, norm), parts[0], parts[1]),
        (fused.blended, scores[:, :1], scores, parts[0]),
        (fused.linear_of_means, parts[0], norm.weight, norm.bias[:1]),
        (fused.rescaled, scores[:, 0].contiguous(), norm.bias[:2], norm.weight[:1]),
    ]
    for step, *inputs in cases:
        with torch.no_grad():
            in_one_pass = step(*inputs)
        torch.testing.assert_close(in_one_pass, step(*inputs), atol=3e-4, rtol=0)


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[1] / "docs/kernels.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {"__name__": __name__}
    exec(example, names)
    assert names["jumps"].sum() == 3


def test_only_one_file_imports_numbas_internals():
    package = Path(fused.__file__).parents[2]
    internal = re.compile(r"numba\.(core|np|extending)\b|from numba import .*\b(core|np|extending)\b")
    assert [path.name for path in package.rglob("*.py") if internal.search(path.read_text())] == ["numba_internals.py"]


@pytest.mark.skipif("+avx512bf16" not in CPU_FEATURES, reason="this processor takes the fixed-point path anyway")
def test_with_avx2_alone_matching_is_exact_and_the_network_agrees():
    chosen = (
        "test_the_planar or test_fast_inference and laf_fast or test_every_range or 101-67--40-64-sgm and not paper"
    )
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, Path(__file__).parent],
        env=os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+sse2"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("name", "expected"), [("cortex-a72", False), ("cortex-a76", True), ("cortex-a78ae", True)])
def test_half_precision_is_known_from_the_name_of_an_arm_processor(name, expected):
    llvmlite.binding.initialize_all_targets()
    llvmlite.binding.initialize_all_asmprinters()
    assert has_half_precision("aarch64-unknown-linux-gnu", name, "+neon") == expected
