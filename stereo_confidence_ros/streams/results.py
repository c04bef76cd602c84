"""A processed pair, and the topics that are made of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..camera import StereoCamera
from ..files.pictures import confidence_picture, disparity_picture
from ..frame import Frame
from ..settings import NodeSettings, Settings
from .messages import CLOUD, DISPARITY, IMAGE, INFO, Make, camera_info, header, image, point_cloud, region
from .obstacles import CLOUD_OUTPUTS, Marker, Obstacles
from .preparation import PreparedPair

MAX_MILLIMETRES = 65535
COSTMAP_TOPICS = ("obstacles", "obstacles/trusted")


@dataclass(frozen=True, eq=False)
class Result:
    """One processed pair, and the messages that can be made of it."""

    stamp: int
    frame_id: str
    prepared: PreparedPair
    frame: Frame
    settings: Settings
    options: NodeSettings
    marker: Marker = field(default_factory=Marker)  # the stream's, which knows the frame before

    @property
    def left(self) -> np.ndarray:
        return self.prepared.left

    @property
    def camera(self) -> StereoCamera | None:
        return self.prepared.camera

    @property
    def calibration_problem(self) -> str:
        return self.prepared.geometry.problem

    def message(self, topic: str, make: Make) -> Any | None:
        """None if the topic is withheld."""
        if ALL_TOPICS[topic].metric and self.camera is None:
            return None
        if topic in COSTMAP_TOPICS and self.frame.withholds_clouds:
            return None
        return ALL_TOPICS[topic].build(self, make, header(make, self.stamp, self.frame_id))

    @property
    def rig(self) -> StereoCamera:
        assert self.camera is not None
        return self.camera

    @cached_property
    def clouds(self) -> Obstacles:
        return Obstacles(self.frame, self.left, self.rig, self.settings, self.options.obstacle_cell)

    @cached_property
    def marks(self) -> np.ndarray:
        """It is cached, because a frame that came twice would confirm its own doubtful points."""
        return self.marker(self.clouds)


def _disparity(result: Result, make: Make, head: Any, filtered: bool) -> Any:
    camera = result.camera
    settings = result.settings
    height, width = result.left.shape[:2]
    offset = np.float32(camera.disparity_offset if camera else 0)
    low = np.float32(settings.min_disparity) - offset
    high = low + np.float32(settings.disparity_range - 1)
    values = result.frame.disparity - offset
    np.clip(values, low, high, out=values)
    if filtered:
        np.copyto(values, low - 1, where=~result.frame.valid)
    return make(
        DISPARITY, header=head, image=image(make, head, values, "32FC1"), f=float(camera.fx if camera else 0),
        t=float(camera.baseline if camera else 0), valid_window=region(make, width, height), min_disparity=float(low),
        max_disparity=float(high), delta_d=1 / 16,
    )  # fmt: skip


def _depth(result: Result, make: Make, head: Any) -> Any:
    depth = result.frame.depth
    if result.options.depth_encoding == "16UC1":
        millimetres = np.rint(depth * 1000)
        depth = np.where(millimetres <= MAX_MILLIMETRES, millimetres, 0).astype(np.uint16)
    return image(make, head, depth, result.options.depth_encoding)


def _depth_error(result: Result, make: Make, head: Any) -> Any:
    per_square_metre = np.float32(result.settings.error_tolerance / result.rig.focal_baseline)
    return image(make, head, np.square(result.frame.depth) * per_square_metre, "32FC1")


def _points(result: Result, make: Make, head: Any) -> Any:
    coloured = result.options.use_color
    slots = {"x": 0, "y": 1, "z": 2}
    if result.options.avoid_point_cloud_padding:
        colour_slot = 3
        floats = 4 if coloured else 3
    else:  # as in PCL, the position and the colour take 16 bytes each
        colour_slot = 4
        floats = 8 if coloured else 4
    points = np.zeros((*result.frame.depth.shape, floats), np.float32)
    result.rig.points(result.frame.depth, points)
    if coloured:
        slots["rgb"] = colour_slot
        packed = cv2.cvtColor(result.left, cv2.COLOR_GRAY2BGRA if result.left.ndim == 2 else cv2.COLOR_RGB2BGRA)
        # With an alpha of 255, many colours would read as NaN and their points be skipped.
        np.bitwise_and(packed.view(np.uint32)[..., 0], 0xFFFFFF, out=points.view(np.uint32)[..., slots["rgb"]])
    return point_cloud(make, head, points, slots, dense=False)


def _obstacles(result: Result, make: Make, head: Any, trusted: bool) -> Any:
    points = result.clouds.trusted if trusted else result.marks
    return point_cloud(make, head, points[None], {"x": 0, "y": 1, "z": 2}, dense=True)


def _info(result: Result, make: Make, head: Any, right: bool = False) -> Any:
    return camera_info(make, head, result.rig, right)


def _view(result: Result, make: Make, head: Any, right: bool = False) -> Any:
    return image(make, head, result.prepared.right if right else result.prepared.left)


def _confidence(result: Result, make: Make, head: Any) -> Any:
    return image(make, head, result.frame.confidence, "32FC1")


def _rejection(result: Result, make: Make, head: Any) -> Any:
    return image(make, head, result.frame.rejection)


def _disparity_preview(result: Result, make: Make, head: Any) -> Any:
    return image(make, head, disparity_picture(result.frame.disparity, result.settings, result.frame.valid))


def _confidence_preview(result: Result, make: Make, head: Any) -> Any:
    return image(make, head, confidence_picture(result.frame.confidence))


class Topic(NamedTuple):
    type: str
    outputs: tuple[str, ...]  # of the frame
    metric: bool  # needs a calibration
    build: Callable[[Result, Make, Any], Any]


# In the order of publishing: what a robot steers by comes first.
TOPICS = {
    "obstacles": Topic(CLOUD, CLOUD_OUTPUTS, True, partial(_obstacles, trusted=False)),
    "obstacles/trusted": Topic(CLOUD, CLOUD_OUTPUTS, True, partial(_obstacles, trusted=True)),
    "depth/camera_info": Topic(INFO, (), True, _info),
    "depth/image": Topic(IMAGE, ("depth",), True, _depth),
    "disparity": Topic(DISPARITY, ("disparity", "valid"), False, partial(_disparity, filtered=True)),
    "confidence": Topic(IMAGE, ("confidence",), False, _confidence),
    "disparity_dense": Topic(DISPARITY, ("disparity",), False, partial(_disparity, filtered=False)),
    "depth/error": Topic(IMAGE, ("depth",), True, _depth_error),
    "depth/rejection": Topic(IMAGE, ("rejection",), False, _rejection),
    "points2": Topic(CLOUD, ("depth",), True, _points),
    "preview/disparity": Topic(IMAGE, ("disparity", "valid"), False, _disparity_preview),
    "preview/confidence": Topic(IMAGE, ("confidence",), False, _confidence_preview),
}
# These exist only while the images are rectified here. The driver's own camera_info keeps the place beside them.
RECTIFIED_TOPICS = {
    "left/image_rect/camera_info": Topic(INFO, (), True, _info),
    "right/image_rect/camera_info": Topic(INFO, (), True, partial(_info, right=True)),
    "left/image_rect": Topic(IMAGE, (), False, _view),
    "right/image_rect": Topic(IMAGE, (), False, partial(_view, right=True)),
}
ALL_TOPICS = TOPICS | RECTIFIED_TOPICS
