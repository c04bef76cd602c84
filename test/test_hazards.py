"""The default model on scenes that stereo is known to misplace, and on bad days."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from stereo_confidence_ros import Settings, StereoPipeline

SETTINGS = Settings(device="cpu", disparity_range=96, self_align=False)
ROWS = slice(120, 400)
NEAR = 80  # the disparity of the obstacles, before all of the scene


@pytest.fixture(scope="module")
def scene(motorcycle):
    return [np.ascontiguousarray(view[ROWS, :, 1]) for view in (motorcycle.left, motorcycle.right)]


@pytest.fixture(scope="module")
def pipeline():
    return StereoPipeline(SETTINGS)


def first_frame(pipeline, left, right, **changes):
    changed = pipeline.with_settings(replace(SETTINGS, **changes))
    changed.forget_rig()
    return changed(left, right)


def with_obstacle(scene, inside, look, disparity):
    """The views, and the obstacle's pixels in the left one. `inside` and `look` take the left view's x and y."""
    y, x = np.indices(scene[0].shape)
    noise = np.random.default_rng(0)
    views = [
        np.where(inside(x + shift, y), look(x + shift, y), view)
        for view, shift in zip(scene, (0, disparity), strict=True)
    ]
    return [(view + noise.normal(0, 1, view.shape)).round().clip(0, 255).astype(np.uint8) for view in views], inside(
        x, y
    )


@pytest.mark.parametrize(
    ("inside", "level", "disparity", "allowed"),
    [
        (lambda x, y: (y >= 200) & (y < 202), 35, NEAR, 0.1),
        (lambda x, y: (y >= 60) & (y < 70), 150, NEAR, 0.02),
        (lambda x, y: (x % 26 < 6) & (x > 200) & (x < 600), 210, NEAR, 0.02),
        (lambda x, y: (x < 170) & (y > 235) & (y < 265), 70, 300, 0.02),
    ],
    ids=["wire", "bar", "fence", "seen by one camera"],
)
@pytest.mark.parametrize("tolerance", [1, 2, 3])
def test_an_obstacle_does_not_get_a_wrong_depth(pipeline, scene, inside, level, disparity, allowed, tolerance):
    views, obstacle = with_obstacle(scene, inside, lambda x, y: level, disparity)
    frame = first_frame(pipeline, *views, error_tolerance=tolerance)
    misplaced = frame.valid & (np.abs(frame.disparity - disparity) > tolerance)
    assert misplaced[obstacle].mean() <= allowed
    assert frame.kept_share > 0.25


@pytest.mark.parametrize("tolerance", [1, 2, 3])
def test_a_dull_object_at_the_left_edge_gets_no_depth_even_if_as_bright_as_its_background(pipeline, scene, tolerance):
    texture = scene[0].astype(np.float32) - cv2.GaussianBlur(scene[0], (0, 0), 3)
    wall = 60 + 0.5 * texture
    views, finger = with_obstacle(
        [wall, np.roll(wall, -5, 1)], lambda x, y: (x < 70) & (y > 100) & (y < 170), lambda x, y: 60, NEAR
    )
    frame = first_frame(pipeline, *views, error_tolerance=tolerance)
    assert frame.kept_share > 0.8
    assert frame.valid[finger].mean() < 0.35  # its rim shares census windows with the wall


def test_a_textured_panel_keeps_its_depth(pipeline, scene):
    texture = scene[0][::-1]
    views, panel = with_obstacle(
        scene, lambda x, y: (x > 250) & (x < 550) & (y > 40) & (y < 240), lambda x, y: texture[y, x % 700], NEAR
    )
    frame = first_frame(pipeline, *views)
    assert (frame.valid & (np.abs(frame.disparity - NEAR) <= 2))[panel].mean() > 0.9


def noisy(view, deviation):
    noise = np.random.default_rng(int(view.sum())).normal(0, deviation, view.shape)
    return (view + noise).round().clip(0, 255).astype(np.uint8)


def compressed(view):
    return cv2.imdecode(cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, 25])[1], cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize(
    "wear",
    [
        lambda left, right: (noisy(left * 0.2, 2), noisy(right * 0.2, 2)),
        lambda left, right: (cv2.GaussianBlur(left, (0, 0), 2), cv2.GaussianBlur(right, (0, 0), 2)),
        lambda left, right: (cv2.blur(left, (7, 1)), right),
        lambda left, right: (compressed(left), compressed(right)),
    ],
    ids=["dusk", "out of focus", "one view shaken", "compressed"],
)
def test_the_budget_holds_on_a_bad_day(pipeline, motorcycle, wear):
    views = [np.ascontiguousarray(view[..., 1]) for view in (motorcycle.left, motorcycle.right)]
    frame = first_frame(pipeline, *wear(*views))
    kept = frame.valid & np.isfinite(motorcycle.truth)
    assert kept.mean() > 0.1
    wrong = np.abs(frame.disparity - motorcycle.truth) > 2
    assert wrong[kept].mean() <= 1.3 * SETTINGS.error_budget  # for a single frame


@pytest.mark.parametrize(("downscale", "tolerance"), [(2, 1), (2, 2), (4, 3)])
def test_the_budget_holds_for_a_downscaled_match(pipeline, motorcycle, downscale, tolerance):
    frame = first_frame(pipeline, motorcycle.left, motorcycle.right, downscale=downscale, error_tolerance=tolerance)
    kept = frame.valid & np.isfinite(motorcycle.truth)
    assert kept.mean() > 0.1
    assert (np.abs(frame.disparity - motorcycle.truth) > tolerance)[kept].mean() <= SETTINGS.error_budget


def test_a_noisy_slanted_wall_keeps_its_depth_to_one_pixel(pipeline, scene):
    rows, columns = np.indices(scene[0].shape, np.float32)
    truth = 10 + 0.03 * rows
    faint = 0.25 * cv2.GaussianBlur(scene[0].astype(np.float32), (0, 0), 1.5) + 60
    right = cv2.remap(faint, columns + truth, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    frame = first_frame(pipeline, noisy(faint, 2), noisy(right, 2), error_tolerance=1)
    assert (np.abs(frame.disparity - truth) <= 1).mean() > 0.97 and frame.kept_share > 0.7
