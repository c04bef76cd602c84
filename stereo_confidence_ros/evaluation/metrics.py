"""The errors of a frame, and how well its confidence predicts them. Shares are of the pixels with ground truth."""

from dataclasses import dataclass

import numpy as np

from ..frame import Frame

RELIABILITY_BINS = 10
CURVE_POINTS = 100
# Each of these figures is the ratio of two means over frames.
RATIOS = {
    "real_error": ("kept_and_wrong", "kept"),
    "promised_error": ("kept_and_promised_wrong", "kept"),
    "kept_ratio": ("kept", "most_within_budget"),
    "auc_ratio": ("auc", "auc_optimal"),
    "wrong_vs_sgbm": ("wrong_at_sgbm_density", "sgbm_wrong"),
}


def sparsification(wrong: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Element k is the wrong share among the k + 1 most confident pixels. Tied pixels share their mean error."""
    order = np.argsort(-confidence)
    tie_ends = np.append(np.flatnonzero(np.diff(confidence[order])) + 1, len(order))
    wrong_up_to_ends = np.cumsum(wrong[order])[tie_ends - 1]
    counts = np.arange(1, len(order) + 1)
    return np.interp(counts, np.append(0, tie_ends), np.append(0, wrong_up_to_ends)) / counts


def paper_auc(wrong: np.ndarray, confidence: np.ndarray) -> float:
    """As in LAF-Net's paper, it sums trapezoids between densities of 5, 10, ... 100%, each with all of its ties."""
    thresholds = np.quantile(confidence, np.linspace(0.95, 0, 20))
    errors = [wrong[confidence >= threshold].mean() for threshold in thresholds]
    return float(0.05 * (sum(errors) - (errors[0] + errors[-1]) / 2))


def optimal_auc(wrong_share: float) -> float:
    return float(wrong_share + (1 - wrong_share) * np.log(max(1 - wrong_share, 1e-12)))


@dataclass(frozen=True)
class Scores:
    figures: dict[str, float]  # each can be averaged over frames
    curve: np.ndarray  # the sparsification at densities of 1, 2, ... 100%
    reliability: np.ndarray  # 3 x bins of confidence: pixels, their summed confidence, and how many are right


def _reliability(wrong: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    bins = np.minimum(confidence * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
    pixels = np.bincount(bins, minlength=RELIABILITY_BINS)
    summed_confidence = np.bincount(bins, confidence, RELIABILITY_BINS)
    right = np.bincount(bins[~wrong], minlength=RELIABILITY_BINS)
    return np.stack([pixels, summed_confidence, right])


def _peer_figures(peer_error: np.ndarray, tolerance: float, curve: np.ndarray) -> dict[str, float]:
    """`peer_error` is NaN where the other matcher gives no answer."""
    answers = int(np.count_nonzero(~np.isnan(peer_error)))
    return {
        "sgbm_kept": float(answers / len(peer_error)),
        "sgbm_wrong": float(np.count_nonzero(peer_error > tolerance) / max(answers, 1)),
        "wrong_at_sgbm_density": curve[answers - 1] if answers else 0,
    }


def score(
    frame: Frame, truth: np.ndarray, tolerance: float, budget: float, peer: np.ndarray | None = None
) -> Scores | None:
    """Returns None if no pixel has ground truth. `peer` is another matcher's disparity, NaN where it gives none."""
    known = ~np.isnan(truth)
    if not known.any():
        return None
    truth = truth[known]
    confidence = frame.confidence[known]
    kept = frame.valid[known]
    error = np.abs(frame.disparity[known] - truth)
    wrong = error > tolerance
    curve = sparsification(wrong, confidence)
    reliability = _reliability(wrong, confidence)
    _, summed_confidence, right = reliability
    most_within_budget = np.flatnonzero(curve <= budget).max(initial=-1) + 1
    figures = {
        "end_point_error": error.mean(),
        **{f"bad_{pixels}": (error > pixels).mean() for pixels in (1, 2, 3)},
        "d1": ((error > 3) & (error > 0.05 * np.abs(truth))).mean(),
        "wrong": wrong.mean(),
        "kept": kept.mean(),
        "kept_and_wrong": (kept & wrong).mean(),
        "kept_and_promised_wrong": np.where(kept, 1 - confidence, 0).mean(),
        "most_within_budget": most_within_budget / len(curve),
        "auc": curve.mean(),
        "auc_paper": paper_auc(wrong, confidence),
        "auc_optimal": optimal_auc(wrong.mean()),
        "miscalibration": np.abs(summed_confidence - right).sum() / len(wrong),
    }
    if peer is not None:
        figures |= _peer_figures(np.abs(peer[known] - truth), tolerance, curve)
    counts = np.ceil(np.arange(1, CURVE_POINTS + 1) * len(curve) / CURVE_POINTS).astype(int)
    return Scores({name: float(value) for name, value in figures.items()}, curve[counts - 1], reliability)


def summarise(frames: list[dict[str, float]]) -> dict[str, float | None]:
    """Returns the means over frames, and the `RATIOS` of those means. A ratio is None if its denominator is zero."""
    means = {name: float(np.mean([figures[name] for figures in frames])) for name in frames[0]}
    summary: dict[str, float | None] = dict(means)
    for name, (numerator, denominator) in RATIOS.items():
        if numerator in means and denominator in means:
            summary[name] = means[numerator] / means[denominator] if means[denominator] else None
    return summary
