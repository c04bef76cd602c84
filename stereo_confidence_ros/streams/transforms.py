"""Where frames are at a given time, from the messages of /tf and /tf_static."""

from array import array
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import StereoError
from .decoding import stamp_of

VALUES = 7  # a translation and a quaternion


@dataclass
class _Link:
    parent: str
    stamps: Any = field(default_factory=lambda: array("q"))
    values: Any = field(default_factory=lambda: array("d"))

    def at(self, stamp: int) -> np.ndarray:
        """The 4x4 map from the child's frame to the parent's. Beyond the known times, the nearest holds."""
        after = min(bisect_left(self.stamps, stamp), len(self.stamps) - 1)
        before = max(after - 1, 0)
        first, second = (np.array(self.values[VALUES * index : VALUES * (index + 1)]) for index in (before, after))
        second[3:] *= np.copysign(1, first[3:] @ second[3:])  # q and -q are the same rotation
        share = np.clip((stamp - self.stamps[before]) / max(self.stamps[after] - self.stamps[before], 1), 0, 1)
        blend = first + share * (second - first)
        x, y, z, w = blend[3:] / np.linalg.norm(blend[3:])
        cross, matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), np.eye(4)
        matrix[:3, :3] += 2 * w * cross + 2 * cross @ cross
        matrix[:3, 3] = blend[:3]
        return matrix


class Transforms:
    """`history` is how many samples of each link to keep; by default, all."""

    def __init__(self, history: int | None = None) -> None:
        self._links: dict[str, _Link] = {}
        self._history = history

    def add(self, message: Any, static: bool = False) -> None:
        for each in message.transforms:
            child, parent = each.child_frame_id.lstrip("/"), each.header.frame_id.lstrip("/")
            shift, turn = each.transform.translation, each.transform.rotation
            if static or child not in self._links or self._links[child].parent != parent:
                self._links[child] = _Link(parent)
            link = self._links[child]
            index = bisect_left(link.stamps, stamp_of(each))
            link.stamps.insert(index, stamp_of(each))
            link.values[VALUES * index : VALUES * index] = array(
                "d", (shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w)
            )
            if self._history and len(link.stamps) > self._history:
                far = 0 if 2 * index >= self._history else self._history  # the other end, should time jump back
                del link.stamps[far], link.values[VALUES * far : VALUES * (far + 1)]

    def _pose(self, frame: str, stamp: int) -> tuple[str, np.ndarray]:
        frame, matrix = frame.lstrip("/"), np.eye(4)
        for _ in self._links:  # bounded, should the links form a loop
            if frame in self._links:
                frame, matrix = self._links[frame].parent, self._links[frame].at(stamp) @ matrix
        return frame, matrix

    def between(self, source: Any, target: Any) -> np.ndarray:
        """The 4x4 map from one message's frame to another's, each at its own stamp, so odometry undoes the motion."""
        (root, from_source), (other_root, from_target) = (
            self._pose(each.header.frame_id, stamp_of(each)) for each in (source, target)
        )
        if root != other_root:
            raise StereoError(
                f"no transform in /tf or /tf_static leads from {source.header.frame_id!r} to {target.header.frame_id!r}"
            )
        return np.linalg.inv(from_target) @ from_source
