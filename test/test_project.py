"""The layout, the parameter file and the docs agree with the code."""

import ast
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from stereo_confidence_ros.settings import NodeSettings, Settings, rule_of
from stereo_confidence_ros.streams.messages import TOPICS

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "stereo_confidence_ros"
SETTINGS = fields(Settings) + fields(NodeSettings)
ORDER = """
errors settings camera frame outputs images calibration pictures kernels weights layers matching confidence mono
depth health devices gpu_check pipeline streams datasets evaluation training nodes cli __main__ __init__
""".split()  # noqa: SIM905


@pytest.mark.parametrize("part", ORDER)
def test_a_part_imports_only_from_those_before_it(part):
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(path.relative_to(PACKAGE).parts):
                for name in [node.module.partition(".")[0]] if node.module else [alias.name for alias in node.names]:
                    assert ORDER.index(name) < ORDER.index(part), f"{path} imports {name}"
        assert part == "nodes" or "import rclpy" not in path.read_text()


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
