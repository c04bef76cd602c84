"""`stereo-confidence replay`"""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from ..errors import StereoError
from ..files.outputs import refuse_to_replace, staged_folder
from .flags import BagFlags, MessageFlags, SettingFlags, print_warnings


@dataclass(frozen=True)
class Replay:
    """Process every stereo pair of a bag as stereo_node would, and write its topics to a new bag. Needs no ROS.

    Example: stereo-confidence replay my_recording --out with_depth --video preview.mp4
    """

    bag: Positional[Path]
    """A rosbag2 folder, or a .mcap, .db3 or ROS 1 .bag file."""
    out: Path
    """The new bag: a folder, or a bare file if it ends in .mcap or .db3."""
    outputs: tuple[str, ...] = ("disparity", "confidence", "depth/image", "depth/camera_info")
    """Which of stereo_node's topics to write, or all."""
    video: Path | None = None
    """Also write a preview, as .mp4, .webm or .avi."""
    storage: Literal["mcap", "sqlite3"] = "mcap"
    """The format of a folder's file. Humble plays MCAP only with rosbag2_storage_mcap installed."""
    overwrite: bool = False
    """Replace an earlier output of the same name."""
    source: BagFlags = field(default_factory=BagFlags)
    messages: MessageFlags = field(default_factory=MessageFlags)
    settings: SettingFlags = field(default_factory=SettingFlags)

    def run(self) -> None:
        from ..bags.pairs import open_pairs
        from ..bags.writing import new_bag
        from ..streams.results import ALL_TOPICS, TOPICS
        from ..streams.video import Video

        settings = self.settings.checked()
        if not self.outputs or set(self.outputs) - {"all", *ALL_TOPICS}:
            raise StereoError(
                f"--outputs takes all, or some of {', '.join(ALL_TOPICS)}; not {' '.join(self.outputs)!r}."
            )
        refuse_to_replace([self.video] if self.video else [], self.overwrite)
        with ExitStack() as stack:
            request = self.source.checked(settings.baseline, **vars(self.messages))
            source = stack.enter_context(open_pairs(self.bag, request))
            chosen = set(self.outputs)
            if "all" in chosen:
                chosen |= set(ALL_TOPICS if source.options.rectify else TOPICS)
            topics = [topic for topic in ALL_TOPICS if topic in chosen]
            if any(ALL_TOPICS[topic].metric for topic in topics):
                source.require_depth()
            writer = stack.enter_context(new_bag(self.out, self.storage, self.overwrite, source.bag.files))
            video = None
            if self.video:
                folder = stack.enter_context(staged_folder(self.video.parent, self.overwrite))
                video = stack.enter_context(closing(Video(folder / self.video.name, source.rate())))

            from ..bags.replay import replay
            from ..pipeline import StereoPipeline

            pipeline = StereoPipeline(settings)
            pipeline.warm_up()
            began = time.perf_counter()
            tally = replay(source, pipeline, topics, writer, video)
        milliseconds = 1000 * (time.perf_counter() - began) / tally.pairs
        print_warnings(source.notes() + tally.warnings())
        images = " and ".join(dict.fromkeys(source.topics.images))
        print(f"{tally.pairs} pairs of {images} took {milliseconds:.1f} ms each.")
        print(*tally.summary(), f"The results are in {self.out}.", sep="\n")
