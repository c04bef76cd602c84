"""An evaluation as one HTML file that needs nothing else."""

import base64
import io
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from matplotlib.figure import Figure

from ..images import eight_bit_pair, rgb
from ..pictures import confidence_picture, encode_picture, overview
from .evaluate import Evaluation, Exhibit

PICTURE_WIDTH = 1300
RIGHT, WRONG, WITHHELD = (40, 170, 90), (255, 40, 40), (70, 90, 200)


def _address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _embedded(picture: np.ndarray) -> str:
    scale = min(PICTURE_WIDTH / picture.shape[1], 1)
    return _address(
        encode_picture(cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), ".jpg"), "jpeg"
    )


def _curves(results: dict[str, Any]) -> str:
    summary, frames, budget = results["summary"], results["frames"], 100 * results["settings"]["error_budget"]
    figure = Figure(figsize=(13, 4), layout="constrained")
    sparse, reliable, promised = figure.subplots(1, 3)

    density = np.arange(1, len(results["sparsification"]) + 1) / len(results["sparsification"])
    ideal = np.mean([np.maximum(1 - (1 - frame["wrong"]) / density, 0) for frame in frames], 0)
    sparse.plot(100 * density, 100 * np.array(results["sparsification"]), label="by confidence")
    sparse.plot(100 * density, 100 * ideal, ":", color="grey", label="ideal")
    sparse.plot(100 * summary["kept"], 100 * (summary["real_error"] or 0), "o", color="C0", label="kept")
    sparse.plot(100 * summary["sgbm_kept"], 100 * summary["sgbm_wrong"], "s", color="C3", label="OpenCV SGBM")
    sparse.set(title="Sparsification", xlabel="pixels kept, %", ylabel="wrong among them, %")
    sparse.legend()

    pixels, confidence, right = (np.array(values) for values in results["reliability"].values())
    reliable.plot((0, 1), (0, 1), ":", color="grey")
    reliable.plot(confidence[pixels > 0] / pixels[pixels > 0], right[pixels > 0] / pixels[pixels > 0], "o-")
    reliable.set(title="Reliability", xlabel="confidence", ylabel="share that is right")

    errors = 100 * np.array([(frame["promised_error"] or 0, frame["real_error"] or 0) for frame in frames])
    promised.plot(*[(0, errors.max())] * 2, ":", color="grey")
    promised.plot(errors[:, 0], errors[:, 1], "o", alpha=0.6)
    if budget < 100:
        promised.axhline(budget, color="C3", label="budget")
        promised.legend()
    promised.set(title="Each frame's kept pixels", xlabel="promised wrong, %", ylabel="really wrong, %")

    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return _address(buffer.getvalue(), "png")


def error_picture(left: np.ndarray, disparity: np.ndarray, truth: np.ndarray, tolerance: float) -> np.ndarray:
    """`disparity` is NaN where withheld."""
    picture, error = rgb(left) // 3, np.abs(disparity - truth)
    picture[np.isnan(disparity) & ~np.isnan(truth)] = WITHHELD
    picture[error <= tolerance], picture[error > tolerance] = RIGHT, WRONG
    return picture


def _exhibit(exhibit: Exhibit, tolerance: float) -> dict[str, Any]:
    sample, frame = exhibit.sample, exhibit.frame
    assert sample.truth is not None
    left, _ = eight_bit_pair(sample.left, sample.right)
    answers = {"kept pixels": np.where(frame.valid, frame.disparity, np.nan), "OpenCV SGBM": exhibit.peer}
    return {
        "name": sample.name,
        "error": exhibit.badness,
        "overview": _embedded(overview(left, frame)),
        "errors": {
            name: _embedded(error_picture(left, values, sample.truth, tolerance)) for name, values in answers.items()
        },
        "maps": {name: _embedded(confidence_picture(values)) for name, values in exhibit.inner_maps.items()},
    }


def render_report(title: str, evaluation: Evaluation) -> str:
    environment = jinja2.Environment(autoescape=True, loader=jinja2.FileSystemLoader(Path(__file__).parent))
    environment.filters["percent"] = lambda share: "none" if share is None else f"{100 * share:.2f}%"
    environment.filters["ratio"] = lambda value: "none" if value is None else f"{value:.2f}"
    worst = [_exhibit(each, evaluation.results["settings"]["error_tolerance"]) for each in evaluation.worst]
    return environment.get_template("report.html").render(
        title=title, curves=_curves(evaluation.results), worst=worst, **evaluation.results
    )
