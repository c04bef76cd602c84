"""Running two independent parts of a frame at once, where one of them would leave most of a GPU idle."""

from collections.abc import Callable
from typing import TypeVar

import torch

Small = TypeVar("Small")
Large = TypeVar("Large")


def side_by_side(device: torch.device, small: Callable[[], Small], large: Callable[[], Large]) -> tuple[Small, Large]:
    """Neither may read what the other writes. They overlap only in a CUDA graph, and otherwise run in turn."""
    if device.type != "cuda" or not torch.cuda.is_current_stream_capturing():
        return small(), large()
    main = torch.cuda.current_stream(device)
    side = torch.cuda.Stream(device, main.priority - 1)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        first = small()
    second = large()
    main.wait_stream(side)
    return first, second
