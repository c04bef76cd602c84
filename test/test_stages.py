"""Recipes with several stages."""

import pytest
import torch

from stereo_confidence_ros import StereoError
from stereo_confidence_ros.cli.main import main
from stereo_confidence_ros.networks import weight_format
from stereo_confidence_ros.training.recipe import read_stages, rescheduled

pytestmark = pytest.mark.usefixtures("one_thread")

RECIPE = """
matcher: sgm
models: {mmn: {}}
schedule: {steps: 2, minutes: 1, learning_rate: 0.01}
supply: {batch: 2, height: 32, width: 64, reuse: 1000, widest_range: 64}
stages:
  - {}
  - {matcher: sgm_paper, schedule: {steps: 4, minutes: 3}, supply: {batch: 1}}
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return tmp_path / "recipe.yaml"


def test_a_stage_names_only_what_differs(recipe):
    first, second = read_stages(str(recipe))
    assert (first.matcher, first.schedule.steps, first.supply.batch) == ("sgm", 2, 2)
    assert (second.matcher, second.schedule.steps, second.supply.batch) == ("sgm_paper", 4, 1)
    assert (second.schedule.learning_rate, second.supply.width, second.models) == (0.01, 64, {"mmn": {}})


def test_a_shipped_recipes_name_stands_for_its_stages(recipe):
    recipe.write_text(RECIPE.replace("- {}", "- laf_sgm"))
    assert read_stages(str(recipe))[:-1] == [*read_stages("laf_paper"), *read_stages("laf")]


def test_the_stages_share_the_minutes_and_the_steps(recipe):
    schedules = [stage.schedule for stage in rescheduled(read_stages(str(recipe)), minutes=8, steps=30, seed=5)]
    assert [(each.minutes, each.steps, each.seed) for each in schedules] == [(2, 10, 5), (6, 20, 6)]
    with pytest.raises(StereoError, match="steps must be from 1"):
        rescheduled(read_stages(str(recipe)), None, 0, None)


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        ("3", "must be a mapping"),
        ("{epochs: 3}", "epochs"),
        ("{matcher: amsn, models: {matcher: {}}}", "all train"),
        ("laf_slow", "none of the recipes"),
        ("{averaged: half}", "true or false"),
    ],
)
def test_a_mistake_in_a_stage_is_named(recipe, stage, cause):
    recipe.write_text(RECIPE.replace("- {}", f"- {stage}"))
    with pytest.raises(StereoError, match=cause):
        read_stages(str(recipe))


def test_one_command_runs_all_stages_and_repeats_only_those_that_differ(recipe, tmp_path):
    pytest.importorskip("accelerate")
    out = tmp_path / "out"
    first = out / "stage1/sgm.mmn.safetensors"
    last = out / "sgm_paper.mmn.safetensors"
    command = ["train", "confidence", "--device", "cpu", "--recipe", str(recipe), "--out", str(out)]
    assert main(command) == 0
    card, _ = weight_format.read(last)
    assert card.steps == 4 and card.recipe["started_from"] == [weight_format.read(first)[0].recipe]

    written = first.stat().st_mtime_ns
    last.unlink()
    assert main(command) == 0
    assert last.exists() and first.stat().st_mtime_ns == written

    assert main([*command, "--steps", "3", "--overwrite"]) == 0
    assert weight_format.read(first)[0].steps == 1


def test_an_averaged_stage_ends_halfway_between_its_start_and_what_it_learned(recipe, tmp_path):
    pytest.importorskip("accelerate")
    command = ["train", "confidence", "--device", "cpu", "--recipe", str(recipe), "--out", str(tmp_path), "--overwrite"]

    def tensors(name):
        return weight_format.read(tmp_path / name)[1]

    assert main(command) == 0
    start = tensors("stage1/sgm.mmn.safetensors")
    learned = tensors("sgm_paper.mmn.safetensors")
    recipe.write_text(RECIPE.replace("{matcher: sgm_paper,", "{matcher: sgm_paper, averaged: true,"))
    assert main(command) == 0
    assert any(not torch.equal(start[name], learned[name]) for name in start)
    means = {name: (start[name] + learned[name]) / 2 for name in start}
    torch.testing.assert_close(tensors("sgm_paper.mmn.safetensors"), means)


def test_a_first_stage_has_nothing_to_be_averaged_with(recipe, tmp_path, capsys):
    pytest.importorskip("accelerate")
    recipe.write_text(RECIPE.replace("- {}", "- {averaged: true}"))
    assert main(["train", "confidence", "--recipe", str(recipe), "--out", str(tmp_path)]) == 1
    assert "needs --start-from" in capsys.readouterr().err
