"""The constants that define a census SGM. The CPU and CUDA kernels read the same ones."""

from dataclasses import dataclass

CENSUS_REACH = 4  # no census offset is longer
BAND_ROWS = 48
LEAD_IN_ROWS = 12


@dataclass(frozen=True)
class Profile:
    """The penalties of all the paths of one half sweep must fit a byte together."""

    census: tuple[tuple[int, int], ...]  # up to 32 (dy, dx), each compared with the centre
    diagonals: bool  # eight paths instead of four
    step_penalty: int  # P1
    jump_penalty: int  # P2 in flat image regions...
    edge_discount: int  # ...less this per grey level between neighbours...
    edge_jump_penalty: int  # ...down to this
    outside_cost: int  # of a match outside the right image

    @property
    def penalties(self) -> tuple[int, int, int, int]:
        return self.step_penalty, self.jump_penalty, self.edge_discount, self.edge_jump_penalty


def band_rows(height: int) -> int:
    """Vertical and diagonal paths restart LEAD_IN_ROWS outside each band, so bands are independent and fit a cache.

    An even number of equal bands shares out well among threads.
    """
    bands = 2 * -(-height // (2 * BAND_ROWS))
    return -(-height // bands)


_SQUARE = tuple((dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if dy or dx)

PROFILES = {
    "sgm": Profile(_SQUARE, False, 24, 127, 4, 40, 10),
    "sgm_paper": Profile(_SQUARE, True, 2, 32, 0, 32, 24),
}
