"""ROS messages without ROS. A `Make` builds a message from its type name and fields, for rclpy or for a bag."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..camera import CameraModel, Lens, model_of

Make = Callable[..., Any]
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
DISPARITY = "stereo_msgs/msg/DisparityImage"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
FLOAT32 = 7  # a PointField's datatype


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


def as_bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def image(make: Make, head: Any, pixels: np.ndarray, encoding: str = "") -> Any:
    """The encoding defaults to mono or RGB of the array's depth."""
    height, width = pixels.shape[:2]
    data = as_bytes(pixels)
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


def region(make: Make, width: int = 0, height: int = 0) -> Any:
    return make(
        "sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=height, width=width, do_rectify=False
    )


def model_info(make: Make, head: Any, model: CameraModel) -> Any:
    """The model must have no binning and no region."""
    d, k, r, p = (np.array(values, float) for values in (model.d, model.k, model.r, model.p))
    return make(
        INFO, header=head, height=model.height, width=model.width, distortion_model=model.distortion_model,
        d=d, k=k, r=r, p=p, binning_x=0, binning_y=0, roi=region(make),
    )  # fmt: skip


def camera_info(make: Make, head: Any, camera: Lens, right: bool = False) -> Any:
    """Of a rectified view: K is the left of P, with no distortion and no rotation."""
    return model_info(make, head, model_of(camera, right))


def point_cloud(make: Make, head: Any, points: np.ndarray, slots: dict[str, int], dense: bool) -> Any:
    height, width, floats = points.shape
    fields = [
        make("sensor_msgs/msg/PointField", name=name, offset=4 * slot, datatype=FLOAT32, count=1)
        for name, slot in slots.items()
    ]
    return make(
        CLOUD, header=head, height=height, width=width, fields=fields, is_bigendian=False, point_step=4 * floats,
        row_step=4 * floats * width, data=as_bytes(points), is_dense=dense,
    )  # fmt: skip
