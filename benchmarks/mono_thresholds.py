"""Compares the weightings of monocular depth's labels, with three seeds each.

Usage: python benchmarks/mono_thresholds.py CALIBRATION KITTI2015 SOURCE...

It trains on each SOURCE without ground truth, and scores KITTI 2015 within the Eigen crop. CALIBRATION serves all of
them. Run `stereo-confidence fetch resnet18` first.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from stereo_confidence_ros.cli.evaluate import RESULTS
from stereo_confidence_ros.cli.main import main as run_command

STEPS = 400
SEEDS = (0, 1, 2)
THRESHOLDS = ("none", "fixed", "learned")


def run(*arguments: object) -> None:
    if status := run_command([str(argument) for argument in arguments]):
        sys.exit(status)


def abs_rel(threshold: str, seed: int, calibration: str, kitti: str, sources: tuple[str, ...]) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        weights = folder / "mono.safetensors"
        options = ["--encoder", "resnet18", "--steps", STEPS, "--threshold", threshold, "--seed", seed]
        run("train", "mono", *sources, "--calibration", calibration, "--out", weights, *options)
        run("evaluate", kitti, "--calibration", calibration, "--mono", weights, "--eigen", "--out", folder)
        return json.loads((folder / RESULTS).read_text())["summary"]["abs_rel"]


def main(calibration: str, kitti: str, *sources: str) -> None:
    errors = [[abs_rel(each, seed, calibration, kitti, sources) for each in THRESHOLDS] for seed in SEEDS]
    print("| Threshold | AbsRel | Of each seed |\n|---|---|---|")
    for threshold, values in zip(THRESHOLDS, np.transpose(errors), strict=True):
        print(f"| `{threshold}` | {values.mean():.3f} | {', '.join(f'{value:.3f}' for value in values)} |")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
