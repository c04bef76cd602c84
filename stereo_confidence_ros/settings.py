"""Every setting of the pipeline, declared once. ROS parameters, flags and the docs derive from it."""

import dataclasses
import numbers
import os
import re
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import StereoError

MATCHERS = ("sgm", "sgm_paper", "mc_cnn", "mc_cnn_paper", "graftnet", "graftnet_paper", "amsn")
CONFIDENCE_NETWORKS = ("laf_fast", "laf", "ccnn")
MEASURES = ("mmn", "pkr", "pkrn", "wmn", "lrc", "lrd", "var", "mdd", "da")
# Settings that a running pipeline cannot change, as they decide what is loaded and where.
FIXED_SETTINGS = ("matcher", "confidence", "device", "weights", "threads", "mask")

Paths = tuple[Path, ...]
Kind = typing.TypeVar("Kind", bound="Checked")


@dataclass(frozen=True)
class Rule:
    """What a setting means and which values it takes."""

    description: str
    choices: tuple[Any, ...] = ()
    limits: tuple[float, float] | None = None
    step: int = 0


def setting(default: Any, description: str, **legal: Any) -> Any:
    """A dataclass field that carries its `Rule`."""
    return dataclasses.field(default=default, metadata={"rule": Rule(description, **legal), "help": description})


def rule_of(field: dataclasses.Field[Any]) -> Rule:
    return field.metadata["rule"]


def type_of(field: dataclasses.Field[Any]) -> Any:
    """The field's type, without the `None` of an optional one."""
    return typing.get_args(field.type)[0] if is_optional(field) else field.type


def is_optional(field: dataclasses.Field[Any]) -> bool:
    return type(None) in typing.get_args(field.type)


