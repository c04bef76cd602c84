from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from stereo_confidence_ros import Rejection, Settings, StereoCamera, StereoError, StereoPipeline
from stereo_confidence_ros.camera import working_range
from stereo_confidence_ros.errors import DeviceError
from stereo_confidence_ros.kernels.runtime.gpu_check import check_pair, confidence_gap
from stereo_confidence_ros.pipeline import _device_inputs

BASE = Settings(disparity_range=64, device="cpu")
VIEW = np.zeros((32, 48), np.uint8)


def run(sample, **changes):
    return StereoPipeline(replace(BASE, **changes))(sample.left, sample.right, sample.camera)


@pytest.fixture(scope="module")
def frame(motorcycle):
    return run(motorcycle)


def wrong_share(frame, truth, tolerance=2):
    scored = frame.valid & ~np.isnan(truth)
    return (np.abs(frame.disparity - truth)[scored] > tolerance).mean()


def test_a_real_pair_gives_right_depth_within_the_budget(frame, motorcycle):
    assert frame.valid.mean() == pytest.approx(frame.kept_share, abs=1e-3) and frame.kept_share > 0.7
    assert wrong_share(frame, motorcycle.truth) < 0.035
    assert np.nanmedian(np.abs(frame.depth * (motorcycle.truth + 31.086) / (994.978 * 0.193001) - 1)) < 0.01
    seen = frame.rejection != Rejection.UNSEEN
    np.testing.assert_array_equal(frame.valid, seen & (frame.confidence >= frame.threshold))
    np.testing.assert_array_equal(np.isnan(frame.depth), frame.rejection != Rejection.NONE)
    assert np.isfinite(frame.disparity).all() and not frame.health and frame.misalignment < 0.5


@pytest.mark.parametrize(
    "changes",
    [
        {"downscale": 2},
        {"downscale": 4, "error_budget": 0.05, "error_tolerance": 3},
        {"min_disparity": -21, "disparity_range": 96},
        {"adaptive_threshold": False},
    ],
    ids=str,
)
def test_disparities_stay_in_input_pixels(motorcycle, changes):
    frame = run(motorcycle, **changes)
    assert frame.disparity.shape == motorcycle.truth.shape and frame.kept_share > 0.15
    assert wrong_share(frame, motorcycle.truth) < 1.5 * frame.expected_error < 0.08


def test_a_tighter_budget_keeps_fewer_and_better_pixels(frame, motorcycle):
    tight = run(motorcycle, error_budget=0.005)
    assert tight.kept_share < frame.kept_share
    assert wrong_share(tight, motorcycle.truth) < wrong_share(frame, motorcycle.truth)


@pytest.mark.parametrize("form", ["10 bits", "16 bits", "big-endian", "strided", "read-only"])
def test_other_forms_of_the_images_give_the_same_frame(frame, motorcycle, form):
    convert = {
        "10 bits": lambda view: view.astype(np.uint16) * 4,
        "16 bits": lambda view: view.astype(np.uint16) * 257,
        "big-endian": lambda view: (view.astype(np.uint16) * 16).astype(">u2"),
        "strided": np.asfortranarray,
        "read-only": lambda view: np.broadcast_to(view, view.shape),
    }[form]
    other = run(replace(motorcycle, left=convert(motorcycle.left), right=convert(motorcycle.right)))
    np.testing.assert_array_equal(other.confidence, frame.confidence)


def test_frames_are_the_callers_also_across_threads(frame, motorcycle):
    pipeline = StereoPipeline(BASE)
    pairs = [(motorcycle.left, motorcycle.right), (motorcycle.left[::-1], motorcycle.right[::-1])] * 2
    with ThreadPoolExecutor(2) as pool:
        frames = list(pool.map(lambda pair: pipeline(*pair), pairs))
    np.testing.assert_array_equal(frames[0].disparity, frame.disparity)
    np.testing.assert_array_equal(frames[2].confidence, frame.confidence)
    assert frames[0].depth is None


@pytest.mark.parametrize("changes", [{}, {"downscale": 2}, {"confidence": "pkr"}, {"matcher": "sgm_paper"}], ids=str)
def test_a_cpu_frame_runs_from_a_tape_that_equals_running_step_by_step(motorcycle, changes):
    pipeline = StereoPipeline(replace(BASE, **changes))
    views = [np.ascontiguousarray(view[:333, :601, 1]) for view in (motorcycle.left, motorcycle.right)]
    pipeline(*views[::-1])
    taped = pipeline(*views)
    inputs = _device_inputs(*views, pipeline.homography, 0)
    stepwise = pipeline._process(list(map(torch.from_numpy, inputs)), None, {"confidence"})
    assert all(pipeline._run._tapes.values()) and taped.threshold == stepwise["figures"][0]
    np.testing.assert_array_equal(taped.confidence, stepwise["confidence"])


