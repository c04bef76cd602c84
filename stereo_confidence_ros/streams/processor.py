"""From a pair of image messages and the latest calibration to a `Result`."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..camera import values_of
from ..pipeline import StereoPipeline
from ..rig.health import FreezeWatch
from ..rig.matrices import inverse_of
from ..settings import NodeSettings
from .decoding import stamp_of
from .obstacles import Marker
from .preparation import MaybeModels, PairPreparer, views_of
from .results import ALL_TOPICS, Result


class Processor:
    """Serves one stream. `pipeline` and `options` may be replaced between pairs."""

    def __init__(self, pipeline: StereoPipeline, options: NodeSettings, prepare: PairPreparer) -> None:
        self.pipeline = pipeline
        self.options = options
        self._prepare = prepare
        self._watch = FreezeWatch()
        self._marker = Marker()

    def __call__(self, images: Sequence[Any], models: MaybeModels, topics: Collection[str]) -> Result:
        """Raises StereoError for a pair that cannot be used."""
        # Another thread may replace these two while the pair is processed.
        pipeline = self.pipeline
        options = self.options
        stamp = stamp_of(images[0])
        # The drift that is known so far goes into the rectification, so the right view is resampled only once.
        drift = pipeline.homography
        pair = self._prepare(views_of(images), models, pipeline.settings.baseline, values_of(inverse_of(drift)))
        outputs = {name for topic in topics for name in ALL_TOPICS[topic].outputs}
        frame = pipeline(pair.left, pair.right, pair.camera, outputs, applied=drift if pair.raw else np.eye(3))
        frame = self._watch(frame, stamp / 1e9, options.frozen_after)
        return Result(stamp, images[0].header.frame_id, pair, frame, pipeline.settings, options, self._marker)
