"""A preview video of processed pairs."""

from pathlib import Path

import cv2

from ..errors import StereoError
from ..files.outputs import cannot_write, reporting_full_disk
from ..files.pictures import overview
from .results import Result

CODECS = {".mp4": "mp4v", ".avi": "MJPG", ".webm": "VP80"}  # those that OpenCV's own builds can encode
MAX_WIDTH = 1600
PROBE_BYTES = 65536  # more than the unused end of a disk block
UNDECODED = -1  # as CAP_PROP_FORMAT, it makes OpenCV read packets without decoding them


def _require_space_after(path: Path) -> None:
    """OpenCV ignores a failed write, so one of our own has to show whether the disk is full."""
    with reporting_full_disk(Path(path.name)), path.open("ab") as file:
        size = file.tell()
        file.write(bytes(PROBE_BYTES))
        file.truncate(size)


def _count_frames(path: Path) -> int:
    reader = cv2.VideoCapture(str(path))
    reader.set(cv2.CAP_PROP_FORMAT, UNDECODED)
    count = 0
    while reader.grab():
        count += 1
    reader.release()
    return count


class Video:
    TOPICS = ("disparity", "confidence")  # the video shows the arrays of these topics

    def __init__(self, path: Path, rate: float) -> None:
        if path.suffix not in CODECS:
            raise StereoError(f"The video's name must end in one of {', '.join(CODECS)}, but it is {path.name}.")
        self._path = path
        self._rate = round(min(max(rate, 1), 120), 2)
        self._encoder = cv2.VideoWriter()
        self._size = (0, 0)
        self._frames = 0

    def _open(self, width: int, height: int) -> None:
        scale = min(MAX_WIDTH / width, 1)
        self._size = (2 * round(width * scale / 2), 2 * round(height * scale / 2))  # the codecs need even sides
        _require_space_after(self._path)
        codec = cv2.VideoWriter.fourcc(*CODECS[self._path.suffix])
        if not self._encoder.open(str(self._path), codec, self._rate, self._size):
            raise StereoError(f"This build of OpenCV cannot encode {self._path.suffix}. Try .avi.")

    def add(self, result: Result) -> None:
        picture = overview(result.left, result.frame, result.settings)
        if not self._frames:
            self._open(picture.shape[1], picture.shape[0])
        self._encoder.write(cv2.cvtColor(cv2.resize(picture, self._size), cv2.COLOR_RGB2BGR))
        self._frames += 1

    def close(self) -> None:
        """Finishes the file, and raises OutputError unless all of it was written."""
        self._encoder.release()
        if not self._frames:
            return
        _require_space_after(self._path)
        written = _count_frames(self._path)
        if written < self._frames:  # the disk was full for a while
            raise cannot_write(Path(self._path.name), f"only {written} of its {self._frames} frames reached the disk")
