"""Checking the views that users hand in, and reading image files."""

import warnings
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from ..errors import StereoError
from .bit_depth import BitShift, drop_low_bits

MIN_SIDE = 16
MAX_SIDE = 8192
MAX_PIXELS = 4096 * 4096
SIZE_LIMITS = f"Its sides must be from {MIN_SIDE} to {MAX_SIDE} pixels, with at most {MAX_PIXELS:,} pixels in all."
# Pillow's names for the formats that OpenCV decodes. AVIF is last, because an older Pillow does not know it.
FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000", "SUN", "AVIF")


def check_size(width: int, height: int, name: str = "The image") -> None:
    if min(width, height) < MIN_SIDE or max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise StereoError(f"{name} is {width}x{height}. {SIZE_LIMITS}")


def _check_view(name: str, view: np.ndarray) -> None:
    if not isinstance(view, np.ndarray):
        raise StereoError(f"The {name} must be a NumPy array, not {type(view).__name__}.")
    if view.dtype.kind != "u" or view.dtype.itemsize > 2:
        raise StereoError(f"The {name} must be uint8 or uint16, not {view.dtype}.")
    if view.ndim != 2 and view.shape[2:] not in ((1,), (3,)):
        raise StereoError(f"The {name} must be HxW or HxWx3 RGB, but its shape is {view.shape}.")
    check_size(view.shape[1], view.shape[0])


def _to_eight_bits(views: list[np.ndarray], bit_shift: BitShift) -> list[np.ndarray]:
    views = [view[..., 0] if view.shape[2:] == (1,) else view for view in views]
    deep_views = [view for view in views if view.itemsize == 2]
    if deep_views:
        shift = bit_shift.update(deep_views)
        views = [drop_low_bits(view, shift) if view.itemsize == 2 else view for view in views]
    return [np.require(view, np.uint8, ["C", "W"]) for view in views]


class EightBitConverter:
    """Checks the pairs of one stream and returns them as contiguous uint8, HxW or HxWx3.

    Both views of a 16-bit pair get the same scale, which stays steady from frame to frame. Hot pixels, lamps and
    windows saturate, so that they do not darken the rest.
    """

    def __init__(self) -> None:
        self._bit_shift = BitShift()

    def __call__(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _check_view("left image", left)
        _check_view("right image", right)
        if left.shape[:2] != right.shape[:2]:
            raise StereoError(
                f"The left image is {left.shape[1]}x{left.shape[0]} and the right {right.shape[1]}x{right.shape[0]}. "
                "They must be the same size."
            )
        left, right = _to_eight_bits([left, right], self._bit_shift)
        return left, right

    def single(self, image: np.ndarray) -> np.ndarray:
        """Does the same for a stream of single images."""
        _check_view("image", image)
        return _to_eight_bits([image], self._bit_shift)[0]


def eight_bit(image: np.ndarray) -> np.ndarray:
    """Converts one image that is not part of a stream. See `EightBitConverter`."""
    return EightBitConverter().single(image)


def eight_bit_pair(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Converts one pair that is not part of a stream. See `EightBitConverter`."""
    return EightBitConverter()(left, right)


def grey(view: np.ndarray) -> np.ndarray:
    return view if view.ndim == 2 else cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)


def rgb(view: np.ndarray) -> np.ndarray:
    return view if view.ndim == 3 else cv2.cvtColor(view, cv2.COLOR_GRAY2RGB)


def downsample_view(view: np.ndarray, factor: int) -> np.ndarray:
    """Averages squares of pixels. A side that the factor does not divide is padded with its last pixel."""
    padded = cv2.copyMakeBorder(view, 0, -view.shape[0] % factor, 0, -view.shape[1] % factor, cv2.BORDER_REPLICATE)
    if factor % 4 == 0:  # OpenCV halves several times as fast as it divides by other factors
        return downsample_view(downsample_view(padded, 2), factor // 2)
    return cv2.resize(padded, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _not_an_image(name: str) -> StereoError:
    return StereoError(f"{name} is damaged or not an image in a known format, such as PNG, JPEG, TIFF, BMP or PGM.")


def _check_header(file: BinaryIO, name: str) -> None:
    """A small file can decode to gigabytes, and OpenCV cannot tell an image's size without decoding it."""
    from PIL import Image  # a node that gets only raw images never needs it

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they concern metadata, and size limits that are wider than ours
            width, height = Image.open(file, formats=FORMATS).size
    except Image.DecompressionBombError as error:
        raise StereoError(f"{name} is far too large. {SIZE_LIMITS}") from error
    except Exception as error:  # each format's parser fails in its own ways
        raise _not_an_image(name) from error
    check_size(width, height, name)


def _decode(content: bytes | memoryview, name: str) -> np.ndarray:
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error as error:
        raise _not_an_image(name) from error
    if image is None:
        raise _not_an_image(name)
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def decode_image(content: bytes | memoryview, name: str) -> np.ndarray:
    """Decodes PNG, JPEG and the like to HxW or HxWx3 RGB, with 8 or 16 bits. An alpha channel is dropped."""
    _check_header(BytesIO(content), name)
    return _decode(content, name)


def read_image(path: Path) -> np.ndarray:
    """Does for a file what `decode_image` does for bytes."""
    try:
        with path.open("rb") as file:
            # A pipe can be read only once.
            source = file if file.seekable() else BytesIO(file.read())
            _check_header(source, str(path))
            source.seek(0)
            return _decode(source.read(), str(path))
    except OSError as error:
        raise StereoError(f"Cannot read {path}: {error.strerror}.") from error


def read_mask(path: Path) -> np.ndarray:
    """Returns uint8 HxW, which is 1 where the picture has more than half of its highest brightness, and else 0."""
    image = grey(read_image(path))
    if not image.any():
        raise StereoError(f"The mask {path} is all black, which hides everything. Paint the parts to keep white.")
    return (image > image.max() / 2).astype(np.uint8)
