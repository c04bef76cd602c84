"""Bringing a band's census codes and jump penalties into scratch memory, by rows and by columns."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...kernels.runtime.jit import inlined
from ...kernels.simd import wide
from ...kernels.simd.transposition import transpose
from ...kernels.simd.vector import filled, maximum, minimum, where
from ..profile import CENSUS_REACH, direction
from .layout import CODE_BYTES, COLUMN_PITCH, JUMP_PENALTY, LANES, Band, Bytes, Layout, column_offset, row_offset

Image = Annotated[Any, "uint8", "H W"]
Codes = Annotated[Any, "uint8", "CODE_BYTES H W"]
CensusOffsets = Annotated[Any, "int64", "8*CODE_BYTES"]  # from the centre, in `Layout.image`


class Jumps(NamedTuple):
    """The fields of a `Profile` that give P2."""

    axes: int
    penalty: int
    edge_discount: int
    edge_penalty: int


@inlined
def _image_offset(layout: Layout, row: int) -> int:
    """`row` counts from `Band.first`."""
    return layout.image + LANES + (row + CENSUS_REACH) * layout.row_pitch


@inlined
def buffer_image(memory: Bytes, layout: Layout, band: Band, image: Image) -> None:
    """Fills `layout.image`. Outside the image, its edge repeats."""
    height, width = image.shape
    like = wide.counting(np.uint8, LANES)
    for row in range(-CENSUS_REACH, band.end - band.first + CENSUS_REACH):
        source = min(max(band.first + row, 0), height - 1) * width
        target = _image_offset(layout, row)
        wide.copy(image, source, memory, target, width)
        wide.store(memory, target - LANES, filled(like, wide.element(image, source)))
        wide.store(memory, target + width, filled(like, wide.element(image, source + width - 1)))


@inlined
def census_transform(
    memory: Bytes, layout: Layout, band: Band, image: Image, offsets: CensusOffsets, plane: int
) -> None:
    """Writes the codes to the planes from `plane` on."""
    like = wide.counting(np.uint8, LANES)
    buffer_image(memory, layout, band, image)
    for row in range(band.end - band.first):
        for x in range(0, layout.width, LANES):
            middle = _image_offset(layout, row) + x
            centre = wide.load(memory, middle, like)
            for byte in range(CODE_BYTES):
                bits = filled(like, 0)
                for bit in range(8):
                    darker = wide.load(memory, middle + wide.element(offsets, 8 * byte + bit), like) < centre
                    bits = where(darker, bits | (1 << bit), bits)
                wide.store(memory, row_offset(layout, plane + byte, row) + x, bits)


@inlined
def copy_codes(memory: Bytes, layout: Layout, band: Band, codes: Codes, _offsets: CensusOffsets, plane: int) -> None:
    """Takes the place of `census_transform` for a view that is encoded already."""
    _, height, width = codes.shape
    for byte in range(CODE_BYTES):
        for y in range(band.first, band.end):
            target = row_offset(layout, plane + byte, y - band.first)
            wide.copy(codes, (byte * height + y) * width, memory, target, width)


@inlined
def combine_bytes(memory: Bytes, layout: Layout, band: Band, plane: int) -> None:
    """Replaces the bytes a, b and c of each code with a ^ b ^ c, a ^ b and a ^ c."""
    like = wide.counting(np.uint8, LANES)
    pitch = row_offset(layout, 1, 0) - row_offset(layout, 0, 0)
    for row in range(band.end - band.first):
        start = row_offset(layout, plane, row)
        for offset in range(start, start + layout.width, LANES):
            first = wide.load(memory, offset, like)
            second = wide.load(memory, offset + pitch, like)
            third = wide.load(memory, offset + 2 * pitch, like)
            wide.store(memory, offset, first ^ second ^ third)
            wide.store(memory, offset + pitch, first ^ second)
            wide.store(memory, offset + 2 * pitch, first ^ third)


@inlined
def find_jump_penalties(memory: Bytes, layout: Layout, band: Band, image: Image, jumps: Jumps) -> None:
    """P2 between each pixel and the one before it on each axis.

    It is zero where a path enters from the side. That makes the path start afresh, whatever its state holds.
    """
    like = wide.counting(np.uint8, LANES)
    most_discount = jumps.penalty - jumps.edge_penalty
    full_contrast = most_discount // max(jumps.edge_discount, 1) + 1  # any more could overflow a byte
    buffer_image(memory, layout, band, image)
    for axis in range(jumps.axes):
        dy, dx = direction(axis, jumps.axes)
        for row in range(band.end - band.first + 1):
            target = row_offset(layout, JUMP_PENALTY + axis, row)
            for x in range(0, layout.width, LANES):
                own = wide.load(memory, _image_offset(layout, row) + x, like)
                before = wide.load(memory, _image_offset(layout, row - dy) + x - dx, like)
                contrast = minimum(maximum(own, before) - minimum(own, before), full_contrast)
                wide.store(memory, target + x, jumps.penalty - minimum(contrast * jumps.edge_discount, most_discount))
            wide.put(memory, target - 1, 0)
            wide.put(memory, target + layout.width, 0)
            if dx != 0:
                entry = 0 if dx > 0 else layout.width - 1
                wide.put(memory, target + entry, 0)


@inlined
def mark_outside(memory: Bytes, layout: Layout) -> None:
    for x in range(-LANES, layout.width + LANES):
        wide.put(memory, layout.outside + LANES + x, not 0 <= x < layout.width)


@inlined
def transpose_to_columns(memory: Bytes, layout: Layout, band: Band) -> None:
    """Fills `layout.columns` from `layout.rows`, without the lead-in."""
    for x in range(0, layout.width + 1, LANES):
        for plane in range(JUMP_PENALTY + 1):
            source = row_offset(layout, plane, band.top - band.first) + x
            transpose(memory, source, layout.row_pitch, column_offset(layout, plane, x), COLUMN_PITCH, layout.spare)
