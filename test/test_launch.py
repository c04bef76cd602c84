"""The installed launch files under the real `ros2 launch`. Runs where launch_ros and a built workspace are sourced."""

import json
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

pytest.importorskip("launch_ros")

from ament_index_python import get_packages_with_prefixes
from bag_files import edited, recording, wall_with_truth, write_ros2
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from ros_rig import running
from walls import wall, with_noise

from stereo_confidence_ros.streams.decoding import pixels_of

pytestmark = pytest.mark.skipif(
    "stereo_confidence_ros" not in get_packages_with_prefixes(), reason="needs the package built and sourced"
)

LAUNCH = ("ros2", "launch", "stereo_confidence_ros")
OLD_PARAMETERS = """
/**/disparity_node:
  ros__parameters: {disparity_range: 48, P1: 200.0}
/**/stereo_node:
  ros__parameters: {max_depth: 9, error_budget: 0.05, weights: ""}
/other_rig/stereo_node:
  ros__parameters: {max_depth: 1}
"""


@contextmanager
def launched(rig, file, *arguments):
    command = [*LAUNCH, file, f"namespace:={rig.namespace}", *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=rig.log_file, stderr=rig.log_file) as rig.process:
        try:
            yield
        finally:
            rig.process.send_signal(signal.SIGINT)
    assert "process has died" not in rig.log() and "Traceback" not in rig.log(), rig.log()


def median_depth_of_the_wall(rig):
    rig.listen("depth/image")
    depth = rig.outputs(["depth/image"], lambda: rig.send(with_noise(wall())))["depth/image"]
    return np.nanmedian(pixels_of(depth, "f4"))


def parameters_of(rig, names):
    values = rig.call(GetParameters, "get_parameters", GetParameters.Request(names=list(names))).values
    return {name: parameter_value_to_python(value) for name, value in zip(names, values, strict=True)}


def test_stereo_launch_takes_namespaces_an_old_parameter_file_and_arguments(tmp_path):
    (tmp_path / "old.yaml").write_text(OLD_PARAMETERS)
    arguments = ["left_namespace:=a", "right_namespace:=b", f"params_file:={tmp_path}/old.yaml", "error_budget:=0.01"]
    renamed = {
        f"{side}/{topic}": f"{namespace}/{topic}"
        for side, namespace in (("left", "a"), ("right", "b"))
        for topic in ("image_rect", "camera_info")
    }
    with running(start=False) as rig, launched(rig, "stereo.launch.py", *arguments, "approximate_sync:=True"):
        rig.open_camera(names=renamed)
        assert median_depth_of_the_wall(rig) == pytest.approx(1.5, rel=0.02)
        expected = {"disparity_range": 48, "max_depth": 9, "error_budget": 0.01, "approximate_sync": True}
        assert parameters_of(rig, expected) == expected


def test_stereo_launch_passes_on_calibration_files_and_the_baseline(tmp_path):
    path = tmp_path / "my calib.txt"
    path.write_text("P0: 300 0 128 0 0 300 64 0 0 0 1 0\nP1: 300 0 128 -60 0 300 64 0 0 0 1 0\n")
    baseline = 2 * wall().camera.baseline
    arguments = [f"calibration:={path}", f"baseline:={baseline}", "disparity_range:=64"]
    with running(start=False) as rig, launched(rig, "stereo.launch.py", *arguments):
        rig.open_camera()
        assert median_depth_of_the_wall(rig) == pytest.approx(3, rel=0.02)
        assert parameters_of(rig, ["calibration"]) == {"calibration": [str(path)]}


def test_demo_launch_gives_a_cloud_of_the_motorcycle():
    pytest.importorskip("skimage")
    with running(start=False) as rig, launched(rig, "demo.launch.py", "rviz:=no", "disparity_range:=64", "rate:=5"):
        rig.listen("points2")
        cloud = rig.until(lambda: rig.received["points2"])[0]
        assert 2 < np.nanmedian(np.frombuffer(cloud.data, "<f4")[2 :: cloud.point_step // 4]) < 4


@pytest.mark.parametrize(
    ("argument", "reason"),
    [("rate:=fast", "not a valid value for rate"), ("rviz:=maybe", "true or false"), ("rviz:=true", "rviz:=false")],
)
def test_a_demo_that_cannot_run_starts_no_node(argument, reason):
    if argument == "rviz:=true" and "rviz2" in get_packages_with_prefixes():
        pytest.skip("needs a computer without RViz")
    command = [*LAUNCH, "demo.launch.py", "rviz:=false", argument]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert reason in result.stdout
    assert "process started" not in result.stdout


@pytest.fixture
def bag(tmp_path):
    pytest.importorskip("ros2bag")
    entries = edited(recording(20, "/front", wall_with_truth()), "/tf", lambda *_: None)
    return write_ros2(tmp_path / "my bag", edited(entries, "rect", lambda topic, image: (f"{topic}_color", image)))


def replay(*arguments):
    command = [*LAUNCH, "replay.launch.py", "rviz:=false", "rate:=0.5", "disparity_range:=64", *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240)


def test_replay_launch_plays_a_bag_through_both_nodes_and_ends(bag, tmp_path):
    result = replay(f"bag:={bag}", f"out:={tmp_path}/out.json")
    assert result.returncode == 0, result.stdout
    measured = json.loads((tmp_path / "out.json").read_text())["measured"]
    assert measured["frames"] >= 5
    assert measured["kept"] > 0.7
    assert measured["real_error"] < 0.02


def test_replay_launch_ends_with_the_reason_if_the_bag_or_the_node_fails(bag):
    for arguments, reason in [
        ([f"bag:={bag}", "left:=/a", "right:=/b"], "/a"),
        ([f"bag:={bag}", "weights:=missing.safetensors"], "missing.safetensors"),
    ]:
        result = replay(*arguments)
        assert result.returncode == 1
        assert reason in result.stdout
