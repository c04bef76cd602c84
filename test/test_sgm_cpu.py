import numpy as np
import pytest
import torch
from reference_sgm import assert_narrowed_like_the_reference, layered_pair, reference_planes, textured_pair

from stereo_confidence_ros.datasets.scenes import RandomGenerator, photograph
from stereo_confidence_ros.datasets.scenes.poles import POLE_RANGE, render_poles
from stereo_confidence_ros.matching import Needs, load_matcher
from stereo_confidence_ros.matching.profile import PROFILES


def match(name, left, right, first, count, **needs):
    views = (torch.from_numpy(view).reshape(-1, *view.shape[-2:]) for view in (left, right))
    return load_matcher(name).matcher(Needs(**needs))(*views, first, count)


def assert_equals_reference(name, height, width, first, count, curve=False):
    left, right = textured_pair(height, width, first + count // 3)
    cues, expected_curve = reference_planes(left, right, PROFILES[name], first, count)
    result = match(name, left, right, first, count, curve=curve)
    np.testing.assert_array_equal(result.cues[0], cues)
    if curve:
        np.testing.assert_array_equal(result.curve[0], expected_curve)


@pytest.mark.parametrize("count", [4, 9, *range(16, 513, 16)])
def test_every_range_equals_the_reference(count):
    assert_equals_reference("sgm", 9, count + 21, -5, count)


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize(
    ("height", "width", "first", "count"),
    [
        (479, 631, 0, 48),
        (101, 67, -40, 64),
        (1, 1, 0, 64),
        (3, 200, 70, 48),
        (53, 5, -1024, 64),
        (7, 150, 3, 144),
        (128, 128, 0, 16),
    ],
)
def test_awkward_sizes_equal_the_reference(name, height, width, first, count):
    assert_equals_reference(name, height, width, first, count, curve=True)


@pytest.mark.parametrize(
    ("height", "width", "first", "count"),
    [(139, 331, 0, 128), (70, 257, -7, 65), (33, 700, 3, 300), (2, 129, 0, 48), (1, 1, 0, 64), (66, 64, -1024, 32)],
)
def test_a_narrowed_search_equals_the_reference(height, width, first, count):
    views = map(np.stack, zip(*(layered_pair(height, width, first, count, seed) for seed in range(2)), strict=True))
    result = match("sgm", *views, first, count, curve=True, halved=True, narrowed=True)
    assert assert_narrowed_like_the_reference(result, PROFILES["sgm"]) < 0.9


def test_a_narrowed_search_keeps_the_thin_poles_that_a_full_one_finds():
    rng = RandomGenerator.seeded(7)
    pairs, poles = render_poles(rng, 12, (160, 384), 3)
    left, right, truth = photograph(rng, pairs)
    views = [view[:, 1].contiguous().numpy() for view in (left, right)]
    found = []
    for narrowed in (False, True):
        disparity = match("sgm", *views, 0, POLE_RANGE, halved=True, narrowed=narrowed).disparity
        found.append(((disparity - truth).abs() < 1.5)[poles].sum())
    assert found[0] > 1000
    assert found[1] > 0.93 * found[0]


def test_threads_and_batches_do_not_change_the_result():
    lefts, rights = map(np.stack, zip(*(textured_pair(150, 90, 7, seed) for seed in range(3)), strict=True))
    together = match("sgm", lefts, rights, 0, 32)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        alone = [match("sgm", left, right, 0, 32).cues for left, right in zip(lefts, rights, strict=True)]
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(together.cues, torch.cat(alone))


def test_half_a_pixel_of_shift_shows_in_the_disparity():
    fine = np.random.default_rng(0).random((60, 404)).astype(np.float32)
    smooth = sum(np.roll(fine, shift, 1) for shift in range(4)) * 63
    left = smooth[:, ::2].astype(np.uint8)
    right = np.roll(smooth, -21, 1)[:, ::2].astype(np.uint8)
    disparity = match("sgm", left, right, 0, 32).disparity[0, :, 32:]
    assert (disparity - 10.5).abs().median() < 0.3


def test_probabilities_descend_and_favour_a_clear_match():
    probabilities = match("sgm", *textured_pair(40, 120, 9), 0, 48, curve=True).probabilities()
    assert (probabilities.diff(dim=1) <= 0).all()
    assert torch.allclose(probabilities.sum(1), torch.ones(1))
    assert probabilities[0, 0, :, 48:].median() > 0.8
