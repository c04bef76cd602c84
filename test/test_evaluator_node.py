"""evaluator_node beside stereo_node. Runs where a distribution's message_filters and cv_bridge are."""

from dataclasses import replace

import numpy as np
import pytest

for module in ("rclpy", "message_filters", "cv_bridge", "sensor_msgs_py"):
    pytest.importorskip(module)

from ros_rig import running, values_of  # noqa: E402
from walls import with_noise  # noqa: E402

from stereo_confidence_ros import Settings, StereoPipeline  # noqa: E402
from stereo_confidence_ros.evaluation.metrics import score, summarise  # noqa: E402
from stereo_confidence_ros.nodes.running import make, message_class  # noqa: E402
from stereo_confidence_ros.nodes.sandbox import node_process  # noqa: E402
from stereo_confidence_ros.streams import messages  # noqa: E402


@pytest.mark.parametrize("kind", ["disparity", "depth", "cloud"])
def test_live_scores_are_the_offline_ones_and_go_on_after_time_jumps_back(motorcycle, kind):
    camera = motorcycle.camera
    sample = with_noise(motorcycle)
    depth = camera.depth_at(sample.truth)
    frame = StereoPipeline(Settings(disparity_range=64, error_tolerance=1))(sample.left, sample.right, camera)
    offline = summarise([score(frame, sample.truth, 1, 0.02).figures])
    with (
        running({"error_tolerance": 1, "frozen_after": 0.0}) as rig,
        node_process("evaluator_node", rig.namespace, {"truth": f"true_{kind}"}),
    ):
        rig.open_camera()
        publisher = rig.node.create_publisher(
            message_class(messages.CLOUD if kind == "cloud" else messages.IMAGE), f"true_{kind}", 5
        )

        def send(shift=0):
            head = messages.header(make, rig.send(replace(sample, truth=None), rig.now() + shift), "eye")
            if kind == "cloud":
                publisher.publish(
                    messages.point_cloud(make, head, camera.points(depth), {"x": 0, "y": 1, "z": 2}, False)
                )
            else:
                publisher.publish(
                    messages.image(make, head, np.float32(depth if kind == "depth" else sample.truth), "32FC1")
                )

        status = rig.diagnosis("(measured)", send)
        scored = int(values_of(status)["measured/frames"])
        for name in ("kept", "real_error", "auc"):  # a projected cloud loses the pixels that look hidden
            assert float(values_of(status)[f"measured/{name}"]) == pytest.approx(
                offline[name], rel=0.3 if kind == "cloud" else 1e-3
            )
        rig.until(
            lambda: int(values_of(rig.statuses[-1]).get("measured/frames", 0)) > scored + 30, lambda: send(-(10**12))
        )
