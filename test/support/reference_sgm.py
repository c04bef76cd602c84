"""Census SGM written for reading: whole volumes, no tricks. Every kernel must equal it."""

import numpy as np

from stereo_confidence_ros.matching.match import MAX_COST, TOP_K
from stereo_confidence_ros.matching.profile import GROUP, LEAD_IN_ROWS, TILE_COLUMNS, band_rows

ENDLESS = 10_000


def census(image, offsets):
    height, width = image.shape
    ys, xs = np.mgrid[:height, :width]
    return np.stack([image[(ys + dy).clip(0, height - 1), (xs + dx).clip(0, width - 1)] < image for dy, dx in offsets])


def cost_volume(left, right, profile, first, count):
    left_bits = census(left, profile.census)
    right_bits = census(right, profile.census)
    width = left.shape[1]
    volume = np.empty((*left.shape, count), np.int32)
    for d in range(count):
        xs = np.arange(width) - first - d
        distance = (left_bits != right_bits[:, :, xs.clip(0, width - 1)]).sum(0)
        volume[..., d] = np.where((xs >= 0) & (xs < width), distance, profile.outside_cost)
    return volume


def path_costs(volume, image, profile, dy, dx):
    if dy == 0:
        return path_costs(volume.swapaxes(0, 1), image.T, profile, dx, 0).swapaxes(0, 1)
    height, width = image.shape
    paths = volume.copy()
    xs = np.array([x for x in range(width) if 0 <= x - dx < width], int)
    for y in list(range(height))[::dy][1:]:
        before = paths[y - dy, xs - dx]
        lowest = before.min(1, keepdims=True)
        before = np.where(volume[y, xs] < ENDLESS, before, ENDLESS)
        contrast = np.abs(image[y, xs].astype(int) - image[y - dy, xs - dx])[:, None]
        jump = np.maximum(profile.jump_penalty - profile.edge_discount * contrast, profile.edge_jump_penalty)
        padded = np.pad(before, ((0, 0), (1, 1)), constant_values=10_000)
        step = np.minimum(padded[:, :-2], padded[:, 2:]) + profile.step_penalty
        paths[y, xs] += np.minimum(np.minimum(before, step), lowest + jump) - lowest
    return paths


def searched_disparities(half_winners, size, first, count):
    """For each band, a W x count mask."""
    height, width = size
    rows = band_rows(height)
    half_ys, half_xs = np.indices(half_winners.shape)
    voted = 2 * (half_winners + first // 2) - first
    masks = np.zeros((-(-height // rows), width, count), bool)
    for band, mask in enumerate(masks):
        for x in range(0, width, TILE_COLUMNS):
            votes = voted[(2 * half_ys // rows == band) & (2 * half_xs // TILE_COLUMNS == x // TILE_COLUMNS)]
            for start in range(0, count, GROUP):
                support = ((votes >= start - 2) & (votes < start + GROUP + 2)).sum()
                mask[x : x + TILE_COLUMNS, start : start + GROUP] = support >= len(votes) / 256
    return masks


def total_costs(left, right, profile, first, count, searched=None):
    volume = cost_volume(left, right, profile, first, count)
    directions = [(0, 1), (0, -1), (1, 0), (-1, 0)]
    if profile.axes == 4:
        directions += [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    totals = np.empty_like(volume)
    rows = band_rows(len(left))
    for top in range(0, len(left), rows):
        start = max(top - LEAD_IN_ROWS, 0)
        stop = top + rows + LEAD_IN_ROWS
        costs = volume[start:stop] if searched is None else np.where(searched[top // rows], volume[start:stop], ENDLESS)
        band = sum(path_costs(costs, left[start:stop], profile, *direction) for direction in directions)
        totals[top : top + rows] = band[top - start :][:rows]
    return np.minimum(totals, MAX_COST)


def reference_planes(left, right, profile, first, count, searched=None):
    """The cues and the curve of a Match, for one pair."""
    totals = total_costs(left, right, profile, first, count, searched)
    height, width = left.shape
    ys, xs = np.mgrid[:height, :width]
    winner = totals.argmin(2)
    numbers = np.arange(count)
    right_view = np.full((height, width + count, count), 10_000, np.int32)
    for d in range(count):
        right_view[:, count - d : count - d + width, d] = totals[..., d]
    padded = np.pad(totals, ((0, 0), (0, 0), (1, max(1, TOP_K - count))), constant_values=MAX_COST)
    below = padded[ys, xs, winner]
    above = padded[ys, xs, winner + 2]
    cues = [
        winner,
        totals.min(2),
        np.where(below < MAX_COST, below, above),
        np.where(above < MAX_COST, above, below),
        np.where(np.abs(numbers - winner[..., None]) > 1, totals, MAX_COST).min(2),
        right_view.argmin(2)[ys, xs - winner + count],
        right_view.min(2)[ys, xs - winner + count],
    ]
    dips = (totals < padded[..., :count]) & (totals <= padded[..., 2 : count + 2]) & (numbers != winner[..., None])
    curve = [
        *np.moveaxis(np.sort(padded, 2)[..., :TOP_K], 2, 0),
        np.where(dips, totals, totals.max(2, keepdims=True)).min(2),
        totals.sum(2),
        (totals**2).sum(2),
    ]
    return np.stack(cues), np.stack(curve)


def textured_pair(height, width, shift, seed=0):
    """A noisy pair at one disparity, with a flat patch that makes ties."""
    random = np.random.default_rng(seed)
    scene = random.integers(0, 40, (height, width)) + 200 * (random.random((height, width)) < 0.1)
    scene[height // 3 : height // 2, width // 3 : width // 2] = 128
    right = np.roll(scene, -shift, 1) + (random.random(scene.shape) < 0.3) * random.integers(0, 12, scene.shape)
    return scene.astype(np.uint8), right.astype(np.uint8)


def layered_pair(height, width, first, count, seed=0):
    """Strips at several disparities, so that neighbouring tiles search different ones."""
    shifts = np.random.default_rng(seed).integers(first, first + min(count, width // 2 + 1), 12)
    rights = np.stack([textured_pair(height, width, shift, seed)[1] for shift in shifts])
    ys, xs = np.indices((height, width))
    return textured_pair(height, width, 0, seed)[0], rights[(ys // 45 * 5 + xs // 50) % len(shifts), ys, xs]


def assert_narrowed_like_the_reference(match, profile):
    """Returns the share of the volume that was searched."""
    search = (match.min_disparity, match.disparity_range)
    shares = []
    for n, (left, right) in enumerate(zip(match.image.numpy(), match.right.numpy(), strict=True)):
        searched = searched_disparities(match.halved.cues[n, 0].numpy(), left.shape, *search)
        cues, curve = reference_planes(left, right, profile, *search, searched)
        np.testing.assert_array_equal(match.cues[n], cues)
        np.testing.assert_array_equal(match.curve[n], curve)
        shares.append(searched.mean())
    return np.mean(shares)
