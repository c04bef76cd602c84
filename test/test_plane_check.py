import numpy as np
import pytest
import torch
from torch.nn.functional import avg_pool2d

from stereo_confidence_ros import Settings, StereoPipeline
from stereo_confidence_ros.confidence.estimator import COLUMNS, ROWS, TOLERANCES, in_strips
from stereo_confidence_ros.confidence.plane_check import PlaneCheck, plane_cues
from stereo_confidence_ros.evaluation.metrics import sparsification

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.mark.parametrize("axis", [ROWS, COLUMNS])
def test_strips_with_enough_overlap_give_the_whole_images_result(axis):
    def blurred(inputs):
        return avg_pool2d(inputs[0] * inputs[1], 5, 1, 2)

    inputs = [torch.randn(2, 3, 23, 31), torch.randn(2, 1, 23, 31)]
    torch.testing.assert_close(in_strips(blurred, inputs, axis, length=7, overlap=2), blurred(inputs))
    assert not torch.allclose(in_strips(blurred, inputs, axis, length=7, overlap=1), blurred(inputs))


def test_a_smooth_patch_that_leaves_its_wall_shows_in_the_cues_unless_it_has_its_own_colour():
    wall = (20 + 0.1 * torch.arange(160.0)).expand(1, 1, 120, 160)
    patch = torch.zeros(1, 1, 120, 160)
    patch[..., 40:80, 60:100] = 1
    trust = 1 - 0.4 * patch

    def misfit(colour):
        by_colour = plane_cues(wall + 3 * patch, colour.expand(-1, 3, -1, -1), trust)[15]
        return by_colour[0, 0, 60, 80].item()

    assert misfit(100 + 0 * patch) > 0.65
    assert abs(misfit(100 + 80 * patch)) < 0.1


@torch.no_grad()
def test_a_new_check_changes_nothing_even_in_a_very_wide_image():
    size = (20, 4096)
    logits = 8 * torch.randn(1, len(TOLERANCES), *size)
    checked = PlaneCheck(0)(logits, 500 * torch.rand(1, 1, *size), 255 * torch.rand(1, 3, *size), [])
    torch.testing.assert_close(checked, logits)


def test_the_shipped_check_ranks_the_errors_of_a_real_pair_better(motorcycle):
    crop = np.s_[100:260, 100:500]
    pipeline = StereoPipeline(Settings("sgm_paper", "laf", disparity_range=64, error_tolerance=1, device="cpu"))
    truth = motorcycle.truth[crop]
    known = np.isfinite(truth)

    def area():
        frame = pipeline(motorcycle.left[crop], motorcycle.right[crop])
        return sparsification((np.abs(frame.disparity - truth) > 1)[known], frame.confidence[known]).mean()

    with_check = area()
    pipeline.model.estimator.plane_check = None
    assert with_check < 0.99 * area()
