"""The demo pair: Middlebury 2014's Motorcycle at quarter size (Scharstein et al.), which scikit-image ships."""

import numpy as np

from ..camera import StereoCamera
from .sample import Sample


def motorcycle() -> Sample:
    from skimage.data import stereo_motorcycle

    left, right, truth = stereo_motorcycle()
    # The calibration is from scikit-image's documentation of the pair.
    camera = StereoCamera(741, 500, 994.978, 994.978, 311.193, 254.877, 0.193001, cx_right=311.193 + 31.086)
    return Sample("motorcycle", left, right, np.where(np.isfinite(truth), truth, np.float32("nan")), camera=camera)
