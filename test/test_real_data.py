"""Runs when STEREO_DATA names a folder with the data sets below, in their own layouts."""

from dataclasses import replace

import numpy as np
import pytest

from stereo_confidence_ros import Settings, StereoPipeline
from stereo_confidence_ros.datasets import find_pairs
from stereo_confidence_ros.evaluation.evaluate import evaluate
from stereo_confidence_ros.streams.obstacles import CLOUD_OUTPUTS, Marker, Obstacles
from stereo_confidence_ros.streams.preparation import PairPreparer
from stereo_confidence_ros.streams.rig import Presumption


@pytest.mark.parametrize(
    ("name", "tolerance", "search"),
    [("kitti2015", 3, 128), ("kitti2012", 3, 128), ("MiddEval3", 1, 192), ("eth3d", 1, 64)],
)
def test_unseen_scenes_beat_sgbm_and_come_near_the_budget(data, name, tolerance, search):
    pipeline = StereoPipeline(Settings(disparity_range=search, error_tolerance=tolerance))
    summary = evaluate(pipeline, (pair.load() for pair in find_pairs(data / name)[:12])).results["summary"]
    assert summary["wrong_vs_sgbm"] < 0.6 and summary["kept"] > 0.55 and summary["real_error"] < 0.035


@pytest.mark.parametrize("name", ["middlebury2001", "middlebury2003", "middlebury2005", "middlebury2006", "sceneflow"])
def test_the_truth_of_each_set_is_read_at_its_scale(data, name):
    pipeline = StereoPipeline(Settings(disparity_range=144))
    for sample in (pair.load() for pair in find_pairs(data / name)[:7]):
        frame = pipeline(sample.left, sample.right)
        assert np.nanmedian(np.abs(frame.disparity - sample.truth)[frame.valid]) < 0.6, sample.name


def test_a_drive_raises_no_false_alarm(data):
    pipeline = StereoPipeline()
    for sample in (pair.load() for pair in find_pairs(data / "kitti_odometry")):
        assert not pipeline(sample.left, sample.right, sample.camera).health, sample.name


def test_raw_euroc_images_give_one_depth_with_their_own_calibration_and_with_the_ros_files(data):
    ros_files = tuple(data / f"camera_info/euroc/{side}.yaml" for side in ("left", "right"))
    files = find_pairs(data / "euroc")[0]
    assert StereoPipeline()(*files.views()).blind
    samples = files.load(), replace(files, calibration=ros_files).load()
    own, ros = (StereoPipeline()(sample.left, sample.right, sample.camera) for sample in samples)
    assert not own.health and own.misalignment < 0.5 and own.kept_share > 0.5
    assert np.nanmedian(np.abs(own.depth / ros.depth - 1)) < 0.02


def test_the_thing_that_covers_the_right_view_of_euroc_makes_no_phantom(data):
    pipeline = StereoPipeline()
    marker = Marker()
    for sample in (pair.load() for pair in find_pairs(data / "euroc")):
        frame = pipeline(sample.left, sample.right, sample.camera, CLOUD_OUTPUTS)
        marks = marker(Obstacles(frame, sample.left, sample.camera, pipeline.settings, 0.05))
        assert len(marks) > 1000 and marks[:, 2].min() >= 0.9


def test_a_real_calibration_with_a_negative_baseline_gives_no_depth_until_the_images_explain_it(data):
    files = [data / f"camera_info/stereo_cam_cal/{side}.yaml" for side in ("left", "right")]
    blank = np.zeros((480, 640), np.uint8)
    assert "negative" in PairPreparer(files, Presumption())((blank, blank)).geometry.problem
