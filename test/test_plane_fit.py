import pytest
import torch

from stereo_confidence_ros.confidence.plane_fit import (
    CONTROLS,
    GATE_ACROSS,
    GATE_DOWN,
    WEIGHT,
    GatedSum,
    controls_for,
    fit_planes,
)

HEIGHT, WIDTH = 23, 61
ROWS, COLUMNS = torch.meshgrid(torch.arange(HEIGHT).float(), torch.arange(WIDTH).float(), indexing="ij")
SLANTED = 30 + 0.2 * COLUMNS - 0.5 * ROWS


def open_gates():
    controls = torch.zeros(1, CONTROLS, HEIGHT, WIDTH)
    controls[:, [GATE_ACROSS, GATE_DOWN]] = 6
    return controls


def test_noise_is_averaged_and_a_slope_is_carried_into_cells_without_weight():
    disparity = SLANTED + torch.randn(HEIGHT, WIDTH)
    disparity[:, :8] = 90
    controls = open_gates()
    controls[:, WEIGHT] = torch.where(COLUMNS < 8, -50, 50)
    fit = fit_planes(disparity[None, None], controls)
    assert (fit.plane[0, 0] - SLANTED).abs().max() < 1.5
    assert (fit.plane[0, 0] - SLANTED)[8:15, 20:50].abs().max() < 0.2
    assert (fit.level[0, 0] - SLANTED).abs().max() > 10


@pytest.mark.parametrize(("gate", "position"), [(GATE_ACROSS, COLUMNS), (GATE_DOWN, ROWS)])
def test_a_closed_gate_keeps_two_surfaces_apart(gate, position):
    disparity = torch.where(position <= 10, 20.0, 70.0)[None, None]
    controls = open_gates()
    assert (fit_planes(disparity, controls).plane - disparity).abs().max() > 10
    controls[0, gate][position == 10] = -10
    assert (fit_planes(disparity, controls).plane - disparity).abs().max() < 0.01


@pytest.mark.parametrize("size", [(HEIGHT, WIDTH), (1, 1), (2, 900)])
def test_the_stages_fit_the_planes_that_training_does(size):
    disparity = 100 + torch.randn(2, 1, *size)
    controls = 2 * torch.randn(2, CONTROLS, *size)
    in_stages = fit_planes(disparity, controls).plane
    in_training = fit_planes(disparity, controls.requires_grad_()).plane
    assert in_training.requires_grad
    torch.testing.assert_close(in_stages, in_training.detach(), atol=0.1, rtol=0)


def test_the_gated_sum_and_its_gradients_are_those_of_the_definition():
    values = torch.randn(2, 3, 7, 19, requires_grad=True)
    gates = torch.rand(2, 1, 7, 19, requires_grad=True)
    rows = [
        sum(values[:, :, other] * gates[:, :, min(row, other) : max(row, other)].prod(2) for other in range(7))
        for row in range(7)
    ]
    wanted = torch.stack(rows, 2)
    found = GatedSum.apply(values, gates)
    torch.testing.assert_close(found, wanted)
    weights = torch.randn_like(wanted)
    torch.testing.assert_close(*(torch.autograd.grad(each, (values, gates), weights) for each in (found, wanted)))


def test_controls_give_the_weights_and_gates_that_were_asked_for():
    disparity = torch.tensor([10.0, 20.0]).view(1, 1, 1, 2)
    weights = torch.tensor([0.2, 0.8]).view(1, 1, 1, 2)
    level = fit_planes(disparity, controls_for(weights, torch.full((1, 2, 1, 2), 0.25))).level
    assert level[0, 0, 0, 0].item() == pytest.approx((0.2 * 10 + 0.8 * 0.25 * 20) / (0.2 + 0.8 * 0.25), abs=1e-3)
