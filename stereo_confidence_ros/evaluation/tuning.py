"""Choosing the settings that meet an error budget on the user's own data, and writing them for the node."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from ..confidence import cut_to_budget
from ..frame import Frame, Rejection
from ..settings import NodeSettings, Settings

# Of the budget. It is never loosened: ground truth misses the sky and edges, where the errors would then grow.
TRIALS = (1, 0.85, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05)


def trial_budgets(settings: Settings) -> list[float]:
    tighter = (float(f"{max(settings.error_budget * share, 1e-4):.3g}") for share in TRIALS[1:])
    return [settings.error_budget, *tighter]


def try_budgets(frame: Frame, truth: np.ndarray | None, settings: Settings) -> np.ndarray:
    """For its own budget and each tighter one: the share of all pixels kept, and, of those with truth, the shares
    kept and kept but wrong. Without truth, all pixels count, as wrong as their confidence predicts."""
    scored = np.s_[:] if truth is None else ~np.isnan(truth)
    confidence, valid = frame.confidence[scored], frame.valid[scored]
    wrong = 1 - confidence if truth is None else np.abs(frame.disparity - truth)[scored] > settings.error_tolerance
    logit = torch.from_numpy(frame.confidence).logit(1e-7)[None]
    mask = torch.from_numpy(frame.rejection != Rejection.MASKED).byte()[None]
    rows = []
    for budget in trial_budgets(settings):
        threshold, count, _ = cut_to_budget(logit, mask, settings.min_confidence, budget).figures.tolist()
        kept = valid & (confidence >= threshold)
        rows.append((count * (not frame.blind) / logit.numel(), kept.mean(), (kept * wrong).mean()))
    return np.array(rows)


def recommend(runs: dict[str, dict[str, Any]], target: float) -> dict[str, Any] | None:
    """The densest of all runs' budget trials whose error is within the target."""
    trials = [{"run": name} | trial for name, results in runs.items() for trial in results["budgets"]]
    meeting = [trial for trial in trials if trial["error"] is not None and trial["error"] <= target]
    return max(meeting, key=lambda trial: trial["kept_share"], default=None)


def parameter_file(settings: Settings, options: NodeSettings, comment: str) -> str:
    """Holds the budget, its tolerance, and whatever else differs from the defaults."""
    defaults = {field.name: field.default for field in fields(settings) + fields(options)}
    values = {
        name: str(value.absolute()) if isinstance(value, Path) else 0.0 if value is None else value
        for name, value in (asdict(settings) | asdict(options)).items()
        if value != defaults[name] or name.startswith("error_")
    }
    content = {"/**/stereo_node": {"ros__parameters": values}}
    return f"# {comment}\n{yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=float('inf'))}"
