import pytest
import torch

from stereo_confidence_ros.training import optimiser
from stereo_confidence_ros.training.optimiser import Muon

pytestmark = pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this PyTorch has no Muon to compare with")


def pytorch_muon(matrices, weight_decay):
    return torch.optim.Muon(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")


def three_steps(make_optimiser, shape):
    """Returns the change of a matrix, and the optimiser's state for it."""
    generator = torch.Generator().manual_seed(0)
    start = torch.randn(shape, generator=generator)
    matrix = start.clone()
    muon = make_optimiser([matrix, torch.ones(4, 4)], 0.1)  # the second matrix never gets a gradient
    for _ in range(3):
        matrix.grad = torch.randn(shape, generator=generator)
        muon.step()
    return matrix - start, muon.state_dict()["state"]


@pytest.mark.parametrize("shape", [(8, 36), (36, 8)])
@pytest.mark.parametrize(("has_bfloat16", "tolerance"), [(True, 1e-3), (False, 0.03)])
def test_muon_makes_pytorchs_steps_and_keeps_its_state(monkeypatch, shape, has_bfloat16, tolerance):
    monkeypatch.setattr(optimiser, "BFLOAT", has_bfloat16)
    monkeypatch.setattr(optimiser, "SMALL_MATRIX", 0)
    change, state = three_steps(Muon, shape)
    expected_change, expected_state = three_steps(pytorch_muon, shape)
    assert (change - expected_change).norm() <= tolerance * expected_change.norm()
    torch.testing.assert_close(state, expected_state, rtol=0, atol=0)


def test_a_processor_without_bfloat16_multiplies_in_float32(monkeypatch):
    monkeypatch.setattr(optimiser, "BFLOAT", False)
    matrix = torch.zeros(8, 36)
    matrix.grad = torch.randn(8, 36, generator=torch.Generator().manual_seed(0))
    Muon([matrix], 0).step()
    exact = optimiser.orthogonalised(matrix.grad, torch.float64).float()
    torch.testing.assert_close(matrix / matrix.norm(), -exact / exact.norm(), rtol=0, atol=1e-5)
