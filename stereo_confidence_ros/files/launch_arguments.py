"""Turning launch arguments and a parameter file into the parameters of `stereo_node`.

`ros2 launch` runs this on the system's Python, so it may import only what a ROS distribution has.
"""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from ..errors import StereoError
from ..settings import NodeSettings, Paths, Settings, type_of
from .text import read_yaml

SETTINGS = fields(Settings) + fields(NodeSettings)
# Sections for stereo_image_proc's nodes apply too. A later name in this list takes precedence.
NODE_NAMES = ("point_cloud_node", "disparity_node", "stereo_node")


@dataclass(frozen=True)
class NodeParameters:
    values: dict[str, Any]
    warning: str | None


def flag(name: str, text: str) -> bool:
    """Reads a launch argument that is true or false."""
    words = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
    if text.lower() not in words:
        raise StereoError(f"{name} must be true or false, not {text!r}.")
    return words[text.lower()]


def _paths(text: str) -> list[str]:
    """Reads one path, a YAML list of paths, or paths with spaces between them."""
    if Path(text).exists():
        return [text]
    if text.startswith("["):
        return yaml.load(text, yaml.BaseLoader)
    return shlex.split(text)


def parsed(name: str, kind: Any, text: str) -> Any:
    """Reads a launch argument as a value of this type."""
    try:
        if kind is bool:
            return flag(name, text)
        if kind == Paths:
            return _paths(text)
        if kind is int:
            return yaml.safe_load(text)
        return float(text) if kind is float else text
    except StereoError:
        raise
    except (ValueError, yaml.YAMLError) as error:
        raise StereoError(f"{text!r} is not a valid value for {name}.") from error


def _sections(content: dict[str, Any], parent: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the node name, which may hold wildcards, and the parameters of each section of a parameter file."""
    for key, value in content.items():
        if not isinstance(value, dict):
            continue
        if key == "ros__parameters":
            yield parent, value
        else:
            yield from _sections(value, f"{parent}/{str(key).strip('/')}")


def _from_file(path: Path, namespace: PurePosixPath) -> NodeParameters:
    sections = list(_sections(read_yaml(path)))
    values: dict[str, Any] = {}
    for node in NODE_NAMES:
        for pattern, parameters in sections:
            if fnmatch(str(namespace / node), pattern.replace("/**", "*")):
                values |= parameters
    if values:
        return NodeParameters(values, None)
    names = ", ".join(pattern or "no node" for pattern, _ in sections)
    found = f"Its sections are for {names}" if sections else "It has no section with ros__parameters"
    warning = (
        f"Nothing in {path} applies to {namespace / 'stereo_node'}. {found}. "
        "A section named /**/stereo_node applies in every namespace."
    )
    return NodeParameters({}, warning)


def node_parameters(arguments: Mapping[str, str]) -> NodeParameters:
    """The parameters that the launch arguments ask for. An empty or missing argument leaves its parameter alone."""
    given = {name: text for name, text in arguments.items() if text}
    if "launch_image_proc" in given:
        given.setdefault("rectify", given["launch_image_proc"])
    parameters = NodeParameters({}, None)
    if "params_file" in given:
        namespace = PurePosixPath("/", given.get("ros_namespace", ""), given.get("namespace", ""))
        parameters = _from_file(Path(given["params_file"]), namespace)
    kinds = {field.name: type_of(field) for field in SETTINGS} | {"use_sim_time": bool}
    values = parameters.values | {name: parsed(name, kinds[name], given[name]) for name in kinds if name in given}
    # The node would refuse a wrong value too, but the launch file would then start it again and again.
    Settings().changed(values)
    NodeSettings().changed(values)
    return NodeParameters(values, parameters.warning)
