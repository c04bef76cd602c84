"""Ground truth from a depth, disparity or cloud topic, as x_left - x_right of the left view with NaN for unknown."""

import math
from typing import Any

import cv2
import numpy as np

from ..camera import StereoCamera
from ..errors import StereoError
from .decoding import pixels_of
from .messages import CLOUD, DISPARITY, IMAGE

TRUTH_TYPES = (IMAGE, DISPARITY, CLOUD)
DEFAULT_TRUTH = "ground_truth/disparity"
_IMAGE_KINDS = {"32FC1": "f4", "64FC1": "f8", "16UC1": "u2", "mono16": "u2"}
_FIELD_KINDS = {7: "f4", 8: "f8"}
# The widest gaps between a LiDAR's points: along a scan line, and between lines.
GAP_ACROSS, GAP_DOWN = math.radians(0.4), math.radians(2)


def image_values(image: Any) -> np.ndarray:
    if image.encoding not in _IMAGE_KINDS:
        raise StereoError(f"ground truth must be {', '.join(_IMAGE_KINDS)}, not {image.encoding[:40]!r}")
    return pixels_of(image, _IMAGE_KINDS[image.encoding])


def in_metres(depth: np.ndarray) -> np.ndarray:
    """REP 118: floats are metres, and integers millimetres."""
    metres = depth.astype(np.float32) / (1000 if depth.dtype.kind == "u" else 1)
    return np.where(np.isfinite(metres) & (metres > 0), metres, np.float32("nan"))


def from_depth(metres: np.ndarray, camera: StereoCamera) -> np.ndarray:
    return np.float32(camera.fx * camera.baseline) / metres + np.float32(camera.disparity_offset)


def from_disparity(values: np.ndarray, lowest: float = -math.inf, offset: float = 0) -> np.ndarray:
    if values.dtype.kind != "f":
        raise StereoError("a true disparity must be 32FC1: whole numbers have no agreed scale")
    return np.where(np.isfinite(values) & (values >= lowest), values + offset, np.nan).astype(np.float32)


def cloud_points(cloud: Any) -> np.ndarray:
    """Nx3"""
    fields = {field.name: field for field in cloud.fields if field.datatype in _FIELD_KINDS}
    order = ">" if cloud.is_bigendian else "<"
    shape, strides = (cloud.height, cloud.width), (cloud.row_step, cloud.point_step)
    try:
        axes: list[np.ndarray] = [
            np.ndarray(shape, order + _FIELD_KINDS[fields[axis].datatype], cloud.data, fields[axis].offset, strides)
            for axis in "xyz"
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise StereoError("the cloud is cut short, or lacks floating-point x, y and z") from error
    return np.stack(axes, -1).reshape(-1, 3)


def _hidden(disparity: np.ndarray, camera: StereoCamera) -> np.ndarray:
    """Points that show through the gaps of a nearer surface, which lies on two opposite sides of them.

    A floor or a wall is nearer on one side only.
    """
    across, down = math.ceil(camera.fx * GAP_ACROSS), math.ceil(camera.fy * GAP_DOWN)
    # A denser cloud has smaller gaps, and what shows between two objects farther apart is really seen.
    covered = cv2.countNonZero(cv2.dilate(disparity, np.ones((down, across), np.uint8)))
    area_per_point = covered / max(cv2.countNonZero(disparity), 1)
    across, down = (min(gap, math.ceil(area_per_point)) + 1 for gap in (across, down))
    nearer, hidden = disparity * 1.1 + 1, np.zeros(disparity.shape, bool)
    for rows, columns, ends in (
        (down, 2 * across + 1, [(across, 0), (across, down - 1)]),
        (3, down, [(0, 1), (down - 1, 1)]),
    ):
        one, other = (cv2.dilate(disparity, np.ones((rows, columns), np.uint8), anchor=end) for end in ends)
        hidden |= np.minimum(one, other) > nearer
    return hidden


def from_points(points: np.ndarray, to_camera: np.ndarray, camera: StereoCamera) -> np.ndarray:
    """Projects Nx3 points through a 4x4 map into the left view, leaving out those that it cannot see."""
    x, y, z = to_camera[:3, :3] @ points[np.isfinite(points).all(1) & points.any(1)].T + to_camera[:3, 3:]
    x, y, z = x[z > 1e-3], y[z > 1e-3], z[z > 1e-3]
    columns, rows = np.rint(camera.fx * x / z + camera.cx), np.rint(camera.fy * y / z + camera.cy)
    inside = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
    disparity = np.zeros((camera.height, camera.width), np.float32)
    pixels = rows[inside].astype(int), columns[inside].astype(int)
    np.maximum.at(disparity, pixels, (camera.fx * camera.baseline / z[inside]).astype(np.float32))
    seen = (disparity > 0) & ~_hidden(disparity, camera)
    return np.where(seen, disparity + np.float32(camera.disparity_offset), np.float32("nan"))


class TruthReader:
    """Turns the messages of one topic into truths. Subclasses may decode them in other ways."""

    values = staticmethod(image_values)
    points = staticmethod(cloud_points)

    def __init__(self, topic: str, transforms: Any) -> None:
        self._is_disparity, self._transforms = "disparity" in topic, transforms
        self.model: Any = None  # of the depth image's own camera, if it has a camera_info

    def __call__(self, message: Any, left: Any, shape: tuple[int, ...], camera: StereoCamera | None) -> np.ndarray:
        """`left` is any message with the left view's header."""
        if hasattr(message, "min_disparity"):
            offset = camera.disparity_offset if camera else 0
            truth = from_disparity(self.values(message.image), message.min_disparity, offset)
        elif hasattr(message, "encoding") and self._is_disparity:
            truth = from_disparity(self.values(message))
        elif camera is None:
            raise StereoError("depth and clouds are ground truth only with a calibration, and there is none that works")
        elif not hasattr(message, "encoding"):
            truth = from_points(self.points(message), self._transforms.between(message, left), camera)
        elif message.header.frame_id == left.header.frame_id and (message.height, message.width) == shape[:2]:
            truth = from_depth(in_metres(self.values(message)), camera)
        elif self.model is None:
            raise StereoError("the true depth has another frame or size than the left image, and no camera_info")
        else:
            points = self.model.pinhole("depth", (message.width, message.height)).points(
                in_metres(self.values(message))
            )
            truth = from_points(points.reshape(-1, 3), self._transforms.between(message, left), camera)
        if truth.shape != shape[:2]:
            raise StereoError(f"the truth is {truth.shape[1]}x{truth.shape[0]}, and the images {shape[1]}x{shape[0]}")
        return truth
