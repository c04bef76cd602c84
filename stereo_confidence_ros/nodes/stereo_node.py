"""`stereo_node`: it takes the images of a stereo camera, and publishes depth that can be trusted.

The executor receives and pairs. One thread computes, and two publish, so that a viewer never delays the costmap.
"""

import gc
import os
import sys
import time
from dataclasses import fields
from functools import partial
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType

from ..errors import StereoError
from ..pipeline import StereoPipeline
from ..settings import FIXED_SETTINGS, NodeSettings, Settings
from ..streams.obstacles import warm_up_clouds
from ..streams.preparation import PairPreparer
from ..streams.processor import Processor
from ..streams.results import COSTMAP_TOPICS, RECTIFIED_TOPICS, TOPICS, Result
from ..streams.rig import Presumption
from ..streams.status import Level, Problem, figures_of, problems_of
from ..streams.tally import rig_notes
from .diagnostics import Diagnostics
from .inputs import OVERRIDABLE, StereoInputs
from .parameters import declare, given_parameters
from .running import ManagedNode, make, message_class, run
from .worker import Worker

LIVE_SETTINGS = tuple(field.name for field in fields(Settings) if field.name not in FIXED_SETTINGS)
LIVE_OPTIONS = ("frozen_after", "use_color", "avoid_point_cloud_padding", "depth_encoding", "obstacle_cell")
OUTPUT_DEPTH = 2
# With Python's 5 ms, each of a frame's many kernel calls could wait that long for another thread.
SWITCH_INTERVAL = 2e-4


class StereoNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__("stereo_node")
        self._settings = declare(self, Settings(), LIVE_SETTINGS)
        options = declare(self, NodeSettings(), LIVE_OPTIONS)
        self._mention_ignored_parameters()
        preparer = PairPreparer(options.calibration, Presumption(options.rectify, live=True))
        self._processor = Processor(StereoPipeline(self._settings), options, preparer)
        self._diagnostics = Diagnostics(self, "stereo")
        self._ready = False
        self._damaged = 0
        self._stale_reported = 0
        self._rig_notes: list[str] = []
        self._frame_id = ""
        self._inputs = StereoInputs(self, options, self._on_pair)
        self._outputs = self._create_outputs(options)
        fail = partial(setattr, self, "failure")
        self._compute = Worker("compute", self._process, fail, held=True)
        self._prepare = Worker("prepare", self._switch_to, fail)
        self._costmap = Worker("costmap", self._publish, fail)
        self._others = Worker("publish", self._publish, fail)
        self._prepare.put(self._settings)
        self.add_on_set_parameters_callback(self._on_parameters)
        # These must tick when sim time does not.
        self.create_timer(0.2, self._inputs.follow_publishers, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self.create_timer(1.0, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _create_outputs(self, options: NodeSettings) -> dict[str, Any]:
        # A remapping of image_rect may be left over from before rectify was set. The node must not feed itself.
        images = [each.topic.removesuffix("/compressed") for each in self._inputs.images]
        inputs = {*images, *(f"{image}/camera_info" for image in images)}
        topics = TOPICS | RECTIFIED_TOPICS if options.rectify else TOPICS
        return {
            name: self.create_publisher(
                message_class(topic.type), name, OUTPUT_DEPTH, qos_overriding_options=OVERRIDABLE
            )
            for name, topic in topics.items()
            if self.resolve_topic_name(name) not in inputs
        }

    def stop(self) -> None:
        workers = (self._compute, self._costmap, self._others, self._prepare)
        if not all(worker.close(patience=1.0) for worker in workers):
            os._exit(int(self.failure is not None))  # a compiler cannot be interrupted, nor torn down while it runs

    def _mention_ignored_parameters(self) -> None:
        known = {field.name for kind in (Settings, NodeSettings) for field in fields(kind)}
        known |= {"use_sim_time", "start_type_description_service", "qos_overrides"}
        ignored = sorted(name for name in given_parameters(self) if name.partition(".")[0] not in known)
        if ignored:
            self.get_logger().warning(
                f"These parameters are ignored: {', '.join(ignored)}. The penalties and block-matching parameters "
                "of stereo_image_proc do not apply here. Use error_budget instead."
            )

    def _on_parameters(self, parameters: list[Any]) -> SetParametersResult:
        values = {parameter.name: parameter.value for parameter in parameters}
        try:
            settings = self._settings.changed(values)
            options = self._processor.options.changed(values)
        except StereoError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._processor.options = options
        if settings != self._settings:
            self._settings = settings
            self._prepare.put(settings)
        return SetParametersResult(successful=True)

    def _switch_to(self, settings: Settings) -> None:
        """The old pipeline serves the stream until the new one's kernels are ready."""
        pipeline = self._processor.pipeline.with_settings(settings)
        pipeline.warm_up()
        warm_up_clouds()
        self._processor.pipeline = pipeline
        if not self._ready:
            self.get_logger().info(f"ready: {settings.matcher} with {settings.confidence} on {pipeline.device}")
            gc.freeze()  # else a full collection walks all of PyTorch and Numba, and stalls the stream
            self._ready = True
            self._compute.release()

    def _subscribed(self) -> list[str]:
        return [name for name, publisher in self._outputs.items() if publisher.get_subscription_count()]

    def _on_pair(self, pair: tuple[Any, Any]) -> None:
        topics = self._subscribed()
        if self._inputs.gate.may_be_lag:
            topics = [topic for topic in topics if topic not in COSTMAP_TOPICS]
        if topics:
            self._compute.put((pair, topics, time.monotonic()))

    def _process(self, work: tuple[tuple[Any, Any], list[str], float]) -> None:
        pair, topics, arrived = work
        began = time.monotonic()
        try:
            result = self._processor(pair, tuple(self._inputs.models), topics)
        except StereoError as error:
            self._damaged += 1
            self._diagnostics.note_problem(Problem(Level.ERROR, f"dropped a pair: {error}"))
            return
        seconds = time.monotonic() - began
        clouds = [topic for topic in topics if topic in COSTMAP_TOPICS]
        if clouds:
            self._costmap.put((result, clouds, arrived))
        others = [topic for topic in topics if topic not in COSTMAP_TOPICS]
        if others:
            self._others.put((result, others, arrived))
        self._diagnostics.note_frame(problems_of(result), figures_of(result), seconds)
        self._describe_rig(result)

    def _publish(self, work: tuple[Result, list[str], float]) -> None:
        result, topics, arrived = work
        for topic in topics:
            message = result.message(topic, make)
            if message is not None:
                self._outputs[topic].publish(message)
        self._diagnostics.note_latency(time.monotonic() - arrived)

    def _describe_rig(self, result: Result) -> None:
        notes = rig_notes(result)
        for note in notes:
            if note not in self._rig_notes:
                self.get_logger().info(note)
        self._rig_notes = notes
        if result.frame_id != self._frame_id and "optical" not in result.frame_id:
            self.get_logger().info(
                f"The images' frame {result.frame_id!r} does not look like an optical frame. "
                "Clouds lie on their side unless it has x right, y down and z forward."
            )
        self._frame_id = result.frame_id

    def _report(self) -> None:
        pipeline = self._processor.pipeline
        inputs = self._inputs
        idle = not self._subscribed()
        problems = inputs.problems()
        if idle or any(problem.level == Level.ERROR for problem in problems):
            self._diagnostics.forget_frames()
        if pipeline.device_warning:
            problems.append(Problem(Level.WARN, f"running on the CPU: {pipeline.device_warning}"))
        if not self._ready:
            problems.append(Problem(Level.WARN, "starting: The first start compiles kernels for a minute or more."))
        if inputs.gate.dropped > self._stale_reported:
            problems.append(Problem(Level.WARN, "Some stale pairs are dropped, as they arrive later than max_age."))
        self._stale_reported = inputs.gate.dropped
        counts = {
            "dropped_busy": self._compute.dropped + self._others.dropped + self._costmap.dropped,
            "dropped_stale": inputs.gate.dropped,
            "dropped_damaged": self._damaged,
            "dropped_unpaired": inputs.pairer.unpaired + inputs.pairer.repeated,
        }
        self._diagnostics.report(problems, "idle: nobody subscribes" if idle else "ok", str(pipeline.device), counts)


def main() -> int:
    sys.setswitchinterval(SWITCH_INTERVAL)
    return run(StereoNode)


if __name__ == "__main__":
    sys.exit(main())
