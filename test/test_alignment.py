"""Self-alignment, on a rendered rig whose true drift is known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from drive import CAMERA, pair_at, view

from stereo_confidence_ros import Correction, Rejection, Settings, StereoPipeline
from stereo_confidence_ros.rig.corners import Corners, ViewPair
from stereo_confidence_ros.rig.drift import Optics, measure_drift
from stereo_confidence_ros.rig.survey import survey, why_unexplained
from stereo_confidence_ros.rig.warp import warp_parameters, warp_view

SETTINGS = Settings(disparity_range=48, device="cpu")
OPTICS = Optics.of((CAMERA.height, CAMERA.width), CAMERA)
INTRINSICS = np.array([[OPTICS.fx, 0, OPTICS.cx], [0, OPTICS.fy, OPTICS.cy], [0, 0, 1]])
KNOCK = (0.7, -0.6, 0.4)
STEP = 0.15  # metres per frame


@pytest.fixture(scope="module")
def shared_pipeline():
    return StereoPipeline(SETTINGS)


@pytest.fixture
def pipeline(shared_pipeline):
    shared_pipeline.forget_rig()
    return shared_pipeline


def error_of(correction, turn=(0, 0, 0), zoom=0):
    """What is left of a drift, in pixels: the vertical offset, and the shift of the disparities."""
    left_over = np.radians(np.subtract(turn, (correction.pitch, correction.yaw, correction.roll)))
    return OPTICS.offset(np.append(left_over, zoom - correction.zoom)), abs(left_over[1]) * CAMERA.fx


def assert_as_if_aligned(pipeline, frame, metres):
    sound = pipeline.with_settings(SETTINGS)
    sound.forget_rig()
    aligned = sound(*pair_at(metres), CAMERA)
    assert frame.kept_share > 0.9 * aligned.kept_share > 0.5
    assert abs(np.median((frame.disparity - aligned.disparity)[frame.valid & aligned.valid])) < 0.15


def test_the_warp_equals_opencvs():
    image = cv2.GaussianBlur(view((0, 0, 0)), (0, 0), 1)[:77, :331].copy()
    homography = Optics.of(image.shape, None).homography(np.array([0.015, -0.02, 0.025, 0.008]))
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(image, homography, (331, 77), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    found = warp_view(torch.from_numpy(image), torch.from_numpy(warp_parameters(homography))).numpy()
    error = np.abs(found.astype(int) - expected)[10:-10, 10:-10]
    assert error.max() <= 2 and error.mean() < 0.3


def test_a_sound_rig_is_left_alone(pipeline):
    unaligned = StereoPipeline(replace(SETTINGS, self_align=False))
    for number in range(14):
        views = pair_at(STEP * number)
        frame = pipeline(*views, CAMERA)
        assert frame.correction == Correction() and not frame.health and frame.misalignment < 0.1
    np.testing.assert_array_equal(frame.confidence, unaligned(*views, CAMERA).confidence)


@pytest.mark.parametrize("camera", [CAMERA, None])
@pytest.mark.parametrize(("turn", "zoom"), [((0.17, 0, -0.12), 0), ((-0.1, 0, 0), 0.007)])
def test_one_pair_is_enough_for_a_small_drift(pipeline, camera, turn, zoom):
    frame = pipeline(*pair_at(0, turn, zoom), camera)
    assert error_of(frame.correction, turn, zoom)[0] < 0.1 and frame.correction.age == 0
    assert_as_if_aligned(pipeline, frame, 0)


@pytest.mark.parametrize("step", [0, STEP], ids=["standing", "driving"])
@pytest.mark.parametrize("turn", [KNOCK, (0, 0.8, 0)], ids=["all axes", "yaw alone"])
def test_a_knock_is_repaired_in_the_very_frame(pipeline, step, turn):
    for number in range(2):
        pipeline(*pair_at(step * number), CAMERA)
    frame = pipeline(*pair_at(2 * step, turn), CAMERA)
    assert max(error_of(frame.correction, turn)) < 0.15 and frame.correction.age == 0
    assert_as_if_aligned(pipeline, frame, 2 * step)


def test_a_small_yaw_of_a_standing_rig_is_repaired(pipeline):
    pipeline(*pair_at(0), CAMERA)
    assert error_of(pipeline(*pair_at(0, (0, 0.1, 0)), CAMERA).correction, (0, 0.1, 0))[1] < 0.06


def test_a_knock_under_the_lens_cover_is_repaired_in_the_first_frame_after_it(pipeline):
    views = pair_at(0)
    pipeline(*views, CAMERA)
    assert pipeline(views[0] // 64, views[1] // 64, CAMERA).blind
    assert_as_if_aligned(pipeline, pipeline(*pair_at(0, KNOCK), CAMERA), 0)


def test_a_rig_that_starts_far_off_is_blind_until_it_has_driven(pipeline):
    for _ in range(3):
        frame = pipeline(*pair_at(0, KNOCK), CAMERA)
        assert frame.blind and [finding.kind for finding in frame.health] == ["yaw"]
    frames = [pipeline(*pair_at(STEP * number, KNOCK), CAMERA) for number in range(1, 10)]
    assert all(frame.blind or error_of(frame.correction, KNOCK)[1] < 0.5 for frame in frames)
    assert not frames[-1].blind and error_of(frames[-1].correction, KNOCK)[1] < 0.3


def test_a_repaired_rig_sees_again_at_once(pipeline):
    assert pipeline(*pair_at(0, (1, 1, 0.5)), CAMERA).blind
    assert_as_if_aligned(pipeline, pipeline(*pair_at(0), CAMERA), 0)


def test_an_uncertain_yaw_lowers_the_confidence(pipeline, monkeypatch):
    assert pipeline(*pair_at(0, (0.2, 0, 0)), CAMERA).correction.yaw_uncertainty == 0
    views = pair_at(0, (0.33, 0, 0))
    pipeline.forget_rig()
    unsure = pipeline(*views, CAMERA)
    assert 0.5 < unsure.correction.yaw_uncertainty < 0.8
    monkeypatch.setattr("stereo_confidence_ros.rig.alignment.CAUTION", 0)
    pipeline.forget_rig()
    careless = pipeline(*views, CAMERA)
    assert np.median(1 - unsure.confidence) > 1.25 * np.median(1 - careless.confidence)


def test_points_beyond_infinity_prove_a_yaw_or_a_wrong_principal_point(pipeline):
    frame = pipeline(*pair_at(0), replace(CAMERA, cx_right=CAMERA.cx - 12))
    assert frame.blind and frame.health[0].kind == "yaw"


def test_slow_drift_is_followed(pipeline):
    for number in range(120):
        turn = np.array([0.15, 0, -0.2]) * number / 120
        frame = pipeline(*pair_at(STEP * number, turn, 1e-5 * number), CAMERA)
        assert max(error_of(frame.correction, turn, 1e-5 * number)) < 0.15 and not frame.health
    assert frame.correction.offset > 0.7


@pytest.mark.parametrize("downscale", [1, 4])
@pytest.mark.parametrize(
    ("right", "cause"),
    [
        (lambda: view((CAMERA.baseline, 0, -STEP)), "synchronised"),
        (lambda: cv2.undistort(pair_at(0)[1], INTRINSICS, np.array([0.1, 0, 0, 0])), "raw"),
        (lambda: pair_at(0, zoom=0.02)[1], "lens has changed"),
    ],
    ids=["late", "distorted", "zoomed"],
)
def test_views_that_no_drift_explains_are_blind_and_leave_no_trace(pipeline, downscale, right, cause):
    pipeline = pipeline.with_settings(replace(SETTINGS, downscale=downscale))
    pipeline(*pair_at(0), CAMERA)
    frame = pipeline(view((0, 0, 0)), right(), CAMERA)
    assert frame.blind and cause in frame.health[0].message
    assert pipeline(*pair_at(0), CAMERA).correction == Correction()


def test_false_corners_where_outlines_cross_do_not_look_like_a_late_view():
    random = np.random.default_rng(0)
    points = random.uniform(20, (CAMERA.width - 20, CAMERA.height - 20), (100, 2)).T
    disparity = random.uniform(8, 12, 100)
    disparity[:15] = 45
    vertical = random.normal(0, 0.05, 100)

    def finding(offsets):
        corners = Corners(points, points + np.array([-disparity, vertical + offsets]), np.full(100, 0.05))
        return why_unexplained(measure_drift(corners, OPTICS, np.zeros(4), 2), OPTICS)

    assert finding(np.where(disparity > 40, 1.5, 0)) is None
    disparity = random.uniform(5, 45, 100)
    assert "synchronised" in finding(disparity * (points[1] - CAMERA.cy) / 1000).message


def test_without_self_alignment_a_drifted_rig_is_blind(pipeline):
    frame = pipeline.with_settings(replace(SETTINGS, self_align=False))(*pair_at(0, (0.2, 0, 0)), CAMERA)
    assert frame.blind and "self_align" in frame.health[0].message
    assert frame.misalignment == pytest.approx(0.97, abs=0.1) and frame.correction.pitch == 0


def test_a_change_of_settings_keeps_what_is_known_of_the_rig(pipeline):
    pipeline(*pair_at(0), CAMERA)
    pipeline(*pair_at(0, KNOCK), CAMERA)
    changed = pipeline.with_settings(replace(SETTINGS, error_budget=0.03))
    changed.warm_up()
    assert max(error_of(changed(*pair_at(0, KNOCK), CAMERA).correction, KNOCK)) < 0.15


@pytest.mark.parametrize("quality", [None, 90])
def test_pixels_without_an_image_in_either_view_are_unseen(pipeline, quality):
    left, right = pair_at(0)
    y, x = np.indices(left.shape)
    no_left = np.hypot(x - 200, 1.5 * (y - 120)) > 235
    no_right = (y < 30 - np.abs(x - 200) / 4) | (x < 24 - np.abs(y - 120) / 4)
    views = [left * ~no_left, right * ~no_right]
    if quality:
        views = [cv2.imdecode(cv2.imencode(".jpg", each, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0) for each in views]
    frame = pipeline(*views, CAMERA)
    matched = np.rint(x - frame.disparity).astype(int)
    unseen = no_left | (matched < 0) | no_right[y, matched.clip(0)]
    assert (frame.rejection[unseen] == Rejection.UNSEEN).mean() >= (0.95 if quality else 0.9995)
    assert (frame.rejection[~unseen] == Rejection.UNSEEN).mean() < 0.04
    assert np.median(frame.confidence[no_left]) < 1e-6 and frame.valid.mean() == pytest.approx(frame.kept_share)


def test_a_few_false_matches_at_another_depth_do_not_look_like_a_late_view():
    random = np.random.default_rng(0)
    in_left_view = random.uniform((60, 0), (CAMERA.width, CAMERA.height), (100, 2)).T
    shifts = random.normal((-10, 0), (0.5, 0.25), (100, 2)).T
    shifts[:, :4] = [[-45], [1.9]]
    corners = Corners(in_left_view, in_left_view + shifts, np.full(100, 0.05))
    assert why_unexplained(measure_drift(corners, OPTICS, np.zeros(4), 2), OPTICS) is None


@pytest.mark.parametrize("side", [0, 1])
def test_one_soft_view_leaves_enough_corners_to_measure(motorcycle, side):
    views = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (motorcycle.left, motorcycle.right)]
    optics = Optics.of(views[0].shape, None)
    sharp = survey(ViewPair(*views, range(64)), optics, np.zeros(4), 0)
    views[side] = cv2.GaussianBlur(views[side], (0, 0), 3)
    soft = survey(ViewPair(*views, range(64)), optics, np.zeros(4), 0)
    assert soft.support > 0.7 * sharp.support and optics.offset(soft.drift - sharp.drift) < 0.1
