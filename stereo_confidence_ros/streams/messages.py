"""The content of every topic. A `Make` builds a message from its type name and fields, for rclpy or for a bag."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..camera import CameraModel, Lens, StereoCamera, model_of
from ..files.pictures import confidence_picture, disparity_picture
from ..frame import Frame
from ..settings import NodeSettings, Settings
from .obstacles import CLOUD_OUTPUTS, Marker, Obstacles
from .preparation import PreparedPair

Make = Callable[..., Any]
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
DISPARITY = "stereo_msgs/msg/DisparityImage"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
FLOAT32 = 7  # a PointField's datatype
MAX_MILLIMETRES = 65535
COSTMAP_TOPICS = ("obstacles", "obstacles/trusted")


def info_beside(image_topic: str) -> str:
    """A camera's calibration is the sibling of its images."""
    return f"{image_topic.removesuffix('/compressed').rpartition('/')[0]}/camera_info"


def info_topics_of(image_topic: str) -> list[str]:
    """Where drivers put a camera's calibration: beside its images, below them, or where RealSense Viewer does."""
    image = image_topic.removesuffix("/compressed")
    places = [info_beside(image), f"{image}/camera_info"]
    if image.endswith("/image/data"):
        places.append(f"{image.removesuffix('/image/data')}/info/camera_info")
    return places


def header(make: Make, stamp: int, frame_id: str) -> Any:
    time = make("builtin_interfaces/msg/Time", sec=stamp // 10**9, nanosec=stamp % 10**9)
    return make("std_msgs/msg/Header", stamp=time, frame_id=frame_id)


def _as_bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def image(make: Make, head: Any, pixels: np.ndarray, encoding: str = "") -> Any:
    """The encoding defaults to mono or RGB of the array's depth."""
    height, width = pixels.shape[:2]
    data = _as_bytes(pixels)
    encoding = encoding or f"{'mono' if pixels.ndim == 2 else 'rgb'}{8 * pixels.itemsize}"
    return make(
        IMAGE,
        header=head,
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=0,
        step=len(data) // height,
        data=data,
    )


def _region(make: Make, width: int = 0, height: int = 0) -> Any:
    return make(
        "sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=height, width=width, do_rectify=False
    )


def model_info(make: Make, head: Any, model: CameraModel) -> Any:
    """The model must have no binning and no region."""
    d, k, r, p = (np.array(values, float) for values in (model.d, model.k, model.r, model.p))
    return make(
        INFO, header=head, height=model.height, width=model.width, distortion_model=model.distortion_model,
        d=d, k=k, r=r, p=p, binning_x=0, binning_y=0, roi=_region(make),
    )  # fmt: skip


def camera_info(make: Make, head: Any, camera: Lens, right: bool = False) -> Any:
    """Of a rectified view: K is the left of P, with no distortion and no rotation."""
    return model_info(make, head, model_of(camera, right))


def _cloud(make: Make, head: Any, points: np.ndarray, slots: dict[str, int], dense: bool) -> Any:
    height, width, floats = points.shape
    fields = [
        make("sensor_msgs/msg/PointField", name=name, offset=4 * slot, datatype=FLOAT32, count=1)
        for name, slot in slots.items()
    ]
    return make(
        CLOUD, header=head, height=height, width=width, fields=fields, is_bigendian=False, point_step=4 * floats,
        row_step=4 * floats * width, data=_as_bytes(points), is_dense=dense,
    )  # fmt: skip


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
        t=float(camera.baseline if camera else 0), valid_window=_region(make, width, height), min_disparity=float(low),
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
    return _cloud(make, head, points, slots, dense=False)


def _obstacles(result: Result, make: Make, head: Any, trusted: bool) -> Any:
    points = result.clouds.trusted if trusted else result.marks
    return _cloud(make, head, points[None], {"x": 0, "y": 1, "z": 2}, dense=True)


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
