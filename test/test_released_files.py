"""Files that release 0.1.0 wrote. Its `adapt` made the weights from generated pairs, and its pipeline the result."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from stereo_confidence_ros import Settings, StereoPipeline
from stereo_confidence_ros.confidence import load_model
from stereo_confidence_ros.networks import weight_format
from stereo_confidence_ros.training.recipe import read_recipe

pytestmark = pytest.mark.usefixtures("one_thread")

RELEASED = Path(__file__).parent / "support" / "release_0_1_0"


def test_adapted_weights_give_the_result_that_they_gave():
    expected = np.load(RELEASED / "adapted_result.npz")
    settings = Settings(device="cpu", disparity_range=32, weights=RELEASED / "adapted.safetensors", self_align=False)
    frame = StereoPipeline(settings)(expected["left"], expected["right"])
    # Processors round the networks' products in different ways, which flips a few choices.
    assert (np.abs(frame.disparity - expected["disparity"]) < 0.1).mean() > 0.97
    assert np.abs(frame.confidence - expected["confidence"]).mean() < 0.005


@pytest.mark.parametrize("stages", [1, 2], ids=["its recipe", "its recipe with a new stage"])
def test_a_checkpoint_resumes(tmp_path, stages):
    pytest.importorskip("accelerate")
    from stereo_confidence_ros.training.runs import train_stages

    shutil.copy(RELEASED / "checkpoint.safetensors", tmp_path)
    paths = train_stages(stages * [read_recipe(str(RELEASED / "recipe.yaml"))], [], tmp_path, "cpu")
    assert weight_format.read(paths[0])[0].steps == 4
    stored = safetensors.torch.load_file(RELEASED / "checkpoint.safetensors")
    model = load_model("sgm", "laf_fast", tmp_path)
    assert model.architecture["threshold"] == "logit" and model.architecture["version"] == 1
    for name, parameter in model.named_parameters():
        torch.testing.assert_close(parameter, stored[f"model/models.laf_fast.{name}"], atol=0.005, rtol=0)
    assert not torch.equal(model.estimator.head.last.bias, stored["model/models.laf_fast.estimator.head.last.bias"])