def ros_value(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value as a ROS parameter. ROS has no None, so 0 or an empty text stands for it."""
    kind = type_of(field)
    if kind in (Path, Paths) and value is None:
        return ""
    if kind is Path:
        return str(value.absolute())
    if kind == Paths:
        return [str(path.absolute()) for path in value]
    return kind() if value is None else kind(value)


_ACCEPTED: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    Path: (str | os.PathLike, "a path"),
}


def _checked_paths(name: str, value: Any) -> Paths | None:
    paths = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise StereoError(f"{name} must be a path or a list of paths, not {value!r}.")
    return tuple(Path(path) for path in paths if path) or None


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    if value is None and is_optional(field):
        return None
    kind = type_of(field)
    if kind == Paths:
        return _checked_paths(field.name, value)
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    accepted, wanted = _ACCEPTED[kind]
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise StereoError(f"{field.name} must be {wanted}, not {value!r}.")
    rule = rule_of(field)
    if rule.choices and value not in rule.choices:
        raise StereoError(f"{field.name} must be one of {', '.join(map(str, rule.choices))}, not {value!r}.")
    if rule.limits and not rule.limits[0] <= value <= rule.limits[1]:
        raise StereoError(f"{field.name} must be from {rule.limits[0]:g} to {rule.limits[1]:g}, not {value!r}.")
    if rule.step and value % rule.step:
        raise StereoError(f"{field.name} must be a multiple of {rule.step}, not {value!r}.")
    return kind(value)


@dataclass(frozen=True)
class Checked:
    """Base of dataclasses made of `setting` fields: an illegal value never makes an instance."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    def changed(self: Kind, values: dict[str, Any]) -> Kind:
        """A copy with those of the values that name a setting here. As in ROS, 0 or an empty text unsets one."""
        changes = {}
        for field in dataclasses.fields(self):
            if field.name in values:
                value = values[field.name]
                changes[field.name] = None if is_optional(field) and value in (0, "") else value
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True)
class Settings(Checked):
    """How pairs are matched and which pixels are kept. Disparities are in pixels of the input."""

    matcher: str = setting("sgm", "The stereo matcher that finds the disparities.", choices=MATCHERS)
    confidence: str = setting(
        "laf_fast",
        "The network or the hand-crafted measure that rates each disparity.",
        choices=CONFIDENCE_NETWORKS + MEASURES,
    )
    device: str = setting(
        "auto", "The device is cpu, cuda, cuda:N or auto. With auto, a GPU is used if it passes its start-up check."
    )
    weights: Path | None = setting(None, "This weight file, or folder of weight files, replaces the shipped weights.")
    threads: int | None = setting(
        None, "At most this many CPU threads are used. If it is unset, all cores are used.", limits=(1, 1024)
    )
    min_depth: float | None = setting(None, "Points nearer than this many metres get no depth.", limits=(0, 1e6))
    max_depth: float | None = setting(None, "Points farther than this many metres get no depth.", limits=(1e-3, 1e6))
    mask: Path | None = setting(
        None, "Pixels that are black in this image get no depth. It has the size of the rectified left view."
    )
    min_disparity: int = setting(0, "The search starts at this disparity, in pixels.", limits=(-1024, 1024))
    disparity_range: int = setting(
        128,
        "This many disparities are searched. A larger range sees nearer objects and takes longer.",
        limits=(16, 512),
        step=16,
    )
    error_tolerance: int = setting(
        2, "A disparity counts as right if it is within this many pixels of the truth.", limits=(1, 3)
    )
    adaptive_threshold: bool = setting(True, "If true, ThresNet recalibrates a network's confidence for each frame.")
    min_confidence: float = setting(0.5, "A pixel with a lower confidence than this is never kept.", limits=(0, 1))
    error_budget: float = setting(
        0.02,
        "This is the share of wrong pixels that you accept among the kept ones. At 1, only min_confidence applies.",
        limits=(1e-4, 1),
    )
    downscale: int = setting(
        1, "At 2 or 4, images are matched at half or quarter size. Outputs keep the input's size.", choices=(1, 2, 4)
    )
    self_align: bool = setting(True, "If true, the drift of the right camera is corrected from the images themselves.")
    baseline: float | None = setting(
        None,
        "This distance between the cameras, in metres, replaces the calibration's. It is believed whatever its size.",
        limits=(1e-6, 1e6),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", self.device):
            raise StereoError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")
        if self.min_depth and self.max_depth and self.min_depth >= self.max_depth:
            raise StereoError(f"min_depth ({self.min_depth:g} m) must be less than max_depth ({self.max_depth:g} m).")


@dataclass(frozen=True)
class NodeSettings(Checked):
    """How images arrive and are paired, and what the messages hold. Live and in replay, they mean the same."""

    queue_size: int = setting(
        5, "This many images of one camera can wait for their partners from the other camera.", limits=(1, 1000)
    )
    approximate_sync: bool = setting(
        False, "If true, two images are paired when their stamps differ by less than half a frame time."
    )
    approximate_sync_tolerance_seconds: float | None = setting(
        None, "With approximate_sync, the stamps of a pair also differ by at most this many seconds.", limits=(1e-9, 60)
    )
    image_transport: str = setting(
        "raw", "Use raw for Image topics, or compressed for JPEG and PNG topics.", choices=("raw", "compressed")
    )
    rectify: bool = setting(False, "If true, the node subscribes to image_raw and rectifies the images itself.")
    max_age: float | None = setting(
        0.5, "A pair is dropped if it arrives more than this many seconds after its stamp.", limits=(1e-3, 3600)
    )
    frozen_after: float | None = setting(
        1.0, "If the images stop changing for this many seconds, no depth is published.", limits=(1e-3, 3600)
    )
    use_color: bool = setting(True, "If true, points2 has the colours of the left image.")
    avoid_point_cloud_padding: bool = setting(True, "If true, points2 is packed tightly, which halves its size.")
    depth_encoding: str = setting(
        "32FC1", "Depth is published as 32FC1 in metres, or as 16UC1 in millimetres.", choices=("32FC1", "16UC1")
    )
    obstacle_cell: float = setting(
        0.05, "The obstacle clouds have one point per cube. This is the cube's side, in metres.", limits=(0.005, 1)
    )
    calibration: Paths | None = setting(None, "These one or two calibration files are used instead of camera_info.")
    side_by_side: bool = setting(
        False, "If true, each image on the left topic holds both views, with the left view in its left half."
    )


@dataclass(frozen=True)
class BagSettings(Checked):
    """Which part of a bag to read."""

    left: str | None = setting(None, "The left image topic. If it is unset, the topic is found by its name.")
    right: str | None = setting(None, "The right image topic. Side-by-side images need none.")
    left_info: str | None = setting(None, "The left camera_info topic. If it is unset, it is found near the images.")
    right_info: str | None = setting(None, "The right camera_info topic.")
    start: float = setting(0.0, "This many seconds are skipped at the start of the recording.", limits=(0, 1e9))
    duration: float | None = setting(
        None, "This many seconds are read. If it is unset, the rest of the recording is read.", limits=(1e-9, 1e9)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.left_info) != bool(self.right_info):
            raise StereoError("Name the camera_info topics of both cameras, or of neither.")


@dataclass(frozen=True)
class MonoSettings(Checked):
    """How monocular depth is taught."""

    minutes: float = setting(
        20.0, "Training stops after this many minutes, counted over all resumed runs.", limits=(1e-3, 1e6)
    )
    steps: int = setting(1_000_000, "Training stops after this many optimiser steps.", limits=(1, 1e9))
    network: str = setting(
        "compact", "The network is compact, or paper, which uses VGG16 and needs a GPU.", choices=("compact", "paper")
    )
    encoder: str = setting(
        "auto",
        "The encoder of the compact network. dinov2 is more accurate, and resnet18 is faster. "
        "With auto, dinov2 is used if it has been fetched.",
        choices=("auto", "dinov2", "resnet18"),
    )
    refine: bool = setting(True, "If true, RefineNet is added.")
    threshold: str = setting(
        "learned",
        "With none, labels are weighted by their confidence. With fixed, they count above a confidence of 0.3. "
        "With learned, they count above ThresNet's threshold.",
        choices=("none", "fixed", "learned"),
    )
    width: int = setting(480, "The network sees images at this width, in pixels.", limits=(64, 2048), step=32)
    height: int = setting(192, "The network sees images at this height, in pixels.", limits=(64, 2048), step=32)
    batch: int = setting(4, "Each process takes this many images per step.", limits=(2, 1024))
    seed: int = setting(0, "The random seed of the initial weights and of the data.", limits=(0, 2**31))
