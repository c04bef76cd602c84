"""Which parts of the view have depth. A cloud from a rig that sees too little would look like free space."""

from typing import Annotated, Any, NamedTuple

import numpy as np
import torch

from ..frame import Finding, Rejection
from ..kernels.simd.arrays import Images
from ..kernels.simd.pixels import beside, finer, read, write
from ..kernels.simd.stage import NarrowStage
from ..kernels.simd.vector import Lanes
from ..settings import Settings
from .compiling import View, host_function

STEP = 8  # between the pixels that are sampled
GRID = (6, 8)  # rows and columns of regions
SEEN_SHARE = 0.04  # of a region's unmasked pixels, kept
MIN_SEEN_REGIONS = 0.25  # as a share of the regions
LARGE = 1 / 3
LASTING_FRAMES = 10
MIN_DEPTH_SHARE = 0.01  # of the unmasked pixels
TOO_NEAR_SHARE = 0.25

_WITHHELD = "The obstacle clouds are withheld"
_REJECTIONS = len(Rejection)
_MASKED = int(Rejection.MASKED)
_SEEN = (int(Rejection.NONE), int(Rejection.TOO_NEAR), int(Rejection.TOO_FAR))

RegionCounts = Annotated[Any, "int64", "GRID"]


class Coverage(NamedTuple):
    depth_share: float  # of the samples, those without a rejection
    unmasked_share: float  # never zero
    findings: list[Finding]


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


def _range_findings(counts: list[int], settings: Settings) -> list[Finding]:
    """`counts` are the samples with each rejection."""
    unmasked = max(sum(counts) - counts[Rejection.MASKED], 1)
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


@host_function
def _count(samples: View, frames_unseen: RegionCounts) -> tuple[Any, int, int, int]:
    """The samples with each rejection, and the regions that are not masked, unseen, and unseen for long.

    It also updates for how many frames each region has been unseen.
    """
    height, width = samples.shape
    totals = np.zeros(_REJECTIONS, np.int64)
    seen = np.zeros(GRID, np.int64)
    wanted = np.zeros(GRID, np.int64)
    for y in range(height):
        for x in range(width):
            region = (y * GRID[0] // height, x * GRID[1] // width)
            rejection = np.int64(samples[y, x])
            totals[rejection] += 1
            seen[region] += rejection in _SEEN
            wanted[region] += rejection != _MASKED
    regions = unseen = lasting = 0
    for region in np.ndindex(GRID):
        frames_unseen[region] = frames_unseen[region] + 1 if seen[region] < SEEN_SHARE * wanted[region] else 0
        regions += wanted[region] > 0
        unseen += frames_unseen[region] > 0
        lasting += frames_unseen[region] >= LASTING_FRAMES
    return totals, regions, unseen, lasting


class CoverageWatch:
    """Watches the samples of one stream."""

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._frames_unseen = np.zeros(GRID, np.int64)

    def judge(self, samples: np.ndarray, settings: Settings) -> Coverage:
        if samples.shape != self._shape:
            self._shape = samples.shape
            self._frames_unseen.fill(0)
        totals, *regions = _count(samples, self._frames_unseen)
        counts = totals.tolist()
        findings = _range_findings(counts, settings) + self._region_findings(*regions)
        unmasked = max(samples.size - counts[Rejection.MASKED], 1)
        return Coverage(counts[Rejection.NONE] / samples.size, unmasked / samples.size, findings)

    def _region_findings(self, regions: int, unseen: int, lasting: int) -> list[Finding]:
        if unseen > (1 - MIN_SEEN_REGIONS) * regions:
            message = (
                f"{_WITHHELD}, because {unseen / regions:.0%} of the view has no depth. "
                "Check for a covered lens, too little light, or a surface that is blank or too near."
            )
            return [Finding("unseen", message, blind=False, withholds_clouds=True)]
        if lasting >= LARGE * regions > 0:
            message = (
                f"{lasting / regions:.0%} of the view, mostly at the {_where(self._frames_unseen >= LASTING_FRAMES)}, "
                "stays without depth. Check for a covered lens. If it shows the robot or the sky, hide it with mask."
            )
            return [Finding("unseen", message, blind=False)]
        return []
