"""The ways of starting stereo_node: parameter files, remappings and the settings that cannot change later."""

import signal
from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from raw_rig import DISTANCE, PINHOLE
from ros_rig import ERROR, RAW, WALL, depth_of, running, values_of, with_raw_calibration
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage
from walls import with_noise

from stereo_confidence_ros.datasets import Sample
from stereo_confidence_ros.files.calibration import write_camera_yaml
from stereo_confidence_ros.nodes.sandbox import node_process
from stereo_confidence_ros.rig.health import SIDES
from stereo_confidence_ros.streams.decoding import decode, pixels_of
from stereo_confidence_ros.streams.results import ALL_TOPICS, RECTIFIED_TOPICS


def test_remapped_compressed_topics_an_old_parameter_file_and_sigterm(tmp_path):
    file = tmp_path / "old.yaml"
    file.write_text(
        "/**:\n  ros__parameters: {P1: 200.0, speckle_size: 100, max_depth: 5, image_transport: compressed}"
    )
    remaps = [part for side in ("left", "right") for part in ("-r", f"{side}/image_rect:=eyes/{side}/grey")]
    unused = tmp_path / "unused.yaml"
    unused.write_text("disparity_node:\n  ros__parameters: {max_depth: 1.0}")
    with running(arguments=["--params-file", str(file), "--params-file", str(unused), *remaps]) as rig:
        rig.open_camera(names={f"{side}/camera_info": f"eyes/{side}/camera_info" for side in ("left", "right")})
        for side in ("left", "right"):
            rig.publishers[f"{side}/image_rect"] = rig.node.create_publisher(
                CompressedImage, f"eyes/{side}/grey/compressed", 5
            )

        def compress(sent):
            for topic in ("left/image_rect", "right/image_rect"):
                content = cv2.imencode(".png", pixels_of(sent[topic], "u1", 3))[1].tobytes()
                sent[topic] = CompressedImage(
                    header=sent[topic].header, format="bgr8; png compressed bgr8", data=content
                )

        assert values_of(rig.diagnosis("idle", lambda: rig.send(WALL, edit=compress)))["rate_hz"] == "0.0"
        rig.listen("depth/image")
        assert depth_of(rig, edit=compress) == pytest.approx(1.5, rel=0.02)
        assert rig.log().count("ignored: P1, speckle_size") == 1
        assert rig.log().count("Nothing in the parameter file") == 1 and f"{unused} applies" in rig.log()
        rig.process.send_signal(signal.SIGTERM)
        assert rig.process.wait(30) == 0
        assert "Traceback" not in rig.log()


def test_raw_images_are_rectified_on_request_and_published():
    with running({"rectify": True}) as rig:
        rig.open_camera(names={f"{side}/image_rect": f"{side}/image_raw" for side in SIDES})
        topics = ["depth/image", *RECTIFIED_TOPICS]
        rig.listen(*topics, types={topic: ALL_TOPICS[topic].type for topic in topics})
        received = rig.outputs(topics, lambda: rig.send(RAW, edit=with_raw_calibration))
        assert np.nanmedian(pixels_of(received["depth/image"], "f4")) == pytest.approx(DISTANCE, rel=0.02)
        assert list(received["right/image_rect/camera_info"].p) == pytest.approx(PINHOLE.models[1].p)

        # Sent back as if they were raw, the published views must show themselves to be rectified.
        rectified = replace(RAW, **{side: decode(received[f"{side}/image_rect"]) for side in SIDES})
        depth_of(rig)  # another calibration in between makes the node look anew
        status = rig.diagnosis("Set rectify to false", lambda: rig.send(rectified, edit=with_raw_calibration))
        assert status.level == ERROR


def test_a_side_by_side_camera_needs_only_its_calibration_files(tmp_path):
    files = [tmp_path / f"{side}.yaml" for side in SIDES]
    for path, model in zip(files, PINHOLE.models, strict=True):
        write_camera_yaml(path, model, path.stem)
    parameters = {"rectify": True, "side_by_side": True, "calibration": list(map(str, files))}
    remaps = ["-r", "left/image_raw:=usb/image_raw", "-r", "left/image_rect:=usb/image_raw"]
    with running(parameters, remaps) as rig:
        rig.open_camera(names={"left/image_rect": "usb/image_raw"})
        rig.listen("depth/image")
        both = Sample("both", np.hstack(PINHOLE.views), np.hstack(PINHOLE.views))
        assert depth_of(rig, both, edit=lambda sent: sent.pop("right/image_rect")) == pytest.approx(DISTANCE, rel=0.02)
        assert rig.node.count_publishers(f"{rig.namespace}/usb/image_raw") == 1  # the node does not feed itself
        rig.diagnosis("ok", lambda: rig.send(with_noise(both), edit=lambda sent: sent.pop("right/image_rect")))


def test_a_looping_bag_on_sim_time_with_qos_overrides(tmp_path):
    file = tmp_path / "qos.yaml"
    with running(start=False) as rig:
        file.write_text(
            f"/**:\n  ros__parameters:\n    qos_overrides.{rig.namespace}/left/image_rect.subscription:\n"
            "      reliability: best_effort"
        )
        with node_process(
            "stereo_node", rig.namespace, {"use_sim_time": True, "disparity_range": 64}, ["--params-file", str(file)]
        ) as process:
            rig.open_camera()
            rig.listen("depth/image")
            clock = rig.node.create_publisher(Clock, "/clock", 5)
            for start in (100, 50):
                stamps = iter(range(start * 10**9, 10**13, 10**8))

                def play(stamps=stamps):
                    return rig.send(
                        with_noise(WALL),
                        next(stamps),
                        lambda sent: clock.publish(Clock(clock=sent["left/image_rect"].header.stamp)),
                    )

                rig.outputs(["depth/image"], play)
            policies = [
                rig.node.get_subscriptions_info_by_topic(f"{rig.namespace}/{side}/image_rect")[
                    0
                ].qos_profile.reliability.name
                for side in ("left", "right")
            ]
            assert policies == ["BEST_EFFORT", "RELIABLE"]
        assert process.returncode == 0  # of Ctrl-C


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"error_budget": 7}, "error_budget must be"), ({"weights": "/no/such"}, "no weight file")],
)
def test_a_bad_start_is_one_line_and_a_failure(parameters, cause):
    with running(parameters) as rig:
        assert rig.process.wait(120) == 1
        assert cause in rig.log() and "Traceback" not in rig.log()
