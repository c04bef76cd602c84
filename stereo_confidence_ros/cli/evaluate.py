"""`stereo-confidence evaluate`"""

import json
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from ..outputs import refuse_to_replace, staged_folder
from .flags import SettingFlags

HEADLINES = ("wrong", "kept", "promised_error", "real_error", "sgbm_kept", "sgbm_wrong", "wrong_at_sgbm_density", "auc")


@dataclass(frozen=True)
class Evaluate:
    """Score the pipeline and OpenCV's SGBM on a data set with ground truth. Writes results.json and report.html.

    Example: stereo-confidence evaluate kitti2015 --error-tolerance 3 --out report
    """

    dataset: Positional[Path]
    """A data set's folder, as downloaded."""
    out: Path
    """The folder for the results."""
    occluded: bool = True
    """Also score pixels that the data set's mask marks as occluded."""
    half_size: bool = False
    """Halve the pairs first, as LAF-Net's paper does with KITTI."""
    overwrite: bool = False
    """Replace results that are already in the folder."""
    settings: SettingFlags = field(default_factory=SettingFlags)

    def run(self) -> None:
        from tqdm import tqdm

        from ..datasets import find_pairs

        settings = self.settings.checked()
        refuse_to_replace([self.out / "results.json", self.out / "report.html"], self.overwrite)
        pairs = find_pairs(self.dataset, need_truth=True)

        from ..evaluation.evaluate import evaluate, halved, without_occlusions
        from ..evaluation.report import render_report
        from ..pipeline import StereoPipeline

        with staged_folder(self.out, self.overwrite) as folder:
            pipeline = StereoPipeline(settings)
            samples = (pair.load() for pair in tqdm(pairs, unit="pair", disable=None, leave=False))
            seen = samples if self.occluded else map(without_occlusions, samples)
            evaluation = evaluate(pipeline, map(halved, seen) if self.half_size else seen)
            (folder / "results.json").write_text(json.dumps(evaluation.results, indent=1))
            (folder / "report.html").write_text(
                render_report(self.dataset.resolve().name, evaluation), "utf-8", "replace"
            )
        for name in HEADLINES:
            share = evaluation.results["summary"][name]
            print(f"{name:22}{'none' if share is None else f'{share:.2%}':>7}")
        print(f"wrote {self.out / 'report.html'}")
