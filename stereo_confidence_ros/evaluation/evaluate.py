"""Running the pipeline over samples and gathering what the report shows. Memory does not grow with their images."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import cv2
import numpy as np
import torch

from ..confidence.laf import LAFNet, ScaleSampler
from ..datasets import Sample
from ..errors import StereoError
from ..frame import Frame
from ..images import eight_bit_pair, grey
from ..pipeline import StereoPipeline
from .metrics import CURVE_POINTS, RELIABILITY_BINS, score, summarise
from .peer import sgbm_disparity

WORST_FRAMES = 3


@dataclass(frozen=True, eq=False)
class Exhibit:
    """One of the worst frames."""

    badness: float
    sample: Sample
    frame: Frame
    peer: np.ndarray
    inner_maps: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    results: dict[str, Any]  # plain data, for JSON
    worst: list[Exhibit]


def halved(sample: Sample) -> Sample:
    """LAF-Net's protocol for KITTI."""
    assert sample.truth is not None
    height, width = (side // 2 for side in sample.truth.shape)
    even = np.s_[: 2 * height, : 2 * width]
    left, right = (
        cv2.resize(view[even], (width, height), interpolation=cv2.INTER_AREA) for view in (sample.left, sample.right)
    )
    return Sample(sample.name, left, right, sample.truth[even][::2, ::2] / 2)


def without_occlusions(sample: Sample) -> Sample:
    if sample.visible is None or sample.truth is None:
        return sample
    return replace(sample, truth=np.where(sample.visible, sample.truth, np.float32("nan")))


def inner_maps(pipeline: StereoPipeline, sample: Sample) -> dict[str, np.ndarray]:
    """LAF-Net's attention to each input and its scale, each from 0 to 1; none for other models."""
    network = next((module for module in pipeline.model.modules() if isinstance(module, LAFNet)), None)
    if network is None:
        return {}
    heads = [*network.attention, *(module.scale for module in network.modules() if isinstance(module, ScaleSampler))]
    outputs: list[torch.Tensor] = []
    hooks = [
        head.register_forward_hook(lambda _module, _inputs, output: outputs.append(output[0, 0].float().cpu()))
        for head in heads
    ]
    # The middle of a large pair is enough, and paper-size features of all of it would not fit in memory.
    middle = tuple(
        slice(max(side - limit, 0) // 2, (side + limit) // 2)
        for side, limit in zip(sample.left.shape, (512, 1280), strict=False)
    )
    left, right = eight_bit_pair(sample.left[middle], sample.right[middle])
    views = [grey(left), grey(right), *[left] * (left.ndim == 3)]
    with torch.inference_mode():
        pipeline.model.estimator(pipeline.match([torch.from_numpy(view).to(pipeline.device) for view in views]))
    for hook in hooks:
        hook.remove()
    count, names = len(network.attention), [("cost", "disparity", "image")[index] for index in network.used]
    shares = torch.stack(outputs[:count]).softmax(0) if count else torch.empty(0)
    maps = {f"attention to the {name}": share.numpy() for name, share in zip(names, shares, strict=False)}
    return maps | ({"scale, 0 to 2": outputs[-1].sigmoid().numpy()} if len(outputs) > count else {})


def evaluate(pipeline: StereoPipeline, samples: Iterable[Sample]) -> Evaluation:
    settings, rows = pipeline.settings, []
    worst: list[Exhibit] = []
    curve, reliability = np.zeros(CURVE_POINTS), np.zeros((3, RELIABILITY_BINS))
    for sample in samples:
        assert sample.truth is not None
        frame, peer = pipeline(sample.left, sample.right), sgbm_disparity(sample.left, sample.right, settings)
        if scores := score(frame, sample.truth, settings.error_tolerance, settings.error_budget, peer):
            truth = sample.truth[~np.isnan(sample.truth)] - settings.min_disparity
            beyond = float(((truth < -1) | (truth > settings.disparity_range)).mean())
            rows.append((sample.name, scores.figures | {"beyond_range": beyond}))
            curve, reliability = curve + scores.curve, reliability + scores.reliability
            badness = scores.figures["kept_and_wrong"] / max(scores.figures["kept"], 1e-9)
            worst = sorted([*worst, Exhibit(badness, sample, frame, peer)], key=lambda each: -each.badness)[
                :WORST_FRAMES
            ]
    if not rows:
        raise StereoError("the ground truth has no known pixel")
    results = {
        "settings": {
            name: value if value is None or isinstance(value, int | float) else str(value)
            for name, value in asdict(settings).items()
        },
        "summary": summarise([figures for _, figures in rows]),
        "sparsification": (curve / len(rows)).tolist(),
        "reliability": dict(zip(("pixels", "summed_confidence", "right"), reliability.tolist(), strict=True)),
        "frames": [{"name": name} | summarise([figures]) for name, figures in rows],
    }
    return Evaluation(results, [replace(each, inner_maps=inner_maps(pipeline, each.sample)) for each in worst])
