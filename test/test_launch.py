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
from ros_rig import running
from walls import wall, with_noise

from stereo_confidence_ros.streams.decoding import pixels_of

pytestmark = pytest.mark.skipif(
    "stereo_confidence_ros" not in get_packages_with_prefixes(), reason="needs the package built and sourced"
)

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
    command = ["ros2", "launch", "stereo_confidence_ros", file, f"namespace:={rig.namespace}", *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=rig.log_file, stderr=rig.log_file) as rig.process:
        try:
            yield
        finally:
            rig.process.send_signal(signal.SIGINT)
    assert "process has died" not in rig.log() and "Traceback" not in rig.log(), rig.log()


def test_stereo_launch_takes_namespaces_an_old_parameter_file_and_arguments(tmp_path):
    (tmp_path / "old.yaml").write_text(OLD_PARAMETERS)
    arguments = ["left_namespace:=a", "right_namespace:=b", f"params_file:={tmp_path}/old.yaml", "error_budget:=0.01"]
    with running(start=False) as rig, launched(rig, "stereo.launch.py", *arguments, "approximate_sync:=True"):
        sides = {"left": "a", "right": "b"}
        rig.open_camera(
            names={f"{side}/{t}": f"{sides[side]}/{t}" for side in sides for t in ("image_rect", "camera_info")}
        )
        rig.listen("depth/image")
        depth = rig.outputs(["depth/image"], lambda: rig.send(with_noise(wall())))["depth/image"]
        assert np.nanmedian(pixels_of(depth, "f4")) == pytest.approx(1.5, rel=0.02)
        request = GetParameters.Request(names=["disparity_range", "max_depth", "error_budget", "approximate_sync"])
        search, depth, budget, sync = rig.call(GetParameters, "get_parameters", request).values
        assert (search.integer_value, depth.double_value, budget.double_value, sync.bool_value) == (48, 9, 0.01, True)


def test_demo_launch_gives_a_cloud_of_the_motorcycle():
    pytest.importorskip("skimage")
    with running(start=False) as rig, launched(rig, "demo.launch.py", "rviz:=false", "disparity_range:=64", "rate:=5"):
        rig.listen("points2")
        cloud = rig.until(lambda: rig.received["points2"])[0]
        assert 2 < np.nanmedian(np.frombuffer(cloud.data, "<f4")[2 :: cloud.point_step // 4]) < 4


def test_replay_launch_plays_a_bag_through_both_nodes_and_ends(tmp_path):
    pytest.importorskip("ros2bag")
    entries = edited(recording(20, "/front", wall_with_truth()), "/tf", lambda *_: None)
    bag = write_ros2(tmp_path / "my bag", edited(entries, "rect", lambda topic, image: (f"{topic}_color", image)))
    command = [
        "ros2",
        "launch",
        "stereo_confidence_ros",
        "replay.launch.py",
        f"bag:={bag}",
        f"out:={tmp_path}/out.json",
    ]
    subprocess.run(
        [*command, "rviz:=false", "rate:=0.5", "disparity_range:=64"], stdin=subprocess.DEVNULL, timeout=240, check=True
    )
    measured = json.loads((tmp_path / "out.json").read_text())["measured"]
    assert measured["frames"] >= 5 and measured["kept"] > 0.7 and measured["real_error"] < 0.02
