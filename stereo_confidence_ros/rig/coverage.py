"""Which parts of the view have depth. A cloud from a rig that sees too little would look like free space."""

import numpy as np
import torch

from ..frame import Finding, Rejection
from ..kernels.simd.arrays import Images
from ..kernels.simd.pixels import beside, finer, read, write
from ..kernels.simd.stage import NarrowStage
from ..kernels.simd.vector import Lanes
from ..settings import Settings

STEP = 8  # between the pixels that are sampled
GRID = (6, 8)  # rows and columns of regions
SEEN_SHARE = 0.04  # of a region's unmasked pixels, kept
MIN_SEEN_REGIONS = 0.25  # as a share of the regions
LARGE = 1 / 3
LASTING_FRAMES = 10
MIN_DEPTH_SHARE = 0.01  # of the unmasked pixels
TOO_NEAR_SHARE = 0.25

_WITHHELD = "The obstacle clouds are withheld"


@NarrowStage
def _sample(_worker: int, n: int, y: int, x: Lanes, rejection: Images, out: Images) -> None:
    write(out, (n, y), x, read(rejection, (n, STEP * y + STEP // 2), beside(finer(x, STEP), STEP // 2)))


def sample_rejection(rejection: torch.Tensor) -> torch.Tensor:
    """Every STEP-th row and column of an NxHxW map, so that the host needs no whole map to judge a frame."""
    batch, height, width = rejection.shape
    out = rejection.new_empty(batch, height // STEP, width // STEP)
    _sample(out, rejection, out)
    return out


def _where(regions: np.ndarray) -> str:
    row, column = (np.argwhere(regions).mean(0) + 0.5) / regions.shape - 0.5
    if abs(row) > abs(column):
        return "top" if row < 0 else "bottom"
    return "left" if column < 0 else "right"


def _range_findings(counts: np.ndarray, settings: Settings) -> list[Finding]:
    """`counts` are the samples with each rejection."""
    unmasked = max(counts.sum() - counts[Rejection.MASKED], 1)
    without_depth = counts[Rejection.NONE] < MIN_DEPTH_SHARE * unmasked
    too_near = counts[Rejection.TOO_NEAR]
    too_far = counts[Rejection.TOO_FAR]
    if without_depth and too_near > too_far:
        message = f"{_WITHHELD}, because all that the rig sees is nearer than min_depth."
        return [Finding("out_of_range", message, blind=False, withholds_clouds=True)]
    if without_depth and too_far and not settings.max_depth:  # beyond max_depth, the space was seen and is free
        message = f"{_WITHHELD}, because all that the rig sees seems infinitely far. Check cx in both calibrations."
        return [Finding("out_of_range", message, blind=False, withholds_clouds=True)]
    if too_near > TOO_NEAR_SHARE * unmasked:
        return [Finding("too_near", f"{too_near / unmasked:.0%} of the view is nearer than min_depth.", blind=False)]
    return []


class CoverageWatch:
    """Watches the samples of one stream."""

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()

    def _start(self, shape: tuple[int, ...]) -> None:
        rows, columns = np.indices(shape)
        self._shape = shape
        self._first_bins = len(Rejection) * (rows * GRID[0] // shape[0] * GRID[1] + columns * GRID[1] // shape[1])
        self._frames_unseen: np.ndarray = np.zeros(GRID, int)

    def judge(self, samples: np.ndarray, settings: Settings) -> tuple[float, list[Finding]]:
        """The share of the samples that have no rejection, and what is wrong."""
        if samples.shape != self._shape:
            self._start(samples.shape)
        bins = (self._first_bins + samples).ravel()
        counts = np.bincount(bins, minlength=GRID[0] * GRID[1] * len(Rejection)).reshape(*GRID, -1)
        kept = counts[..., Rejection.NONE] + counts[..., Rejection.TOO_NEAR] + counts[..., Rejection.TOO_FAR]
        wanted = counts.sum(2) - counts[..., Rejection.MASKED]
        unseen = kept < SEEN_SHARE * wanted
        self._frames_unseen = np.where(unseen, self._frames_unseen + 1, 0)
        totals = counts.sum((0, 1))
        regions = int(np.count_nonzero(wanted))
        findings = _range_findings(totals, settings) + self._region_findings(unseen, regions)
        return int(totals[Rejection.NONE]) / samples.size, findings

    def _region_findings(self, unseen: np.ndarray, regions: int) -> list[Finding]:
        if np.count_nonzero(unseen) > (1 - MIN_SEEN_REGIONS) * regions:
            message = (
                f"{_WITHHELD}, because {np.count_nonzero(unseen) / regions:.0%} of the view has no depth. "
                "Check for a covered lens, too little light, or a surface that is blank or too near."
            )
            return [Finding("unseen", message, blind=False, withholds_clouds=True)]
        lasting = self._frames_unseen >= LASTING_FRAMES
        if np.count_nonzero(lasting) >= LARGE * regions > 0:
            message = (
                f"{np.count_nonzero(lasting) / regions:.0%} of the view, mostly at the {_where(lasting)}, stays "
                "without depth. Check for a covered lens. If it shows the robot or the sky, hide it with mask."
            )
            return [Finding("unseen", message, blind=False)]
        return []
