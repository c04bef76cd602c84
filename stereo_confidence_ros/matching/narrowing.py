"""Coarse-to-fine search: the half-size match votes for the disparities that each tile searches at full size.

A tile is TILE_COLUMNS columns of one band. It searches groups of GROUP neighbouring disparities. A few votes are
enough, so a thin object that the half-size match sees only in part is still searched. Where that match is unsure, its
winners scatter, and the search widens by itself.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch

from ..kernels.runtime.jit import inlined
from ..kernels.simd.arrays import CuePlanes
from ..kernels.simd.pixels import column_numbers, read, tally, write
from ..kernels.simd.stage import Stage
from ..kernels.simd.vector import Lanes, converted, filled, minimum, where
from .match import WINNER, Match
from .profile import GROUP, TILE_COLUMNS, SearchedGroups, band_rows

VOTERS_PER_VOTE = 256  # a group needs one vote for every so many half-size pixels of the tile
SMALLEST_RANGE = 16  # that is worth narrowing
WINDOW = 4  # half-size winners that vote for one group: those inside it, and one on each side
NO_VOTE = 0  # the bin for the lanes beyond the image

BandVotes = Annotated[Any, "int32", "N bands bins*tiles"]
VoteMaps = Annotated[Any, "int32", "N*bands bins tiles"]  # the same memory


@inlined
def _half_size_rows(band: int, rows: int, half_height: int) -> tuple[int, int]:
    return (band * rows + 1) // 2, min((band * rows + rows + 1) // 2, half_height)


@Stage
def _vote(
    _worker: int, n: int, band: int, x: Lanes, cues: CuePlanes, rows: int, first_bin: int, tiles: int, votes: BandVotes
) -> None:
    columns = column_numbers(x)
    tile = converted(converted(columns * (2 / TILE_COLUMNS), np.int32), np.float32)
    top, bottom = _half_size_rows(band, rows, cues.shape[2])
    for y in range(top, bottom):
        position = (read(cues, (n, WINNER, y), x) + first_bin) * tiles + tile
        tally(votes[n, band], where(columns < cues.shape[3], position, NO_VOTE))


@Stage
def _count_votes(
    _worker: int, n: int, group: int, x: Lanes, votes: VoteMaps, cues: CuePlanes, rows: int, bands: int,
    searched: SearchedGroups,
) -> None:  # fmt: skip
    top, bottom = _half_size_rows(n % bands, rows, cues.shape[2])
    columns = minimum(cues.shape[3] - column_numbers(x) * (TILE_COLUMNS // 2), TILE_COLUMNS // 2)
    support = filled(columns, 0)
    for member in range(WINDOW):
        support += read(votes, (n, 1 + group * (GROUP // 2) + member), x)
    write(searched, (n, group), x, where(support * VOTERS_PER_VOTE >= columns * (bottom - top), 1, filled(columns, 0)))


def searched_groups(half: Match, size: Sequence[int], first: int, count: int) -> torch.Tensor:
    """The `SearchedGroups` for views of this size. No tile is left without a group."""
    height, width = size
    batch = len(half.cues)
    rows = band_rows(height)
    bands = math.ceil(height / rows)
    tiles = math.ceil(width / TILE_COLUMNS)
    groups = math.ceil(count / GROUP)
    bins = groups * (GROUP // 2) + WINDOW
    # The window of group 0 begins at bin 1. An odd `first` was rounded down for the half-size match.
    first_bin = 2 - first % 2
    votes = torch.zeros(batch * bands, bins, tiles, dtype=torch.int32, device=half.cues.device)
    voters = half.cues.new_empty(batch, 0, bands, half.cues.shape[3])
    _vote(voters, half.cues, rows, first_bin, tiles, votes.view(batch, bands, -1))
    searched = half.image.new_empty(batch * bands, groups, tiles)
    _count_votes(searched, votes, half.cues, rows, bands, searched)
    return searched
