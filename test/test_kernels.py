import subprocess
import sys

import numpy as np
import pytest
import torch

from stereo_confidence_ros.kernels.convolution import PlanarConvolution
from stereo_confidence_ros.kernels.fused import add_enlarged, join_by_softmax, sample_taps
from stereo_confidence_ros.kernels.products import PAIRED
from stereo_confidence_ros.layers import Convolution
from stereo_confidence_ros.matching.scaling import enlarged, shrunk


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (3, 1), (3, 2), (5, 2), (9, 2)])
@pytest.mark.parametrize("size", [(1, 1), (7, 32), (10, 67)])
def test_the_planar_convolution_equals_pytorchs(kernel, stride, size):
    torch.manual_seed(0)
    layer, planes = Convolution(5, 11, kernel, stride).requires_grad_(False), torch.randn(2, 5, *size)
    close = {"atol": 0.03 if PAIRED else 1e-5, "rtol": 0}
    torch.testing.assert_close(PlanarConvolution(layer, rectify=False)(planes), layer(planes), **close)
    torch.testing.assert_close(PlanarConvolution(layer, rectify=True)(planes), layer(planes).relu(), **close)


@pytest.mark.parametrize("size", [(1, 1), (5, 31), (8, 64), (9, 77)])
def test_stages_repeat_the_edge_and_write_every_pixel(size):
    image = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    padded = np.pad(image.astype(int), ((0, size[0] % 2), (0, size[1] % 2)), "edge")
    expected = (padded[::2, ::2] + padded[::2, 1::2] + padded[1::2, ::2] + padded[1::2, 1::2] + 2) // 4
    half = shrunk(torch.from_numpy(image)[None], 2)
    np.testing.assert_array_equal(half[0], expected)
    np.testing.assert_array_equal(
        enlarged(half.float(), 2, size)[0], expected.repeat(2, 0).repeat(2, 1)[: size[0], : size[1]]
    )


def test_a_thread_limit_survives_the_first_kernel():
    program = (
        "import torch, numpy; from stereo_confidence_ros import *; view = numpy.zeros((32, 32), 'u1');"
        "StereoPipeline(Settings(threads=1, device='cpu'))(view, view); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "1"


@pytest.mark.parametrize("size", [(1, 1), (7, 32), (10, 67)])
def test_the_one_pass_forms_equal_those_that_train(size):
    parts, scores = list(torch.randn(3, 2, 5, *size)), 3 * torch.randn(2, 3, *size)
    cases = {
        add_enlarged: (parts[0], parts[1][..., ::2, ::2]),
        join_by_softmax: (parts, scores),
        sample_taps: (parts[0], 2 * scores[:, :1].sigmoid()),
    }
    for step, inputs in cases.items():
        with torch.no_grad():
            fused = step(*inputs)
        torch.testing.assert_close(fused, step(*inputs), atol=2e-4, rtol=0)
