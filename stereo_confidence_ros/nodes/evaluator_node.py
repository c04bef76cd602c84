"""`evaluator_node`: scores stereo_node's live topics, through the consumers that a distribution brings."""

import json
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cv_bridge import CvBridge, CvBridgeError
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from message_filters import ApproximateTimeSynchronizer, Subscriber, TimeSynchronizer
from rcl_interfaces.srv import GetParameters
from rclpy.clock import Clock, ClockType
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs_py.point_cloud2 import read_points

from ..camera import CameraModel, StereoCamera, camera_of
from ..errors import StereoError
from ..evaluation.metrics import score, summarise
from ..files.outputs import write_whole
from ..frame import Frame
from ..rig.health import SIDES
from ..settings import Checked, setting
from ..streams import messages
from ..streams.decoding import stamp_of
from ..streams.results import TOPICS
from ..streams.rig import fitted_models
from ..streams.transforms import Transforms
from ..streams.truth import TRUTH_TYPES, TruthReader
from .parameters import declare
from .running import ManagedNode, message_class, run

QUEUE = 10
TRANSFORMS_KEPT = 2000  # of each link
INPUTS = ("disparity", "disparity_dense", "confidence")


@dataclass(frozen=True)
class EvaluatorSettings(Checked):
    """What `evaluator_node` scores against."""

    truth: str | None = setting(
        None, "This depth, disparity or PointCloud2 topic is the ground truth. Without one, errors are predicted."
    )
    truth_tolerance: float = setting(
        0.02, "The stamps of a pair and its ground truth differ by at most this many seconds.", limits=(1e-6, 60)
    )
    out: Path | None = setting(None, "The final figures are written to this new JSON file.")


class _RosTruthReader(TruthReader):
    values = staticmethod(CvBridge().imgmsg_to_cv2)

    @staticmethod
    def points(cloud: Any) -> np.ndarray:
        fields = read_points(cloud, ("x", "y", "z"))
        return np.stack([fields[axis].ravel() for axis in "xyz"], 1)


class EvaluatorNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__("evaluator_node")
        self._settings = declare(self, EvaluatorSettings())
        if self._settings.out and (self._settings.out.exists() or not self._settings.out.parent.is_dir()):
            raise StereoError(f"out must name a new file in a folder that exists, not {self._settings.out}.")
        self._sums: dict[str, dict[str, float]] = {"predicted": defaultdict(float), "measured": defaultdict(float)}
        self._transforms = Transforms(TRANSFORMS_KEPT)
        self._problem = ""
        self._last_stamp = 0
        self._truth_sync: Any = None
        self._follows_transforms = False
        self._models: dict[str, CameraModel] = {}
        self._bridge = CvBridge()
        self._inputs = [Subscriber(self, message_class(TOPICS[topic].type), topic) for topic in INPUTS]
        self._inputs[0].registerCallback(self._watch_time)
        self._sync = TimeSynchronizer(self._inputs, QUEUE)
        self._sync.registerCallback(self._on_frame)
        for name in (*SIDES, "depth"):
            self._listen(f"{name}/camera_info", messages.INFO, partial(self._on_info, name))
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(0.1, self._find_truth, clock=steady)
        self.create_timer(1.0, self._report, clock=steady)
        self._promise: tuple[int, float] | None = None
        self._stereo_node = self.create_client(GetParameters, "stereo_node/get_parameters")
        self.create_timer(0.5, self._ask_for_promise, clock=steady)

    def _ask_for_promise(self) -> None:
        """The tolerance and the budget are stereo_node's, which may change them at any time."""

        def remember(future: Any) -> None:
            values = future.result().values if future.result() else []
            if len(values) == 2:
                self._promise = values[0].integer_value, values[1].double_value

        if self._stereo_node.service_is_ready():
            request = GetParameters.Request(names=["error_tolerance", "error_budget"])
            self._stereo_node.call_async(request).add_done_callback(remember)

    def _listen(self, topic: str, kind: str, receive: Any, qos: Any = qos_profile_sensor_data) -> None:
        self.create_subscription(message_class(kind), topic, receive, qos)

    def _on_info(self, name: str, info: Any) -> None:
        self._models[name] = CameraModel.from_message(info)

    def _watch_time(self, message: Any) -> None:
        """A full queue drops its oldest stamp, which is every new message's once a bag has looped."""
        if stamp_of(message) < self._last_stamp:
            for queue in self._sync.queues + (self._truth_sync.queues if self._truth_sync else []):
                queue.clear()
        self._last_stamp = stamp_of(message)

    def _find_truth(self) -> None:
        """Its type and QoS are known only once it is published."""
        if not self._settings.truth or self._truth_sync:
            return
        topic = self.resolve_topic_name(self._settings.truth)
        offers = [offer for offer in self.get_publishers_info_by_topic(topic) if offer.topic_type in TRUTH_TYPES]
        self._problem = "" if offers else f"At present nothing publishes a depth, disparity or cloud on {topic}."
        if offers:
            self._read_truth = _RosTruthReader(topic, self._transforms)
            qos = QoSProfile(depth=QUEUE, reliability=offers[0].qos_profile.reliability)
            truth = Subscriber(self, message_class(offers[0].topic_type), topic, qos_profile=qos)
            self._truth_sync = ApproximateTimeSynchronizer(
                [*self._inputs, truth], QUEUE, self._settings.truth_tolerance
            )
            self._truth_sync.registerCallback(self._on_truth)
            self._listen(messages.info_beside(topic), messages.INFO, partial(self._on_info, "truth"))

    def _follow_transforms(self) -> None:
        """Only for a truth in another frame, as /tf is busy on a robot."""
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._listen("/tf_static", messages.TRANSFORMS, partial(self._transforms.add, static=True), latched)
        self._listen("/tf", messages.TRANSFORMS, self._transforms.add, 100)
        self._follows_transforms = True

    def _frame_of(self, filtered: Any, dense: Any, confidence: Any) -> Frame:
        disparity, kept, certainty = map(self._bridge.imgmsg_to_cv2, (dense.image, filtered.image, confidence))
        valid = kept >= filtered.min_disparity
        expected = float((1 - certainty[valid]).sum() / max(valid.sum(), 1))
        return Frame(0, float(valid.mean()), expected, disparity, certainty, valid)

    def _add(self, kind: str, figures: dict[str, float]) -> None:
        for name, value in (figures | {"frames": 1}).items():
            self._sums[kind][name] += value

    def _on_frame(self, *outputs: Any) -> None:
        frame = self._frame_of(*outputs)
        wrong = frame.kept_share * frame.expected_error
        self._add("predicted", {"kept": frame.kept_share, "kept_and_promised_wrong": wrong})

    def _camera_of(self, disparity: Any) -> StereoCamera | None:
        """With the baseline that stereo_node used. Without the driver's camera_info, the depth's stands in."""
        left, right, depth = (self._models.get(name) for name in (*SIDES, "depth"))
        if not disparity.t:
            return None
        if left and right and left.p[0]:
            return camera_of(
                *fitted_models((left, right), (disparity.image.width, disparity.image.height)), disparity.t
            )
        return camera_of(depth, depth, disparity.t) if depth else None

    def _on_truth(self, filtered: Any, dense: Any, confidence: Any, message: Any) -> None:
        if len({stamp_of(each) for each in (filtered, dense, confidence)}) > 1:
            return
        if message.header.frame_id != dense.header.frame_id and not self._follows_transforms:
            self._follow_transforms()
        if self._promise is None:
            self._problem = f"{self._stereo_node.srv_name} does not answer, so the error_tolerance is unknown."
            return
        frame = self._frame_of(filtered, dense, confidence)
        try:
            self._read_truth.model = self._models.get("truth")
            camera = self._camera_of(dense)
            truth = self._read_truth(message, dense, frame.disparity.shape, camera)
        except (StereoError, CvBridgeError) as error:
            self._problem = str(error)
            return
        self._problem = ""
        truth = truth - (camera.disparity_offset if camera else 0)  # as a DisparityImage has it
        scores = score(frame, truth, *self._promise)
        if scores:
            self._add("measured", scores.figures)

    def _figures(self) -> dict[str, Any]:
        figures = {}
        for kind, sums in self._sums.items():
            if sums:
                means = {name: value / sums["frames"] for name, value in sums.items()}
                figures[kind] = summarise([means]) | {"frames": int(sums["frames"])}
        return figures

    def _verdict(self) -> str:
        figures = self._figures()
        kind, error = ("measured", "real_error") if "measured" in figures else ("predicted", "promised_error")
        if kind not in figures:
            return "no frame has come yet"
        found = figures[kind]
        return f"{found['frames']} frames: {found['kept']:.1%} kept, {found[error] or 0:.2%} of those wrong ({kind})"

    def _report(self) -> None:
        values = [
            KeyValue(key=f"{kind}/{name}", value="none" if value is None else f"{value:.6g}")
            for kind, figures in self._figures().items()
            for name, value in figures.items()
        ]
        level = DiagnosticStatus.WARN if self._problem else DiagnosticStatus.OK
        name = f"{self.get_fully_qualified_name()[1:]}: scores"
        message = self._problem or self._verdict()
        array = DiagnosticArray(status=[DiagnosticStatus(level=level, name=name, message=message, values=values)])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)

    def stop(self) -> None:
        self.get_logger().info("; ".join(filter(None, (self._verdict(), self._problem))))
        if self._settings.out:
            write_whole(self._settings.out, json.dumps(self._figures(), indent=1).encode())


def main() -> int:
    return run(EvaluatorNode)


if __name__ == "__main__":
    sys.exit(main())
