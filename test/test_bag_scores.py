"""Ground truth from a bag's topics, `evaluate` on bags, and `adapt`."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import yaml
from bag_files import PERIOD, START, edited, recording, transform, wall_with_truth, write_ros2
from walls import wall

from stereo_confidence_ros import Settings, StereoCamera, StereoPipeline
from stereo_confidence_ros.bags.pairs import BagRequest
from stereo_confidence_ros.bags.writing import make
from stereo_confidence_ros.cli.main import main
from stereo_confidence_ros.datasets import Sample
from stereo_confidence_ros.datasets.rerender import Template
from stereo_confidence_ros.datasets.sources import open_source
from stereo_confidence_ros.evaluation import peer
from stereo_confidence_ros.evaluation.evaluate import evaluate_all, halved
from stereo_confidence_ros.streams import messages
from stereo_confidence_ros.streams.truth import from_points

pytestmark = pytest.mark.usefixtures("one_thread")

pytest.importorskip("matplotlib")

LIDAR_TO_OPTICAL = (0.5, -0.5, 0.5, 0.5)  # x forward, y left, z up


def grid(xs, ys, zs):
    return np.stack(np.meshgrid(xs, ys, zs), -1).reshape(-1, 3).astype(np.float32)


def truths(path, topic):
    with open_source(path, BagRequest(), topic, 0.02) as source:
        return [sample.truth for sample in source]


def test_a_cloud_is_projected_through_the_transforms_and_the_robots_own_motion(tmp_path):
    """The robot drives at 10 m/s, and the scan is 10 ms older than the pair, from 1 m behind the camera."""
    entries = edited(recording(3), "/tf", lambda *_: None)
    entries.insert(0, ("/tf_static", START, transform(0, "eye", "lidar", (0, 0, -1), LIDAR_TO_OPTICAL)))
    entries += [("/tf", START, transform(START + n * PERIOD, "odom", "eye", (0, 0, n))) for n in (0, 2)]
    points = grid(2.6, np.linspace(-1, 1, 50), np.linspace(-0.3, 0.3, 9))[None]
    head = messages.header(make, START + PERIOD - 10**7, "lidar")
    entries.append(("/scan", START + PERIOD, messages.point_cloud(make, head, points, {"x": 0, "y": 1, "z": 2}, True)))
    first, second, third = truths(write_ros2(tmp_path / "bag", entries), "/scan")
    assert first is None
    assert third is None
    assert np.isfinite(second).sum() > 200
    np.testing.assert_allclose(second[np.isfinite(second)], 20, atol=1e-3)


def test_points_behind_a_sparsely_scanned_object_are_left_out_but_not_the_floor():
    camera = StereoCamera(400, 300, 400, 400, 200, 150, 0.3)
    box = grid(np.arange(-0.5, 0.5, 0.01), np.arange(-0.5, 0.5, 0.05), 2)
    behind = grid(np.arange(-4, 4, 0.05), np.arange(-1, 1, 0.07), 10)
    truth = from_points(np.vstack([box, behind]), np.eye(4), camera)
    assert np.nanmin(truth[60:230, 105:295]) == 60
    assert np.nanmax(truth[:, :90]) == 12
    floor = grid(np.arange(-0.9, 0.9, 0.02), 0.3, np.geomspace(2, 30, 15))
    assert np.isfinite(from_points(floor, np.eye(4), camera)).any(1).sum() == 15


@pytest.mark.parametrize(("frame_id", "size", "value"), [("eye", (128, 256), 1500), ("other", (64, 128), 1000)])
def test_a_depth_image_is_truth_from_this_camera_or_from_another(tmp_path, frame_id, size, value):
    head = messages.header(make, START, frame_id)
    other = StereoCamera(128, 64, 150, 150, 64, 32, 1)
    entries = [
        *recording(1),
        ("/tf_static", START, transform(0, "eye", "other", (0, 0, 0.5))),
        ("/tof/camera_info", START, messages.camera_info(make, head, other)),
        ("/tof/image", START, messages.image(make, head, np.full(size, value, np.uint16), "16UC1")),
    ]
    (truth,) = truths(write_ros2(tmp_path / "bag", entries), "tof/image")
    assert np.nanmin(truth) == np.nanmax(truth) == pytest.approx(20)
    assert np.isfinite(truth).mean() > 0.24  # the other camera has a quarter as many pixels


def evaluate(bag, *flags):
    out = bag.with_name("out")
    assert main(["evaluate", str(bag), "--out", str(out), "--disparity-range", "64", *flags]) == 0
    return json.loads((out / "results.json").read_text()), (out / "report.html").read_text(), out / "parameters.yaml"


def parameters_in(file):
    return yaml.safe_load(file.read_text())["/**/stereo_node"]["ros__parameters"]


def test_without_truth_errors_are_called_predicted_and_names_stay_text(tmp_path, capsys):
    entries = recording(3, "/<script>x")
    topic, time, last_right = entries[-1]
    entries[-1] = (topic, time, replace(last_right, data=np.zeros_like(last_right.data)))
    bag = write_ros2(tmp_path / "<i>bag", entries)
    results, page, parameters = evaluate(bag, "--compare", "downscale=2")
    assert results["errors_are"] == "predicted"
    assert "real_error" not in results["summary"]
    assert "every error figure here is predicted" in page
    assert "median_error_m" not in results["by_distance"][0]

    assert results["compared"]["downscale=2"]["settings"]["downscale"] == 2
    assert results["recommended"] is None
    assert Settings(**parameters_in(parameters)) == Settings(disparity_range=64)
    assert "not measured" in parameters.read_text()

    assert [frame["blind"] for frame in results["frames"]] == [False, False, True]
    assert "right image is dark" in page
    assert "right image is dark" in capsys.readouterr().err
    assert "&lt;script&gt;x/left" in page
    assert "<script" not in page
    assert "<i>" not in page


def test_the_results_are_in_metres_and_kept_pixels_may_have_no_depth(tmp_path, capsys):
    bag = write_ros2(tmp_path / "bag", recording(2, sample=wall_with_truth(error=1)))
    results, page, _ = evaluate(bag, "--compare", "max_depth=1")
    assert results["working_range_m"][0] == pytest.approx(30 / 63)
    assert re.search("working range.* 0.48 m", capsys.readouterr().out)
    assert re.search("working range.* 0.48 m", page)
    (band,) = results["by_distance"]
    assert (band["from_m"], band["to_m"]) == (1, 2)
    assert band["median_error_m"] == pytest.approx(30 / 20 - 30 / 21, rel=0.1)
    assert results["summary"]["depth_share"] == pytest.approx(results["summary"]["kept_share"], abs=0.01)
    limited = results["compared"]["max_depth=1"]["summary"]
    assert limited["kept_share"] > 0.8
    assert limited["depth_share"] < 0.01


def test_compared_runs_share_sgbm_where_they_search_the_same_range(monkeypatch):
    searches = []
    real_sgbm = peer.sgbm_disparity

    def counted_sgbm(left, right, settings):
        searches.append(settings.disparity_range)
        return real_sgbm(left, right, settings)

    monkeypatch.setattr(peer, "sgbm_disparity", counted_sgbm)
    pipeline = StereoPipeline(Settings(disparity_range=64))
    changes = [{}, {"disparity_range": 16}, {"error_budget": 0.01}]
    pipelines = [pipeline.with_settings(replace(pipeline.settings, **change)) for change in changes]
    wide, narrow, strict = (each.results["summary"] for each in evaluate_all(pipelines, [wall_with_truth()] * 2))
    assert searches == [64, 16, 64, 16]
    assert wide["sgbm_wrong"] == strict["sgbm_wrong"] < 0.05
    assert narrow["sgbm_wrong"] == 1


def test_a_sequence_keeps_its_correction_and_unrelated_pairs_start_afresh(motorcycle):
    crop = np.s_[100:340, 100:500]
    sound = Sample("sound", motorcycle.left[crop], motorcycle.right[crop])
    knocked = replace(sound, right=np.roll(motorcycle.right, 3, axis=0)[crop])
    blank = Sample("blank", np.zeros_like(sound.left), np.zeros_like(sound.left))  # it shows nothing to align
    samples = [
        replace(knocked, sequence="a"),
        replace(blank, sequence="a"),
        replace(blank, sequence="b"),
        knocked,
        blank,
    ]
    (evaluation,) = evaluate_all([StereoPipeline(Settings(disparity_range=64))], samples, need_truth=False)
    corrections = [frame["correction"] for frame in evaluation.results["frames"]]
    assert [correction["offset"] for correction in corrections] == pytest.approx([3, 3, 0, 3, 0], abs=0.3)
    assert [correction["age"] for correction in corrections] == [0, 1, None, 0, None]
    assert corrections[0]["pitch"] < 0
    assert "Self-alignment corrected 3 of 5 pairs" in evaluation.results["rig"][-1]


def test_a_halved_sample_has_the_same_depth():
    sample = wall_with_truth()
    sample = replace(sample, camera=replace(sample.camera, cx_right=138))
    half = halved(sample)
    assert (half.camera.height, half.camera.width) == half.left.shape[:2] == (64, 128)
    np.testing.assert_allclose(half.camera.depth_at(half.truth), 1)


def test_the_parameter_file_meets_the_budget_on_the_bags_truth(tmp_path, motorcycle):
    bag = write_ros2(tmp_path / "bag", recording(1, sample=motorcycle))
    results, _, parameters = evaluate(
        bag, "--confidence", "lrc", "--compare", "confidence=laf_fast", "--error-budget", "0.01"
    )
    with open_source(bag, BagRequest()) as source:
        (recorded,) = source  # with the noise that the recording added
    frame = StereoPipeline(Settings(**parameters_in(parameters)))(recorded.left, recorded.right)
    error = np.abs(frame.disparity - motorcycle.truth)[frame.valid & np.isfinite(motorcycle.truth)]
    assert results["recommended"]["run"] == "confidence=laf_fast"
    assert (error > 2).mean() <= 0.01
    assert (error > 2).mean() == pytest.approx(results["recommended"]["error"], abs=2e-4)


def test_no_parameter_file_is_written_if_nothing_meets_the_budget(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/parameters.yaml").write_text("from an earlier run")
    bag = write_ros2(tmp_path / "bag", recording(2, sample=wall_with_truth(error=5)))
    results, page, parameters = evaluate(bag, "--overwrite")
    assert results["summary"]["real_error"] > 0.9
    assert "No setting" in page
    assert not parameters.exists()


def test_a_rendered_view_agrees_with_its_truth_and_does_not_copy_the_noise():
    random = np.random.default_rng(0)
    sample = wall()
    scene = np.where(np.arange(128)[:, None] < 64, 100, np.stack([sample.left, sample.right])[..., 0])
    left, right = (scene + random.normal(0, 5, scene.shape)).clip(0, 255).astype(np.uint8)
    template = Template.of(left, right, np.full(left.shape, 20, np.float32), np.ones(left.shape, np.float32))
    made = template.render(left.shape, (0, 64), random)
    shift = round(float(np.median(made.truth)))

    def likeness(rows, disparity):
        left_part = made.left[rows, 60:200]
        right_part = made.right[rows, 60 - disparity : 200 - disparity]
        return np.corrcoef(left_part.ravel(), right_part.ravel())[0, 1]

    assert likeness(np.s_[80:], shift) > 0.85 > likeness(np.s_[80:], shift + 2) + 0.5
    assert likeness(np.s_[:48], shift) < 0.15
    assert made.right[:48, 60:200].std() == pytest.approx(5, rel=0.25)


def test_adapt_writes_weights_that_load_and_refuses_a_regression(tmp_path, motorcycle, monkeypatch, capsys):
    pytest.importorskip("accelerate")
    from stereo_confidence_ros.training import adapt

    crop = Sample("crop", motorcycle.left[200:296, :320], motorcycle.right[200:296, :320], camera=wall(320, 96).camera)
    bag = write_ros2(tmp_path / "bag", recording(5, sample=crop))
    out = tmp_path / "mine.safetensors"
    command = ["adapt", str(bag), "--out", str(out), "--disparity-range", "64", "--minutes", "0.01"]
    monkeypatch.setattr("stereo_confidence_ros.training.trainer.rate_factor", lambda _: 1)  # time for few steps only
    monkeypatch.setattr(adapt, "LEARNING_RATE", 0.3)
    assert main(command) == 1
    assert "refused" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [bag]
    monkeypatch.setattr(adapt, "LEARNING_RATE", 1e-6)
    assert main(command) == 0
    assert "working range" in capsys.readouterr().out
    shipped, mine = (StereoPipeline(Settings(weights=file))(crop.left, crop.right) for file in (None, out))
    assert 0 < np.abs(shipped.confidence - mine.confidence).mean() < 0.02


def test_adapt_says_why_a_blind_rig_cannot_be_used(tmp_path, capsys):
    pytest.importorskip("accelerate")
    covered = replace(wall(), right=np.zeros_like(wall().right))
    bag = write_ros2(tmp_path / "bag", recording(5, sample=covered))
    assert main(["adapt", str(bag), "--out", str(tmp_path / "out"), "--disparity-range", "64"]) == 1
    assert re.search("In 5 of 5 pairs.*right image is dark", capsys.readouterr().err)


@pytest.mark.parametrize("matcher", ["mc_cnn", "amsn"])
def test_a_learned_matcher_runs_through_evaluate(tmp_path, matcher):
    results, _, _ = evaluate(write_ros2(tmp_path / "bag", recording(1, sample=wall_with_truth())), "--matcher", matcher)
    assert results["summary"]["kept"] > 0.6
    assert results["summary"]["real_error"] < 0.02
