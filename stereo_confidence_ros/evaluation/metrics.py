"""How right a frame is, and how well its confidence knows. Shares are fractions of the pixels with ground truth."""

from dataclasses import dataclass

import numpy as np

from ..frame import Frame

RELIABILITY_BINS = 10
CURVE_POINTS = 100


def sparsification(wrong: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Element k is the wrong share among the k + 1 most confident pixels. Tied pixels share their mean error."""
    order = np.argsort(-confidence)
    ends = np.append(np.flatnonzero(np.diff(confidence[order])) + 1, len(order))
    counts = np.arange(1, len(order) + 1)
    return np.interp(counts, np.append(0, ends), np.append(0, np.cumsum(wrong[order])[ends - 1])) / counts


def paper_auc(wrong: np.ndarray, confidence: np.ndarray) -> float:
    """LAF-Net's sampling: trapezoids between densities of 5, 10, ... 100%, each with all of its ties."""
    errors = [wrong[confidence >= cut].mean() for cut in np.quantile(confidence, np.linspace(0.95, 0, 20))]
    return float(0.05 * (sum(errors) - (errors[0] + errors[-1]) / 2))


def optimal_auc(wrong_share: float) -> float:
    return float(wrong_share + (1 - wrong_share) * np.log(max(1 - wrong_share, 1e-12)))


@dataclass(frozen=True)
class Scores:
    figures: dict[str, float]  # means of these over frames are meaningful
    curve: np.ndarray  # the sparsification at densities of 1, 2, ... 100%
    reliability: np.ndarray  # 3 x bins of confidence: pixels, their summed confidence, and how many are right


def score(
    frame: Frame, truth: np.ndarray, tolerance: float, budget: float, peer: np.ndarray | None = None
) -> Scores | None:
    """None if no truth is known. `peer` is another matcher's disparity, NaN where it gives none."""
    known = ~np.isnan(truth)
    if not known.any():
        return None
    truth, confidence, kept = truth[known], frame.confidence[known], frame.valid[known]
    error = np.abs(frame.disparity[known] - truth)
    wrong = error > tolerance
    curve, bins = sparsification(wrong, confidence), np.minimum(confidence * RELIABILITY_BINS, RELIABILITY_BINS - 1)
    reliability = np.stack(
        [np.bincount(bins.astype(int), weights, RELIABILITY_BINS) for weights in (None, confidence, ~wrong)]
    )
    figures = {
        "end_point_error": error.mean(),
        **{f"bad_{pixels}": (error > pixels).mean() for pixels in (1, 2, 3)},
        "d1": ((error > 3) & (error > 0.05 * np.abs(truth))).mean(),
        "wrong": wrong.mean(),
        "kept": kept.mean(),
        "kept_and_wrong": (kept & wrong).mean(),
        "kept_and_promised_wrong": (kept * (1 - confidence)).mean(),
        "most_within_budget": (np.flatnonzero(curve <= budget).max(initial=-1) + 1) / len(curve),
        "auc": curve.mean(),
        "auc_paper": paper_auc(wrong, confidence),
        "auc_optimal": optimal_auc(wrong.mean()),
        "miscalibration": np.abs(reliability[1] - reliability[2]).sum() / len(wrong),
    }
    if peer is not None:
        answered = ~np.isnan(peer[known])
        figures["sgbm_kept"] = answered.mean()
        figures["sgbm_wrong"] = (np.abs(peer[known] - truth) > tolerance).sum() / max(answered.sum(), 1)
        figures["wrong_at_sgbm_density"] = curve[answered.sum() - 1] if answered.any() else 0
    densities = np.ceil(np.arange(1, CURVE_POINTS + 1) * len(curve) / CURVE_POINTS).astype(int)
    return Scores({name: float(value) for name, value in figures.items()}, curve[densities - 1], reliability)


def summarise(frames: list[dict[str, float]]) -> dict[str, float | None]:
    """Means over frames, and ratios of those means; a ratio is None where its denominator is zero."""
    mean = {name: float(np.mean([figures[name] for figures in frames])) for name in frames[0]}
    ratios = {
        "real_error": ("kept_and_wrong", "kept"),
        "promised_error": ("kept_and_promised_wrong", "kept"),
        "kept_ratio": ("kept", "most_within_budget"),
        "auc_ratio": ("auc", "auc_optimal"),
        "wrong_vs_sgbm": ("wrong_at_sgbm_density", "sgbm_wrong"),
    }
    return mean | {
        name: mean[top] / mean[under] if mean[under] else None
        for name, (top, under) in ratios.items()
        if {top, under} <= set(mean)
    }
