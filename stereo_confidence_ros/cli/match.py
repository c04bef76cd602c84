"""`stereo-confidence match`"""

from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from ..errors import StereoError
from ..settings import NodeSettings
from .flags import RigFlags, SettingFlags, print_warnings


@dataclass(frozen=True)
class MatchCommand:
    """Match one pair. It writes disparity, confidence and a picture. With a calibration, it adds depth and a cloud.

    Example: stereo-confidence match left.png right.png --calibration left.yaml right.yaml --out result
    """

    left: Positional[Path]
    """The left image, or one image that holds both views side by side."""
    out: Path
    """The folder for the results."""
    right: Positional[Path | None] = None
    """The right image."""
    overwrite: bool = False
    """Replace results that are already in the folder."""
    rig: RigFlags = field(default_factory=RigFlags)
    settings: SettingFlags = field(default_factory=SettingFlags)

    def run(self) -> None:
        from ..datasets import PairFiles
        from ..datasets.export import METRIC_FILES, PIXEL_FILES, write_results
        from ..files.outputs import refuse_to_replace, staged_folder

        settings = self.settings.checked()
        calibration = self.rig.calibration
        if not calibration and (self.rig.rectify or settings.baseline):
            raise StereoError("--rectify and --baseline need the camera's calibration. Pass it with --calibration.")
        files = PairFiles("", self.left, self.right or self.left, calibration=calibration, side_by_side=not self.right)
        pair = files.load(files.preparer(self.rig.rectify), settings.baseline).prepared
        assert pair is not None
        refuse_to_replace([self.out / name for name in PIXEL_FILES + METRIC_FILES], self.overwrite)

        from ..pipeline import StereoPipeline
        from ..streams.results import Result
        from ..streams.tally import Tally

        with staged_folder(self.out, self.overwrite, outdated=METRIC_FILES) as folder:
            frame = StereoPipeline(settings)(pair.left, pair.right, pair.camera)
            write_results(folder, pair.left, frame, pair.camera)
        tally = Tally()
        tally.add(Result(0, "", pair, frame, settings, NodeSettings()))
        print_warnings(tally.warnings())
        print(*tally.summary(), f"The results are in {self.out}.", sep="\n")
