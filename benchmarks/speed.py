"""Times the pipeline beside OpenCV's matchers, in milliseconds from arrays to arrays and with depth.

Usage: python benchmarks/speed.py FOLDER [RUNS]

The folder holds a sequence, whose first pairs are resized to each size. The contenders take turns, with a pause as
between a camera's frames. A run's figure is the mean over the pairs, and the table has the median of the runs.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from stereo_confidence_ros import Settings, StereoCamera, StereoPipeline
from stereo_confidence_ros.datasets import find_pairs
from stereo_confidence_ros.evaluation.peer import make_sgbm
from stereo_confidence_ros.files.images import grey

SIZES = ((320, 240, 48), (640, 480, 64), (848, 480, 96), (1242, 375, 128), (1242, 375, 256), (1280, 720, 128))
PAIRS = 24
BM_BLOCK = 15  # stereo_image_proc's default
PAUSE_SECONDS = 0.02
OUTPUTS = ("disparity", "confidence", "valid", "depth")
Contender = Callable[[np.ndarray, np.ndarray], object]


def contenders(width: int, height: int, disparity_range: int) -> dict[str, Contender]:
    camera = StereoCamera(width, height, width, width, width / 2, height / 2, 0.1)
    default = StereoPipeline(Settings(disparity_range=disparity_range, device="cpu"))
    measure = StereoPipeline(Settings(disparity_range=disparity_range, device="cpu", confidence="mmn"))
    return {
        "Default": lambda left, right: default(left, right, camera, OUTPUTS),
        "SGBM": make_sgbm(default.settings).compute,
        "SGBM 3WAY": make_sgbm(default.settings, cv2.STEREO_SGBM_MODE_SGBM_3WAY).compute,
        "BM": cv2.StereoBM.create(disparity_range, BM_BLOCK).compute,
        "mmn": lambda left, right: measure(left, right, camera, OUTPUTS),
    }


def one_run(timed: dict[str, Contender], pairs: list[list[np.ndarray]]) -> dict[str, float]:
    """Returns each contender's mean time in milliseconds."""
    times: dict[str, list[float]] = {name: [] for name in timed}
    for left, right in pairs:
        for name, contender in timed.items():
            time.sleep(PAUSE_SECONDS)
            began = time.perf_counter()
            contender(left, right)
            times[name].append(1000 * (time.perf_counter() - began))
    return {name: float(np.mean(values)) for name, values in times.items()}


def main(folder: Path, run_count: int) -> None:
    samples = [pair.load() for pair in find_pairs(folder)[:PAIRS]]
    print("| Size and range | Default | SGBM | SGBM 3WAY | BM | `mmn` | Times as fast as 3WAY | Lowest |")
    print("|---" * 8 + "|")
    for width, height, disparity_range in SIZES:
        pairs = [[cv2.resize(grey(view), (width, height)) for view in (each.left, each.right)] for each in samples]
        timed = contenders(width, height, disparity_range)
        one_run(timed, pairs[:2])  # compiles and records
        # Every second run goes backward, so that the rig never jumps.
        runs = [one_run(timed, pairs[:: -1 if number % 2 else 1]) for number in range(run_count)]
        speedups = [run["SGBM 3WAY"] / run["Default"] for run in runs]
        cells = [np.median([run[name] for run in runs]) for name in timed] + [np.median(speedups), min(speedups)]
        print(f"| {width}x{height}x{disparity_range} | {' | '.join(f'{cell:.3g}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 3)
