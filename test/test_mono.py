import json
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from bag_files import recording, wall_with_truth, write_ros2
from walls import wall

from stereo_confidence_ros import Rejection, Settings, StereoCamera, StereoError
from stereo_confidence_ros.cli.main import main
from stereo_confidence_ros.evaluation.mono import depth_scores, true_depth
from stereo_confidence_ros.files.pfm import read_pfm
from stereo_confidence_ros.mono import Lens, MonoEstimator
from stereo_confidence_ros.mono.estimator import rays
from stereo_confidence_ros.mono.networks import MonoNet, RefineNet
from stereo_confidence_ros.networks.backbones import BACKBONES
from stereo_confidence_ros.training.mono_samples import DEPTH, WEIGHT, MonoSample, pseudo_labels

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """Weights that have learned one wall, 1.5 m away, and its bag. Augmentation makes them answer nearer."""
    pytest.importorskip("accelerate")
    folder = tmp_path_factory.mktemp("mono")
    torch.manual_seed(0)
    safetensors.torch.save_file(BACKBONES["resnet18"]().state_dict(), folder / "model.safetensors")
    bag = write_ros2(folder / "bag", recording(2, sample=wall_with_truth()))
    flags = "--width 128 --height 64 --steps 100"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        assert main(["fetch", "resnet18", "--source", str(folder)]) == 0
        assert main(["train", "mono", str(bag), "--out", str(folder / "mine.safetensors"), *flags.split()]) == 0
    return folder / "mine.safetensors"


def test_the_command_writes_metres_at_the_size_of_the_image(weights, tmp_path):
    cv2.imwrite(str(tmp_path / "é.png"), wall().left[:126, :255, ::-1])
    assert main(["mono", str(tmp_path / "é.png"), "--weights", str(weights), "--out", str(tmp_path / "out")]) == 0
    depth, uncertainty = (read_pfm(tmp_path / "out" / name) for name in ("depth.pfm", "uncertainty.pfm"))
    assert depth.shape == (126, 255)
    assert 0.9 < np.median(depth) < 1.6
    assert (uncertainty > 0).all()


def test_another_focal_length_is_rescaled_or_refused(weights):
    estimator = MonoEstimator(weights)
    image = wall().left
    doubled = image.repeat(2, 0).repeat(2, 1)
    same_view, _ = estimator(doubled, estimator.lens_for(doubled, 600))
    np.testing.assert_allclose(cv2.resize(same_view, (256, 128)), estimator(image)[0], rtol=0.03)
    _, seen = estimator.training_camera.resample(image, estimator.lens_for(image, 400))
    assert (seen.width, seen.fx) == (96, 150)
    with pytest.raises(StereoError, match="give its focal length"):
        estimator(doubled)
    with pytest.raises(StereoError, match=r"3\.00 times as wide"):
        estimator(image, estimator.lens_for(image, 100))


def test_without_weights_the_error_says_how_to_train_them():
    with pytest.raises(StereoError, match="stereo-confidence train mono"):
        MonoEstimator(None)


def test_evaluate_scores_monocular_weights(weights, tmp_path):
    pytest.importorskip("matplotlib")
    assert (
        main(["evaluate", str(weights.with_name("bag")), "--mono", str(weights), "--eigen", "--out", str(tmp_path)])
        == 0
    )
    depth, _ = MonoEstimator(weights)(wall().left)
    error = np.nanmean(np.abs(depth / true_depth(wall_with_truth(), eigen=True) - 1))
    reported = json.loads((tmp_path / "results.json").read_text())["summary"]["abs_rel"]
    assert reported < 0.4 and reported == pytest.approx(error, abs=0.03)
    assert "Eigen" in (tmp_path / "report.html").read_text()


def test_the_metrics_on_a_case_worked_by_hand():
    truth = np.full(1000, 10.0)
    depth = truth * np.repeat([1, 1.5], 500)
    knowing, blind = (depth_scores(depth, ranking, truth) for ranking in (depth, np.ones(1000)))
    expected = {"abs_rel": 0.25, "sq_rel": 1.25, "rmse": 12.5**0.5, "rmse_log": np.log(1.5) / 2**0.5, "delta_1": 0.5}
    assert {name: knowing[name] for name in expected} == pytest.approx(expected) and knowing["delta_2"] == 1
    assert knowing["ause_abs_rel"] == 0 and knowing["aurg_abs_rel"] == pytest.approx(0.125, abs=0.005)
    assert blind["aurg_abs_rel"] == pytest.approx(0, abs=0.005) and blind["ause_abs_rel"] > 0.12


def test_the_eigen_option_crops_and_caps():
    sample = wall_with_truth()
    assert np.isfinite(true_depth(sample, eigen=True)).sum() == (126 - 52) * (246 - 9)
    assert np.isnan(true_depth(replace(sample, truth=sample.truth / 60), eigen=True)).all()


