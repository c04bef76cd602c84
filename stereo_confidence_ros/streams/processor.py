"""From a pair of image messages and the latest calibration to a `Result`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..camera import StereoCamera
from ..errors import StereoError
from ..frame import Finding, Frame
from ..health import SIDES, blinded
from ..images import eight_bit_pair
from ..pipeline import StereoPipeline
from ..settings import NodeSettings
from .decoding import decode, stamp_of
from .messages import TOPICS, Result
from .rig import CameraModel, camera_for, rectified

LIVE_FRAMES = 5  # a real sensor's noise changes every frame


def prepare_views(
    pair: Sequence[Any], models: Sequence[CameraModel | None], rectify: bool
) -> tuple[np.ndarray, np.ndarray, StereoCamera | None, str]:
    """The rectified 8-bit views, and their camera or the reason that there is none."""
    views = eight_bit_pair(decode(pair[0]), decode(pair[1]))
    left, right = models
    if left is None or right is None:
        problem = f"no camera_info has come for the {SIDES[left is not None]} camera"
        if rectify:
            raise StereoError(f"cannot rectify: {problem}")
        return *views, None, problem
    if rectify:
        views = rectified(views[0], left, "left"), rectified(views[1], right, "right")
    try:
        return *views, camera_for(left, right, (views[0].shape[1], views[0].shape[0])), ""
    except StereoError as error:
        return *views, None, str(error)


class Processor:
    """Serves one stream. `pipeline` and `options` may be replaced between pairs."""

    def __init__(self, pipeline: StereoPipeline, options: NodeSettings) -> None:
        self.pipeline, self.options = pipeline, options
        self._changes, self._changed_at = 0, 0

    def __call__(self, pair: Sequence[Any], models: Sequence[CameraModel | None], topics: Collection[str]) -> Result:
        """Raises StereoError for a pair that cannot be used."""
        pipeline, options, stamp = self.pipeline, self.options, stamp_of(pair[0])
        left, right, camera, problem = prepare_views(pair, models, options.rectify)
        frame = pipeline(left, right, camera, {name for topic in topics for name in TOPICS[topic].outputs})
        frame = self._watch_for_freezing(frame, stamp, options.frozen_after)
        return Result(stamp, pair[0].header.frame_id, left, frame, camera, pipeline.settings, options, problem)

    def _watch_for_freezing(self, frame: Frame, stamp: int, patience: float | None) -> Frame:
        """Images that never changed are a still picture or a simulator; ones that stop changing are a dead driver."""
        if not frame.repeats:
            self._changes, self._changed_at = self._changes + 1, stamp
        if frame.blind or patience is None or not frame.repeats or abs(stamp - self._changed_at) < 1e9 * patience:
            return frame
        if self._changes < LIVE_FRAMES:
            finding = Finding("frozen", "the images have never changed: a still picture, or a frozen driver", False)
            return replace(frame, health=(*frame.health, finding))
        finding = Finding(
            "frozen", "both cameras are frozen: they repeat one pair (for a simulator, set frozen_after to 0)", True
        )
        return blinded(replace(frame, health=(*frame.health, finding)))
