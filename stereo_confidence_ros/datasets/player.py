"""A data set or an image folder as the messages of a stereo camera."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..settings import Checked, setting
from ..streams import messages
from .sample import Sample


@dataclass(frozen=True)
class PlayerSettings(Checked):
    """What `player_node` plays."""

    source: Path | None = setting(
        None, "A data set, or a folder with left and right; unset is Middlebury's Motorcycle."
    )
    rate: float = setting(10.0, "Pairs per second.", limits=(0.01, 1000))
    loop: bool = setting(True, "Start again after the last pair.")
    frame_id: str = setting("stereo_optical_frame", "The frame of the left view.")


CAMERA_TOPICS = {
    "left/camera_info": messages.INFO,
    "right/camera_info": messages.INFO,
    "left/image_rect": messages.IMAGE,
    "right/image_rect": messages.IMAGE,
    "ground_truth/disparity": messages.IMAGE,
}


def camera_messages(make: messages.Make, sample: Sample, stamp: int, frame_id: str) -> dict[str, Any]:
    """By topic. The truth is x_left - x_right, and NaN where unknown."""
    head = messages.header(make, stamp, frame_id)
    made: dict[str, Any] = {}
    if sample.camera:
        made |= {
            f"{side}/camera_info": messages.camera_info(make, head, sample.camera, side == "right")
            for side in ("left", "right")
        }
    made |= {
        "left/image_rect": messages.image(make, head, sample.left),
        "right/image_rect": messages.image(make, head, sample.right),
    }
    if sample.truth is not None:
        made["ground_truth/disparity"] = messages.image(make, head, sample.truth.astype(np.float32), "32FC1")
    return made
