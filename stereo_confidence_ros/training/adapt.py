"""Fine-tuning confidence and threshold to one camera, without ground truth."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from ..datasets import Sample
from ..datasets.rerender import Template
from ..datasets.scenes import Pairs, add_obstacles
from ..datasets.sources import Source, spread_over
from ..errors import StereoError
from ..evaluation.metrics import score, summarise
from ..files.images import downsample_view, eight_bit_pair, grey, rgb
from ..frame import Frame, Rejection
from ..matching.scaling import scaled_search
from ..networks import weight_format
from ..pipeline import StereoPipeline
from ..settings import CONFIDENCE_NETWORKS, Settings
from .confidence import ConfidenceTask
from .recipe import Recipe, Schedule, Supply
from .supply import PairStream
from .trainer import Trainer

MAX_PIXELS = 32_000_000  # of all pairs that are kept in memory
MIN_PAIRS = 4
HELD_OUT = 0.2  # the share of the pairs, at the end of the source, that is kept for the check
CHECKS = 24  # pairs that are rendered from those
OWN_SHARE = 0.7  # of the steps. The others see generated scenes, or the model would forget the sky and the dark.
OWN_OBSTACLE_SHARE = 0.15  # without these, it would learn that this camera never sees a wire
LEARNING_RATE = 6e-4
CURVE_LEARNING_RATE = 0.02  # for hand-crafted measures
SEE_THROUGH_WEIGHT = 8.0  # as in the recipes of laf_fast
MAX_CAUTION = 1.0  # in log-odds
# By how much the check may become worse through chance alone.
AUC_SLACK = 1.01
ERROR_SLACK = 0.002
HOPELESS_SLACK = 0.003

Observer = Callable[[Sample, Frame], None]


@dataclass(frozen=True)
class Check:
    """On re-rendered pairs of the stretch that was left out."""

    auc: float
    kept: float
    promised_error: float
    real_error: float
    hopeless_kept: float  # with one view turned over

    @property
    def overspending(self) -> float:
        return (self.real_error + 1e-4) / (self.promised_error + 1e-4)

    @property
    def excess_error(self) -> float:
        return max(self.real_error - self.promised_error, 0)

    def regression_from(self, before: "Check") -> str:
        """What has become worse, or an empty text."""
        if self.auc > AUC_SLACK * before.auc:
            return "it ranks the pixels worse"
        if self.excess_error > before.excess_error + ERROR_SLACK:
            return "it breaks its promise by more"
        if self.hopeless_kept > before.hopeless_kept + HOPELESS_SLACK:
            return "it trusts unrelated views more"
        return ""


@dataclass(frozen=True)
class Adaptation:
    before: Check
    after: Check
    content: bytes  # of the weight file


class _CameraStream(PairStream):
    def __init__(self, templates: Sequence[Template], search: tuple[int, int], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._templates = templates
        self._search = search
        self._numbers = np.random.default_rng(self._chance.getrandbits(32))

    def __next__(self) -> tuple[Pairs, int]:
        if self._chance.random() > OWN_SHARE:
            return super().__next__()
        chosen = self._chance.choices(self._templates, k=self._supply.batch)
        samples = [template.render(self._size, self._search, self._numbers) for template in chosen]
        shown = rgb if self._colour else grey
        cuts = [(np.atleast_3d(shown(each.left)).transpose(2, 0, 1), each.right[None], each.truth) for each in samples]
        disparity_range = self._search[1]
        return add_obstacles(self._chance, self._stacked(cuts), OWN_OBSTACLE_SHARE, disparity_range), disparity_range


def _templates(source: Source, settings: Settings, observe: Observer | None) -> list[Template]:
    """At the size that is matched."""
    pipeline = StereoPipeline(settings)
    scale = settings.downscale
    templates = []
    sequence = None
    for sample in spread_over(source, MAX_PIXELS * scale**2, 2 * MIN_PAIRS):
        if sample.sequence is None or sample.sequence != sequence:
            pipeline.forget_rig()
        sequence = sample.sequence
        left, right = eight_bit_pair(sample.left, sample.right)
        frame = pipeline(left, right)
        if observe:
            observe(sample, frame)
        if frame.blind:
            continue
        if not np.array_equal(pipeline.homography, np.eye(3)):
            flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            right = cv2.warpPerspective(
                right, pipeline.homography, right.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
            )
        unusable = np.isin(frame.rejection, (Rejection.MASKED, Rejection.UNSEEN))
        confidence = np.where(unusable, 0, frame.confidence)[::scale, ::scale]
        disparity = frame.disparity[::scale, ::scale] / scale
        templates.append(
            Template.of(downsample_view(left, scale), downsample_view(right, scale), disparity, confidence)
        )
    if len(templates) < MIN_PAIRS:
        raise StereoError(
            f"Adapting needs {MIN_PAIRS} pairs in which the rig is not blind, but found {len(templates)}. "
            "`stereo-confidence evaluate` shows the rig's health."
        )
    return templates


def _check(settings: Settings, samples: Sequence[Sample]) -> Check:
    pipeline = StereoPipeline(settings)
    figures = []
    for sample in samples:
        assert sample.truth is not None
        pipeline.forget_rig()  # these pairs are no stream
        frame = pipeline(sample.left, sample.right)
        scores = score(frame, sample.truth, settings.error_tolerance, settings.error_budget)
        assert scores is not None
        pipeline.forget_rig()
        turned = pipeline(sample.left, sample.right[::-1, ::-1])
        figures.append(scores.figures | {"hopeless_kept": float((turned.confidence >= turned.threshold).mean())})
    summary = summarise(figures)
    return Check(**{field.name: summary[field.name] or 0.0 for field in fields(Check)})


def _recipe(settings: Settings, card: weight_format.Card, size: tuple[int, int], minutes: float, seed: int) -> Recipe:
    """For the weights with this card, and images of this height and width."""
    rate = LEARNING_RATE if settings.confidence in CONFIDENCE_NETWORKS else CURVE_LEARNING_RATE
    schedule = Schedule(minutes=minutes, learning_rate=rate, seed=seed, checkpoint_seconds=1e6)
    if card.architecture.get("version", 1) > 1:
        schedule = replace(schedule, see_through_weight=SEE_THROUGH_WEIGHT)
    supply = Supply(4, min(size[0], 192), min(size[1], 512), reuse=16, obstacle_share=0.25, worn_share=0.25)
    supply = replace(supply, row_step=4) if settings.confidence == "laf_fast" else replace(supply, window=72)
    return Recipe(settings.matcher, {settings.confidence: {}}, schedule, supply)


def adapt(
    source: Source, settings: Settings, minutes: float, seed: int = 0, observe: Observer | None = None
) -> Adaptation:
    """`observe` is shown each pair that is matched, with its frame."""
    Schedule(minutes=minutes, seed=seed)  # refuses bad values before the source is read
    templates = _templates(source, settings, observe)
    held_out = templates[-max(round(HELD_OUT * len(templates)), 1) :]
    taught = templates[: -len(held_out)]
    min_disparity, disparity_range = scaled_search(settings.min_disparity, settings.disparity_range, settings.downscale)
    disparity_range = -(-disparity_range // 16) * 16
    search = (min_disparity, disparity_range)
    height, width = np.min([template.left.shape[:2] for template in templates], 0) // 4 * 4
    if height < 32 or width < 64:
        raise StereoError(f"Adapting needs images of at least 64x32 pixels after downscaling, not {width}x{height}.")
    origin = weight_format.find(settings.matcher, settings.confidence, settings.weights or weight_format.SHIPPED)
    card, _ = weight_format.read(origin)
    recipe = _recipe(settings, card, (height, width), minutes, seed)
    run = asdict(recipe) | {"adapted_on_pairs": len(taught), "started_from": card.recipe}

    trainer = Trainer(recipe.schedule, settings.device.partition(":")[0])
    task = ConfidenceTask(recipe, [], origin, settings.weights, partial(_CameraStream, taught, search))
    task.settles_at = 0.0
    numbers = np.random.default_rng(seed)
    samples = [held_out[n % len(held_out)].render((height, width), search, numbers) for n in range(CHECKS)]
    matched = replace(
        settings, downscale=1, min_disparity=0, disparity_range=disparity_range, mask=None, self_align=False
    )
    with TemporaryDirectory() as scratch:
        progress = trainer.fit(task, Path(scratch), None)
        before = _check(matched, samples)
        trial = Path(scratch) / "trial"
        for companion in origin.parent.glob("*.safetensors"):  # a learned matcher, and its backbone
            (trial.parent / companion.name).symlink_to(companion.absolute())

        def check_trial() -> Check:
            trial.write_bytes(task.encode(settings.confidence, run, progress.steps))
            return _check(replace(matched, weights=trial), samples)

        # Re-rendered pairs lack some real causes of error, so a margin that the model had on them must stay.
        caution = math.log(check_trial().overspending / min(before.overspending, 1))
        task.named[settings.confidence].caution = min(max(caution, 0), MAX_CAUTION)
        return Adaptation(before, check_trial(), trial.read_bytes())
