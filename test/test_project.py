"""The layout, the parameter file and the docs agree with the code."""

import ast
from dataclasses import fields
from importlib.util import resolve_name
from pathlib import Path

import pytest
import yaml

from stereo_confidence_ros.settings import NodeSettings, Settings, rule_of
from stereo_confidence_ros.streams.results import TOPICS

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "stereo_confidence_ros"
SETTINGS = fields(Settings) + fields(NodeSettings)
ORDER = [
    *("errors", "settings", "camera", "frame", "files", "kernels", "networks", "weights", "rig"),
    *("matching", "confidence", "mono", "depth", "pipeline", "streams", "bags"),
    *("datasets", "evaluation", "training", "nodes", "cli", "__main__", "__init__"),
]


def imported_modules(source, package):
    """The full name of everything that a module of this package imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden_imports(part, source, package):
    allowed = ORDER[: ORDER.index(part) + 1]
    for name in imported_modules(source, package):
        top, *inner = name.split(".")
        if (top == "rclpy" and part != "nodes") or (top == PACKAGE.name and inner[0] not in allowed):
            yield name


def test_the_order_names_every_part():
    assert {path.stem for path in PACKAGE.iterdir()} - {"__pycache__"} == set(ORDER)
    assert {path.suffix for path in (PACKAGE / "weights").iterdir()} == {".safetensors"}


@pytest.mark.parametrize("part", [part for part in ORDER if part != "weights"])
def test_a_part_imports_only_from_those_before_it(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    assert paths
    for path in paths:
        package = ".".join(path.parent.relative_to(ROOT).parts)
        assert not list(forbidden_imports(part, path.read_text(), package)), path


@pytest.mark.parametrize(
    "source",
    [
        "import rclpy",
        "from rclpy.node import Node",
        "from .. import pipeline",
        "from ..streams.messages import TOPICS",
        "import stereo_confidence_ros.cli.main",
    ],
)
def test_a_forbidden_import_is_noticed_in_every_spelling(source):
    assert list(forbidden_imports("rig", source, "stereo_confidence_ros.rig"))


def test_the_parameter_file_holds_every_default():
    given = yaml.safe_load((ROOT / "config/stereo.yaml").read_text())["/**/stereo_node"]["ros__parameters"]
    assert list(given) == [field.name for field in SETTINGS]
    assert all(
        given[field.name] == field.default or (field.default is None and not given[field.name]) for field in SETTINGS
    )


def test_the_docs_list_every_parameter_and_topic():
    page = (ROOT / "docs/node.md").read_text()
    for field in SETTINGS:
        default = (
            "unset"
            if field.default is None
            else f"`{str(field.default).lower() if field.type is bool else field.default}`"
        )
        assert f"| `{field.name}` | {default} |" in page and rule_of(field).description in page
    assert all(f"`{topic}`" in page for topic in TOPICS)


def test_merging_the_nav2_file_replaces_none_of_a_robots_lists():
    given = yaml.safe_load((ROOT / "config/nav2.yaml").read_text())
    assert list(given["local_costmap"]["local_costmap"]["ros__parameters"]) == ["stereo_layer"]
    assert list(given["collision_monitor"]["ros__parameters"]) == ["stereo"]
