"""Judging each frame of a stream: whether the rig is blind, and why."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..frame import Finding, Frame
from ..settings import MEASURES, Settings
from .alignment import Alignment
from .coverage import CoverageWatch
from .health import SIDES, blank_look, blinded, thumbnail_of
from .tracking import SWAPPED_SHARE

# These are shares of the unmasked pixels that are kept.
BLIND_SHARE = 0.01
TROUBLE_SHARE = 0.2
SUDDEN_CHANGE = 0.15
FROZEN_REPEATS = 2
# A probe looks for one corner anywhere along its row, to tell whether the scene lies within the range.
PROBES = 48  # that are remembered
PROBES_AT_A_TIME = 6
PROBE_EVERY = 8  # frames
MIN_MATCHED_PROBES = 8
TOO_NEAR_SHARE = 0.25  # of the matched ones
ALL_TOO_NEAR_SHARE = 0.9

SWAPPED = Finding(
    "swapped",
    "The disparities lie below min_disparity. Either left and right are swapped, or min_disparity must be lower.",
    blind=True,
)
UNMATCHED = Finding(
    "unmatched",
    "Almost no pixel is sure enough to be kept. The views may be unrelated, unrectified, blank, blurred or too near.",
    blind=True,
)


def _why_nothing_is_kept(alignment: Alignment, settings: Settings) -> Finding:
    views_match = alignment.misalignment is not None
    if not (views_match and settings.confidence in MEASURES):
        return UNMATCHED
    message = (
        f"The views match, but the confidence {settings.confidence} is almost never sure enough for an error_budget "
        f"of {settings.error_budget:g}. Raise error_budget, or use the confidence laf_fast."
    )
    return replace(UNMATCHED, message=message)


def _blank_views(thumbnails: list[np.ndarray]) -> list[Finding]:
    looks = zip(SIDES, map(blank_look, thumbnails), strict=True)
    return [Finding("blank", f"The {side} image is {look}", True) for side, look in looks if look]


class _RepeatCounter:
    """Notices images that equal the ones before."""

    def __init__(self) -> None:
        self.repeats = 0  # of the whole pair
        self._contents = [b"", b""]
        self._missed = [0, 0]  # how often the other view has changed since this one did

    def frozen_views(self, thumbnails: list[np.ndarray]) -> list[Finding]:
        contents = [thumbnail.tobytes() for thumbnail in thumbnails]
        same = [now == before for now, before in zip(contents, self._contents, strict=True)]
        self._contents = contents
        self.repeats = self.repeats + 1 if all(same) else 0
        findings = []
        for side, name in enumerate(SIDES):
            if not same[side]:
                self._missed[side] = 0
            elif not all(same):
                self._missed[side] += 1
            if self._missed[side] >= FROZEN_REPEATS and thumbnails[side].std() > 0:
                message = f"The {name} camera is frozen: it repeats one image while the other camera's images change."
                findings.append(Finding("frozen", message, True))
        return findings


class _RangeProbes:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self._disparities: deque[float] = deque(maxlen=PROBES)  # NaN for no match
        self._count = 0

    def probe(self, alignment: Alignment, count: int) -> None:
        pair = alignment.pair
        width = pair.left.shape[1]
        numbers = range(self._count, self._count + count)
        self._count = numbers.stop % 1_000_000
        corners = replace(pair, search=range(-width // 2, width)).track(numbers, alignment.homography, 0)
        self._disparities.extend([np.nan] * (count - len(corners)))
        self._disparities.extend(corners.aligned_disparity(alignment.homography).tolist())
        self.findings = self._judged(pair.search)

    def _judged(self, search: range) -> list[Finding]:
        disparities = np.array(self._disparities)
        disparities = disparities[~np.isnan(disparities)]
        if len(disparities) < MIN_MATCHED_PROBES:
            return []
        if np.mean(disparities < search.start - 1) >= SWAPPED_SHARE:
            return [SWAPPED]
        near = disparities[disparities >= search.stop]
        if len(near) < max(TOO_NEAR_SHARE * len(disparities), 4):
            return []
        message = (
            f"The scene is nearer than the range, at a disparity of {np.median(near):.0f} px. Raise disparity_range."
        )
        return [Finding("too_near", message, len(near) >= ALL_TOO_NEAR_SHARE * len(disparities))]


class Inspection(NamedTuple):
    """What a pair shows before it is matched."""

    alignment: Alignment
    thumbnails: list[np.ndarray]
    frozen: list[Finding]


class RigMonitor:
    """Watches one stream of pairs. A healthy frame costs two thumbnails and, now and then, a few probes."""

    def __init__(self) -> None:
        self._counter = _RepeatCounter()
        self._probes = _RangeProbes()
        self._coverage = CoverageWatch()
        self._frames = 0
        self._last_share = 2.0  # so that the first frame counts as a sudden fall

    def inspect(self, alignment: Alignment) -> Inspection:
        """The work that needs no result of the pair, so that it can run beside the matcher."""
        thumbnails = [thumbnail_of(alignment.pair.left), thumbnail_of(alignment.pair.right)]
        return Inspection(alignment, thumbnails, self._counter.frozen_views(thumbnails))

    def judge(self, frame: Frame, inspection: Inspection, samples: np.ndarray, settings: Settings) -> Frame:
        """The frame with its health, and with nothing kept if the rig is blind. `samples` are of its rejections."""
        alignment = inspection.alignment
        coverage = self._coverage.judge(samples, settings)
        share = frame.kept_share / coverage.unmasked_share
        findings = inspection.frozen + (_blank_views(inspection.thumbnails) if share < TROUBLE_SHARE else [])
        if not findings:
            findings = [*self._range_findings(alignment, share), *alignment.findings]
        if share < BLIND_SHARE and not any(finding.blind for finding in findings):
            findings.append(_why_nothing_is_kept(alignment, settings))
        if not any(finding.blind for finding in findings):
            findings += coverage.findings
        self._frames += 1
        self._last_share = share
        frame = replace(
            frame,
            depth_share=coverage.depth_share,
            health=tuple(findings),
            misalignment=alignment.misalignment,
            correction=alignment.correction,
            repeats=self._counter.repeats,
        )
        return blinded(frame) if frame.blind else frame

    def _range_findings(self, alignment: Alignment, share: float) -> list[Finding]:
        # Old probes say nothing about a rig that has just changed, and they must never blind a frame.
        fell = share < max(BLIND_SHARE, self._last_share / 3, self._last_share - SUDDEN_CHANGE)
        was_troubled = self._last_share < TROUBLE_SHARE or bool(self._probes.findings)
        recovered = was_troubled and share > self._last_share + SUDDEN_CHANGE
        if not (fell or recovered) and self._frames % PROBE_EVERY == 0:
            self._probes.probe(alignment, PROBES_AT_A_TIME)
        if fell or recovered or any(finding.blind for finding in self._probes.findings):
            self._probes.probe(alignment, PROBES)
        return self._probes.findings
