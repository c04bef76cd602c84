"""Bad days, beyond what `photograph` does: strong noise, dusk, lost focus, shaking, haze and compression."""

import math
import random

import cv2
import numpy as np
import torch

from .batch import Pairs, log_uniform

Views = list[np.ndarray]  # left and right, each float32 HxWxC or HxW, in grey levels


def _one_or_both(chance: random.Random) -> list[int]:
    return chance.choice([[0], [1], [0, 1], [0, 1]])


def _add_noise(chance: random.Random, views: Views, deviation: float) -> None:
    numbers = np.random.default_rng(chance.getrandbits(32))
    for view in views:
        noise = numbers.standard_normal(view.shape[:2], np.float32)
        view += deviation * (noise if view.ndim == 2 else noise[..., None])


def _defocus(chance: random.Random, views: Views) -> None:
    deviation = log_uniform(chance, 0.9, 4.5)
    for side in _one_or_both(chance):
        views[side] = cv2.GaussianBlur(views[side], (0, 0), deviation * chance.uniform(0.92, 1.08))
    _add_noise(chance, views, max(chance.uniform(-0.8, 2), 0))


def _shake(chance: random.Random, views: Views) -> None:
    """Mostly along the rows, as a robot turns. The streak is centred, so the truth stays where it is."""
    length = log_uniform(chance, 3, 18)
    angle = chance.choice([0, chance.gauss(0, 0.2), chance.uniform(0, math.pi)])
    reach = math.ceil(length / 2)
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    along = across * math.cos(angle) + down * math.sin(angle)
    aside = down * math.cos(angle) - across * math.sin(angle)
    streak = (length / 2 + 0.5 - np.abs(along)).clip(0, 1) * (1 - np.abs(aside)).clip(0, 1)
    for side in _one_or_both(chance):
        views[side] = cv2.filter2D(views[side], -1, streak / streak.sum())
    _add_noise(chance, views, max(chance.uniform(-0.8, 2), 0))


def _dusk(chance: random.Random, views: Views) -> None:
    gain = log_uniform(chance, 0.05, 0.4)
    for view in views:
        view *= gain
    _add_noise(chance, views, log_uniform(chance, 0.5, 4))


def _haze(chance: random.Random, views: Views) -> None:
    veil = chance.uniform(90, 230)
    density = chance.uniform(0.4, 0.9)
    for side in _one_or_both(chance):
        views[side] += density * (veil - views[side])
    _add_noise(chance, views, log_uniform(chance, 0.4, 2.5))


def _unequal_exposure(chance: random.Random, views: Views) -> None:
    chance.choice(views)[:] *= log_uniform(chance, 0.3, 1.8)


def _uneven_light(chance: random.Random, views: Views) -> None:
    """One view has a vignette, a flare or shadows of its own."""
    view = chance.choice(views)
    numbers = np.random.default_rng(chance.getrandbits(32))
    coarse = numbers.standard_normal((chance.randint(2, 6), chance.randint(2, 9)), np.float32)
    field = cv2.resize(coarse, view.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    gain = np.exp(chance.uniform(0.15, 0.7) * np.tanh(log_uniform(chance, 0.6, 8) * field))
    view *= gain if view.ndim == 2 else gain[..., None]


def _speckle(chance: random.Random, views: Views) -> None:
    """Dead and hot pixels, or snow."""
    numbers = np.random.default_rng(chance.getrandbits(32))
    for view in views:
        count = round(log_uniform(chance, 0.001, 0.04) * view.shape[0] * view.shape[1])
        rows, columns = (numbers.integers(side, size=count) for side in view.shape[:2])
        view[rows[::2], columns[::2]] = 255
        view[rows[1::2], columns[1::2]] = 0


def _misalign(chance: random.Random, views: Views) -> None:
    """The right camera has pitched or rolled a little."""
    height, width = views[1].shape[:2]
    size = log_uniform(chance, 0.3, 2)
    roll = chance.gauss(0, size) / width
    matrix = np.array([[1, 0, 0], [roll, 1, chance.gauss(0, size) - roll * width / 2]])
    views[1] = cv2.warpAffine(views[1], matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _noise(chance: random.Random, views: Views) -> None:
    _add_noise(chance, views, log_uniform(chance, 3, 22))


def _as_bytes(view: np.ndarray) -> np.ndarray:
    return view.round().clip(0, 255).astype(np.uint8)


def _compress(chance: random.Random, views: Views) -> None:
    options = [cv2.IMWRITE_JPEG_QUALITY, round(log_uniform(chance, 10, 85))]
    for side, view in enumerate(views):
        _, content = cv2.imencode(".jpg", _as_bytes(view), options)
        views[side] = np.asarray(cv2.imdecode(content, cv2.IMREAD_UNCHANGED), np.float32)


# In the order in which they act on the light, with how often each is drawn.
_FAULTS = {
    _haze: 0.7,
    _misalign: 1.0,
    _defocus: 3.0,
    _shake: 3.0,
    _unequal_exposure: 1.0,
    _uneven_light: 0.8,
    _dusk: 2.5,
    _noise: 2.0,
    _speckle: 0.3,
    _compress: 3.0,
}


def _wear_pair(chance: random.Random, pair: np.ndarray) -> None:
    """Changes uint8 2xCxHxW views in place."""
    drawn = chance.choices(list(_FAULTS), list(_FAULTS.values()), k=chance.choice([1, 1, 1, 2]))
    views = [np.ascontiguousarray(view.transpose(1, 2, 0).squeeze(), np.float32) for view in pair]
    for fault in _FAULTS:
        if fault in drawn:
            fault(chance, views)
    for side, view in enumerate(views):
        pair[side] = np.atleast_3d(_as_bytes(view)).transpose(2, 0, 1)


def wear_out(chance: random.Random, pairs: Pairs, share: float) -> Pairs:
    """Gives about `share` of the pairs one fault, or now and then two."""
    chosen = [number for number in range(len(pairs.truth)) if chance.random() < share]
    if not chosen:
        return pairs
    views = torch.stack([pairs.left, pairs.right], 1)
    worn = views[chosen].cpu()  # all at once, because each copy waits for a GPU
    for pair in worn.numpy():
        _wear_pair(chance, pair)
    views[chosen] = worn.to(views.device)
    return Pairs(views[:, 0].contiguous(), views[:, 1].contiguous(), pairs.truth)
