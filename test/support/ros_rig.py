"""A camera and a robot in this process, around a real stereo_node in another."""

import contextlib
import itertools
import os
import tempfile
import time
from collections import defaultdict, deque
from functools import partial
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from raw_rig import PINHOLE
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from walls import wall, with_noise

from stereo_confidence_ros.datasets import Sample
from stereo_confidence_ros.datasets.player import CAMERA_TOPICS, camera_messages
from stereo_confidence_ros.nodes.running import make, message_class
from stereo_confidence_ros.nodes.sandbox import node_process
from stereo_confidence_ros.streams.decoding import pixels_of, stamp_of
from stereo_confidence_ros.streams.messages import model_info
from stereo_confidence_ros.streams.results import TOPICS

WALL = wall()
RAW = Sample("raw", *PINHOLE.views, camera=WALL.camera)
ERROR = b"\x02"
NUMBERS = itertools.count()
PATIENCE = 420  # a first start compiles; no test depends on speed


class Rig:
    def __init__(self, namespace):
        if not rclpy.ok():
            rclpy.init(args=[])
        self.namespace = namespace
        self.node = rclpy.create_node("rig", namespace=namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.received = defaultdict(lambda: deque(maxlen=100))
        self.statuses = deque(maxlen=100)
        self.publishers = {}
        self.process = None
        self.log_file = None
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def _on_diagnostics(self, array):
        self.statuses.extend(status for status in array.status if status.name.startswith(f"{self.namespace[1:]}/"))

    def listen(self, *topics, types=None):
        for topic in topics:
            kind = types[topic] if types else TOPICS[topic].type
            self.node.create_subscription(message_class(kind), topic, partial(self.keep, topic), 10)

    def keep(self, topic, message):
        self.received[topic].append(message)

    def open_camera(self, image_qos=5, info_qos=5, names=None):
        """Starts the driver, or starts it again."""
        for publisher in self.publishers.values():
            self.node.destroy_publisher(publisher)
        self.publishers = {
            topic: self.node.create_publisher(
                message_class(kind), (names or {}).get(topic, topic), info_qos if "info" in topic else image_qos
            )
            for topic, kind in CAMERA_TOPICS.items()
        }

    def now(self):
        return self.node.get_clock().now().nanoseconds

    def send(self, sample, stamp=None, edit=None):
        stamp = self.now() if stamp is None else stamp
        messages = camera_messages(make, sample, stamp, "eye")
        if edit:
            edit(messages)
        for topic, message in messages.items():
            self.publishers[topic].publish(message)
        return stamp

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.executor.spin_once(timeout_sec=max(end - time.monotonic(), 0))

    def until(self, condition, action=None):
        """Repeats the action at 10 Hz until the condition gives something."""
        deadline = time.monotonic() + PATIENCE
        result = condition()
        while not result:
            assert time.monotonic() < deadline, f"timed out; {self.statuses and self.statuses[-1]}\n{self.log()}"
            assert self.process is None or self.process.poll() is None, self.log()
            if action:
                action()
            self.spin(0.1)
            result = condition()
        return result

    def outputs(self, topics, action):
        """The messages of one frame that `action` sends from now on, by topic."""
        stamps = []

        def complete():
            by_stamp = [{stamp_of(message): message for message in self.received[topic]} for topic in topics]
            whole = set(stamps).intersection(*by_stamp)
            return whole and {topic: found[max(whole)] for topic, found in zip(topics, by_stamp, strict=True)}

        return self.until(complete, lambda: stamps.append(action()))

    def diagnosis(self, text, action=None):
        self.statuses.clear()
        return self.until(lambda: next((status for status in self.statuses if text in status.message), None), action)

    def call(self, service, name, request):
        client = self.node.create_client(service, f"stereo_node/{name}")
        self.until(client.service_is_ready)
        self.spin(0.3)  # the answer's way back may be found later than the request's
        future = client.call_async(request)
        self.until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set(self, name, value):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.call(SetParameters, "set_parameters", request).results[0]

    def log(self):
        return Path(self.log_file.name).read_text() if self.log_file else ""


def depth_of(rig, sample=WALL, **sending):
    message = rig.outputs(["depth/image"], lambda: rig.send(with_noise(sample), **sending))["depth/image"]
    return np.nanmedian(pixels_of(message, "f4"))


def with_raw_calibration(sent):
    for side, model in zip(("left", "right"), PINHOLE.models, strict=True):
        sent[f"{side}/camera_info"] = model_info(make, sent[f"{side}/image_rect"].header, model)


def values_of(status):
    return {entry.key: entry.value for entry in status.values}


@contextlib.contextmanager
def running(parameters=None, arguments=(), start=True, node="stereo_node"):
    rig = Rig(f"/rig_{os.getpid()}_{next(NUMBERS)}")
    with contextlib.ExitStack() as stack:
        stack.callback(rig.node.destroy_node)
        rig.log_file = stack.enter_context(tempfile.NamedTemporaryFile())
        if start:
            parameters = {"disparity_range": 64, "device": "cpu"} | (parameters or {})
            process = node_process(node, rig.namespace, parameters, arguments, stdout=rig.log_file, stderr=rig.log_file)
            rig.process = stack.enter_context(process)
        yield rig
