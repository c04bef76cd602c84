"""Depth from one camera, taught by trusted stereo: DepthNet and RefineNet (Choi et al., ICCV 2021)."""

from ..camera import Lens
from .estimator import MonoEstimator

__all__ = ["Lens", "MonoEstimator"]
