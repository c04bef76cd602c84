"""`player_node`: publishes a data set or an image folder as a stereo camera."""

import sys
from functools import lru_cache

from ..datasets import PairFiles, Sample, find_pairs
from ..datasets.motorcycle import motorcycle
from ..datasets.player import CAMERA_TOPICS, PlayerSettings, camera_messages
from ..errors import StereoError
from .parameters import declare
from .running import ManagedNode, make, message_class, run

PAIRS_KEPT = 64  # decoding a pair takes as long as matching it


class PlayerNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__("player_node")
        self._settings = declare(self, PlayerSettings())
        self._files = find_pairs(self._settings.source) if self._settings.source else []
        self._load = lru_cache(PAIRS_KEPT if len(self._files) <= PAIRS_KEPT else 1)(self._read)
        if self._load(0).camera is None:
            self.get_logger().warning(
                "the source has no calib.txt, nor left.yaml and right.yaml: there will be no depth"
            )
        self._outputs = {
            topic: self.create_publisher(message_class(kind), topic, 5) for topic, kind in CAMERA_TOPICS.items()
        }
        self._played = 0
        self.create_timer(1 / self._settings.rate, self._play)

    def _read(self, index: int) -> Sample:
        try:
            return PairFiles.load(self._files[index]) if self._files else motorcycle()
        except ModuleNotFoundError as error:
            raise StereoError("the demo pair needs scikit-image; install it, or set source") from error

    def _play(self) -> None:
        count = len(self._files) or 1
        if self._played >= count and not self._settings.loop:
            self.finished = True
            return
        if (
            not self._settings.loop
            and not self._played
            and not self._outputs["right/image_rect"].get_subscription_count()
        ):
            return  # a single pass waits for its audience
        sample = self._load(self._played % count)
        for topic, message in camera_messages(
            make, sample, self.get_clock().now().nanoseconds, self._settings.frame_id
        ).items():
            if self._outputs[topic].get_subscription_count():
                self._outputs[topic].publish(message)
        self._played += 1


def main() -> int:
    return run(PlayerNode)


if __name__ == "__main__":
    sys.exit(main())