def test_refinenet_smooths_only_within_what_looks_alike():
    refine = RefineNet((1,))
    edge = (torch.arange(12) >= 6).float().expand(1, 1, 12, 12)
    torch.nn.init.constant_(refine.guides[0].weight, 1000)
    assert refine(1 + 9 * edge, [0 * edge])[0, 0, 6, 5].item() == pytest.approx(4.6)
    assert refine(1 + 9 * edge, [edge])[0, 0, 6, 5].item() == pytest.approx(0.6)  # three columns of five, unnormalised


def test_the_papers_network_answers_at_full_size_and_all_of_it_learns():
    network = MonoNet(BACKBONES["vgg16"](), 10)
    slopes = torch.from_numpy(rays(Lens(64, 32, 50, 50, 32, 16))).expand(2, -1, -1, -1)
    prediction = network(255 * torch.rand(2, 3, 32, 64), slopes)
    sum(prediction).mean().backward()
    assert prediction.depth.shape == (2, 1, 32, 64)
    # The batch norm that follows most convolutions cancels their biases.
    learning = {name: each for name, each in network.named_parameters() if not name.endswith(".bias")}
    assert [name for name, each in learning.items() if not each.grad.any()] == []


def test_only_pixels_that_both_cameras_saw_within_the_range_become_labels():
    camera = StereoCamera(6, 1, 100, 100, 3, 0, 0.5)
    frame = SimpleNamespace(
        disparity=np.array([[10, 10, 10, 2, 100, 25]], np.float32),
        confidence=np.full((1, 6), 0.75, np.float32),
        rejection=np.array([[Rejection.NONE, Rejection.MASKED, Rejection.UNSEEN, 0, 0, Rejection.UNCERTAIN]]),
    )
    (labels,) = pseudo_labels(frame, camera, Settings(min_depth=1), "none")
    assert labels[:, WEIGHT].tolist() == [0.75, 0, 0, 0, 0, 0.75]
    assert labels[[0, 5], DEPTH].tolist() == [5, 2]


def test_a_resumed_run_keeps_its_scale_unless_the_data_is_another(tmp_path):
    pytest.importorskip("accelerate")
    from stereo_confidence_ros.training.checkpoint import Progress, save_checkpoint
    from stereo_confidence_ros.training.mono import depth_scale
    from stereo_confidence_ros.training.optimiser import Optimiser

    samples = [MonoSample(None, None, np.full((8, 8, 2), [12, 1], np.float16))]
    path = tmp_path / "checkpoint.safetensors"
    assert depth_scale(samples, path) == 12
    model = torch.nn.Linear(1, 1)
    for stored, expected in ((11, 11), (3, 12)):
        save_checkpoint(path, model, Optimiser(model, 0), Progress(), {"scale": stored})
        assert depth_scale(samples, path) == expected


def test_dinov2_is_taken_once_fetched_stays_frozen_and_travels_in_the_weights(weights, tmp_path, monkeypatch):
    published = BACKBONES["dinov2"]().state_dict()
    safetensors.torch.save_file(published, tmp_path / "model.safetensors")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert main(["fetch", "dinov2", "--source", str(tmp_path)]) == 0
    flags = ["--out", str(tmp_path / "mine.safetensors"), "--width", "64", "--height", "64", "--steps", "2"]
    assert main(["train", "mono", str(weights.with_name("bag")), *flags]) == 0
    stored = safetensors.torch.load_file(tmp_path / "mine.safetensors")
    assert all(torch.equal(stored[f"depthnet.encoder.transformer.{name}"], published[name]) for name in published)
    with_cache, _ = MonoEstimator(tmp_path / "mine.safetensors")(wall().left)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    without_cache, _ = MonoEstimator(tmp_path / "mine.safetensors")(wall().left)
    assert (without_cache > 0).all() and np.array_equal(without_cache, with_cache)


def test_the_node_publishes_under_mono_alone_and_nothing_for_a_covered_lens(weights):
    pytest.importorskip("rclpy")
    from ros_rig import running

    from stereo_confidence_ros.nodes.mono_node import OUTPUTS
    from stereo_confidence_ros.streams.decoding import pixels_of

    remap = ["-r", "image_rect:=left/image_rect"]
    with running({"weights": str(weights)}, remap, node="mono_node") as rig:
        rig.open_camera()
        rig.listen(*OUTPUTS, types=OUTPUTS)
        found = rig.outputs(list(OUTPUTS), lambda: rig.send(wall()))
        np.testing.assert_allclose(
            pixels_of(found["mono/depth/image"], "f4"), MonoEstimator(weights)(wall().left)[0], rtol=0.02
        )
        assert found["mono/depth/camera_info"].k[0] == 300 and found["mono/uncertainty"].header.frame_id == "eye"
        published = [name for name, _ in rig.node.get_publisher_names_and_types_by_node("mono_node", rig.namespace)]
        assert {name for name in published if name.startswith(rig.namespace)} == {
            f"{rig.namespace}/{t}" for t in OUTPUTS
        }
        rig.diagnosis("the image is dark", lambda: rig.send(replace(wall(), left=0 * wall().left)))
