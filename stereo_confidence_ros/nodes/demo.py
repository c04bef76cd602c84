"""The demo: player_node and stereo_node as two processes, and this one as the robot that listens."""

import os
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from subprocess import Popen
from typing import Any

import numpy as np
import rclpy
from rclpy.node import Node

from ..datasets import Sample
from ..datasets.motorcycle import motorcycle
from ..errors import StereoError
from ..files.pictures import overview
from ..frame import Frame
from ..settings import Settings
from ..streams.decoding import pixels_of, stamp_of
from ..streams.results import TOPICS
from .running import message_class
from .sandbox import isolate, node_process

WATCHED = ("disparity_dense", "confidence", "depth/image")
CAMERA_RATE = 20.0
PATIENCE = 600  # seconds; a first start compiles


@dataclass(frozen=True)
class DemoResult:
    figures: dict[str, str]
    picture: np.ndarray


def _listen(node: Node, processes: list[Popen[Any]], frames: int) -> tuple[dict[str, Any], np.ndarray]:
    """The last frame's messages, and the stamp and arrival time of each whole frame."""
    waiting: dict[int, dict[str, Any]] = defaultdict(dict)
    times = []
    last: dict[str, Any] = {}

    def receive(topic: str, message: Any) -> None:
        waiting[stamp_of(message)][topic] = message
        if len(waiting[stamp_of(message)]) == len(WATCHED):
            times.append((stamp_of(message), node.get_clock().now().nanoseconds))
            last.update(waiting.pop(stamp_of(message)))

    for topic in WATCHED:
        node.create_subscription(message_class(TOPICS[topic].type), topic, partial(receive, topic), 5)
    deadline = time.monotonic() + PATIENCE
    while len(times) < frames:
        if any(process.poll() is not None for process in processes) or time.monotonic() > deadline:
            raise StereoError("The nodes ended or stayed silent. Their log above gives the reason.")
        rclpy.spin_once(node, timeout_sec=0.1)
    return last, np.array(times) / 1e9


def _score(sample: Sample, messages: dict[str, Any], times: np.ndarray) -> DemoResult:
    camera = sample.camera
    truth = sample.truth
    assert camera is not None and truth is not None
    disparity = pixels_of(messages["disparity_dense"].image, "f4") + camera.disparity_offset
    confidence, depth = (pixels_of(messages[topic], "f4") for topic in ("confidence", "depth/image"))
    kept = np.isfinite(depth)
    settings = Settings()
    scored = kept & np.isfinite(truth)
    true_depth = camera.depth_at(truth[scored])
    wrong = np.abs(disparity - truth)[scored] > settings.error_tolerance
    figures = {
        "rate": f"{(len(times) - 1) / (times[-1, 1] - times[0, 1]):.1f} Hz, of the camera's {CAMERA_RATE:.0f}",
        "latency": f"{1000 * np.median(times[:, 1] - times[:, 0]):.1f} ms from the camera's stamp to this process",
        "kept": f"{kept.mean():.1%} of the pixels",
        "wrong": f"{wrong.mean():.2%} of those; the error budget is {settings.error_budget:.0%}",
        "depth error": f"{np.median(np.abs(depth[scored] / true_depth - 1)):.2%} median",
    }
    return DemoResult(figures, overview(sample.left, Frame(0, 0, 0, disparity, confidence, kept, depth)))


def run_demo(frames: int) -> DemoResult:
    sample = motorcycle()
    namespace = f"/demo_{os.getpid()}"
    isolate()
    rclpy.init(args=[], signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    try:
        with (
            node_process("stereo_node", namespace, {"disparity_range": 64, "frozen_after": 0}) as stereo,
            node_process("player_node", namespace, {"rate": CAMERA_RATE}) as player,
        ):
            return _score(sample, *_listen(Node("demo", namespace=namespace), [stereo, player], frames))
    finally:
        rclpy.shutdown()
