import pickle
from dataclasses import asdict

import numpy as np
import pytest
import safetensors.torch

from stereo_confidence_ros import Settings, StereoError, StereoPipeline
from stereo_confidence_ros.confidence import ConfidenceModel, load_model
from stereo_confidence_ros.matching import profile
from stereo_confidence_ros.networks import weight_format
from stereo_confidence_ros.networks.backbones import fetched
from stereo_confidence_ros.settings import MEASURES
from stereo_confidence_ros.training.recipe import SHIPPED as RECIPES
from stereo_confidence_ros.training.recipe import Supply, read_stages

pytestmark = pytest.mark.usefixtures("one_thread")

FILES = sorted(weight_format.SHIPPED.glob("*.safetensors"))
DEFAULT = weight_format.SHIPPED / "sgm.laf_fast.safetensors"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_shipped_weights_record_their_training_and_keep_their_promise(path, motorcycle):
    card, _ = weight_format.read(path)
    assert card.steps >= 100 and {"Art", "teddy"} <= set(card.recipe["leave_out"])
    assert all(name.startswith("middlebury200") for name in card.recipe["data"])
    if card.model == weight_format.MATCHER:
        return  # it runs with each confidence that ships for it
    backbone = {"graftnet": "resnet18", "graftnet_paper": "vgg16"}.get(card.matcher)
    if backbone and not fetched(backbone):
        pytest.skip(f"needs `stereo-confidence fetch {backbone}`")
    # A hand-crafted measure is too seldom sure for a tight budget to test anything.
    budget = 0.2 if card.model in MEASURES else 0.03
    settings = Settings(card.matcher, card.model, "cpu", disparity_range=64, error_budget=budget)
    frame = StereoPipeline(settings)(motorcycle.left[250:400], motorcycle.right[250:400])
    truth = motorcycle.truth[250:400]
    wrong = abs(frame.disparity - truth) > 2
    known = np.isfinite(truth)
    assert frame.kept_share > 0.2
    assert wrong[frame.valid & known].mean() < min(1.3 * budget, wrong[known].mean())


def outline(run, model):
    """What decides a stage's result, from a recipe or from a card of any release."""
    schedule = run["schedule"]
    averaged = run.get("averaged", "averaged_with" in run)
    trains_model = model in run["models"]
    rate = schedule["learning_rate"]
    return run["matcher"], trains_model, schedule["steps"], rate, schedule["seed"], Supply(**run["supply"]), averaged


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_shipped_recipe_has_every_stage_that_a_shipped_file_went_through(path):
    card, _ = weight_format.read(path)
    runs = [card.recipe]
    while "started_from" in runs[0]:
        runs.insert(0, runs[0]["started_from"][0])
    recipes = [read_stages(recipe.stem) for recipe in RECIPES.glob("*.yaml")]
    outlines = [[outline(asdict(stage), card.model) for stage in stages] for stages in recipes]
    assert [outline(run, card.model) for run in runs] in outlines


def with_metadata(path, **changes):
    with safetensors.safe_open(DEFAULT, "pt") as file:
        safetensors.torch.save_file(safetensors.torch.load_file(DEFAULT), path, file.metadata() | changes)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no weight file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(DEFAULT.read_bytes()[:-9]), "damaged"),
        (lambda path: path.write_bytes(DEFAULT.read_bytes()[:-9000] + bytes(9000)), "checksum"),
        (lambda path: path.write_bytes(pickle.dumps({"weights": [0] * 99})), "not safetensors"),
        (lambda path: safetensors.torch.save_file({}, path), "no format version"),
        (lambda path: with_metadata(path, format_version="2"), "has weight format 2"),
        (lambda path: path.write_bytes(ConfidenceModel("sgm", "laf_fast").encode({}, 0)), "untrained"),
        (
            lambda path: path.write_bytes(ConfidenceModel("sgm_paper", "laf_fast").encode({}, 1)),
            "for matcher sgm_paper",
        ),
        (lambda path: path.mkdir(), "not calibrated for matcher sgm"),
    ],
)
def test_unusable_weights_are_one_clear_error(tmp_path, make, cause):
    make(tmp_path / "weights")
    with pytest.raises(StereoError, match=cause):
        StereoPipeline(Settings(weights=tmp_path / "weights"))


def test_weights_of_a_changed_matcher_are_refused(monkeypatch):
    monkeypatch.setitem(profile.PROFILES, "sgm", profile.PROFILES["sgm_paper"])
    with pytest.raises(StereoError, match="another version of matcher sgm"):
        load_model("sgm", "laf_fast")


def test_an_uncalibrated_combination_names_those_that_work():
    with pytest.raises(StereoError, match="sgm with laf_fast"):
        load_model("mc_cnn", "da")