def test_only_the_named_outputs_come_back(motorcycle):
    frame = StereoPipeline(BASE)(motorcycle.left, motorcycle.right, motorcycle.camera, outputs=["depth"])
    assert frame.disparity is None and frame.confidence is None and frame.depth.dtype == np.float32


def test_limits_and_the_mask_say_why_there_is_no_depth(frame, motorcycle, tmp_path):
    mask = np.full(motorcycle.truth.shape, 255, np.uint8)
    mask[400:] = 0
    cv2.imwrite(str(tmp_path / "body.png"), mask)
    limited = run(motorcycle, min_depth=2.5, max_depth=4, mask=tmp_path / "body.png")
    assert (limited.rejection[400:] == Rejection.MASKED).all() and not limited.valid[400:].any()
    assert 2.5 <= np.nanmin(limited.depth) < np.nanmax(limited.depth) <= 4
    assert (limited.rejection[limited.valid & (frame.depth < 2.5)] == Rejection.TOO_NEAR).all()
    assert (limited.rejection[limited.valid & (frame.depth > 4)] == Rejection.TOO_FAR).all()
    with pytest.raises(StereoError, match="the mask is 741x500"):
        StereoPipeline(replace(BASE, mask=tmp_path / "body.png"))(VIEW, VIEW)


def test_a_disparity_near_that_of_infinity_is_too_far(motorcycle):
    camera = replace(motorcycle.camera, cx_right=None)
    frame = run(replace(motorcycle, right=np.roll(motorcycle.left, -1, 1), camera=camera))
    assert frame.valid.mean() > 0.5 and np.isfinite(frame.depth).mean() < 0.001
    assert working_range(camera, BASE) == pytest.approx((994.978 * 0.193001 / 63, 994.978 * 0.193001 / 2))


@pytest.mark.parametrize("size", [(16, 16), (17, 19), (16, 700), (333, 16)])
def test_the_smallest_sizes_work(size):
    view = np.random.default_rng(0).integers(0, 255, size, np.uint8)
    frame = StereoPipeline(replace(BASE, downscale=4, disparity_range=16))(view, view)
    assert frame.confidence.shape == size and ((frame.confidence >= 0) & (frame.confidence <= 1)).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((VIEW, VIEW[:, :40]), "48x32 and the right 40x32"),
        ((VIEW.astype(np.float32), VIEW), "uint8 or uint16, not float32"),
        ((VIEW, None), "right image must be a NumPy array"),
        ((np.zeros((32, 48, 4), np.uint8), VIEW), "HxW or HxWx3"),
        ((np.broadcast_to(np.uint8(0), (50_000, 50_000)),) * 2, "sides must be from 16 to 8192"),
        ((VIEW, VIEW, StereoCamera(640, 480, 500, 500, 320, 240, 0.1)), "calibration is for 640x480"),
        ((VIEW, VIEW, None, ["normals"]), "outputs must be"),
    ],
)
def test_bad_input_is_one_clear_error(arguments, cause):
    with pytest.raises(StereoError, match=cause):
        StereoPipeline(BASE)(*arguments)


@pytest.mark.parametrize(
    "changes",
    [
        {"disparity_range": 100},
        {"disparity_range": 528},
        {"error_budget": 0},
        {"error_budget": float("nan")},
        {"error_tolerance": 1.5},
        {"downscale": True},
        {"matcher": "bm"},
        {"device": "gpu"},
        {"adaptive_threshold": "yes"},
        {"min_depth": 5, "max_depth": 2},
    ],
    ids=str,
)
def test_an_illegal_setting_is_named(changes):
    with pytest.raises(StereoError, match=next(iter(changes))):
        Settings(**changes)


def test_the_device_check_passes_an_equal_pipeline_and_no_other():
    def results(**changes):
        return StereoPipeline(replace(BASE, **changes)).comparable_results(check_pair(8))

    assert confidence_gap(results(), results()) == 0
    with pytest.raises(DeviceError, match="matching"):
        confidence_gap(results(), results(min_disparity=1))
    with pytest.raises(DeviceError, match="confidence"):
        confidence_gap(results(confidence="mmn"), results(confidence="lrc"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that cannot work")
def test_only_auto_falls_back_from_a_gpu_that_fails(monkeypatch):
    with pytest.raises(DeviceError, match="cuda:1"):
        StereoPipeline(Settings(device="cuda:1"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    pipeline = StereoPipeline(Settings(device="auto"))
    assert pipeline.device.type == "cpu" and "start-up check" in pipeline.device_warning
