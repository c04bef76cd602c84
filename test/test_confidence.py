import copy
import math

import cv2
import numpy as np
import pytest
import torch
from reference_sgm import textured_pair
from torch.nn.functional import unfold

from stereo_confidence_ros.confidence import ConfidenceModel, cut_to_budget, frame_statistics, load_model
from stereo_confidence_ros.confidence.ccnn import Ccnn
from stereo_confidence_ros.confidence.estimator import TOLERANCES
from stereo_confidence_ros.confidence.laf import LafConfig, LAFNet
from stereo_confidence_ros.confidence.means import plane_means
from stereo_confidence_ros.confidence.measures import BINS, Measure
from stereo_confidence_ros.confidence.thresnet import FrameThresNet, ThresNet
from stereo_confidence_ros.kernels.nn.fused import sample_taps
from stereo_confidence_ros.matching import Needs, load_matcher
from stereo_confidence_ros.matching import match as planes
from stereo_confidence_ros.networks.layers import prepare_for_inference

pytestmark = pytest.mark.usefixtures("one_thread")

NO_MASK = torch.empty(0, 0, 0, dtype=torch.uint8)


def matched(left, right, needs):
    return load_matcher("sgm").matcher(needs)(*(torch.from_numpy(view)[None] for view in (left, right)), 0, 64)


def size_of(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_the_networks_have_the_published_sizes():
    assert size_of(LAFNet(LafConfig())) == 539_603
    assert size_of(LAFNet(LafConfig(cost=0))) == 420_048
    assert size_of(Ccnn(outputs=1)) == 128_125


def test_scale_one_samples_like_an_ordinary_convolution_and_two_like_a_dilated_one():
    features = torch.randn(2, 3, 9, 14)
    for scale in (1, 2):
        sampled = sample_taps(features, torch.full((2, 1, 9, 14), float(scale)))
        torch.testing.assert_close(sampled.flatten(2), unfold(features, 3, scale, scale), atol=1e-4, rtol=0)


@pytest.mark.parametrize("scale", [0.4, 1.6])
def test_the_scales_gradient_is_the_slope_of_the_sampled_taps(scale):
    features = torch.randn(2, 3, 9, 14)
    weights = torch.randn(2, 27, 9, 14)
    scales = torch.full((2, 1, 9, 14), scale, requires_grad=True)
    (sample_taps(features, scales) * weights).sum().backward()
    with torch.no_grad():
        change = sample_taps(features, scales + 0.1) - sample_taps(features, scales - 0.1)
    torch.testing.assert_close(scales.grad, (change * weights).sum(1, keepdim=True) / 0.2, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "switch", [{"cost": 0}, {"disparity": 0, "image": 0}, {"attention": False}, {"scale": False}, {"steps": 1}]
)
def test_every_part_of_a_switched_network_learns(switch):
    torch.manual_seed(0)
    network = LAFNet(LafConfig(width=8, **switch))
    inputs = [torch.randn(2, channels, 12, 13) for channels in (7, 1, 3)]
    target = torch.randn(2, 1, 12, 13)
    optimiser = torch.optim.SGD(network.parameters(), 0.1)
    for _ in range(2):  # the scale starts at exactly one, and its layers get gradients from the second step on
        optimiser.zero_grad()
        (network(inputs)[0] - target).square().mean().backward()
        optimiser.step()
    # Batch norm cancels the bias before it, so only the weights can be asked.
    weights = {name: parameter for name, parameter in network.named_parameters() if name.endswith("weight")}
    if len(network.branches) == 1:  # a softmax over one branch is constant
        weights = {name: weight for name, weight in weights.items() if not name.startswith("attention")}
    assert [name for name, weight in weights.items() if weight.grad.abs().max() < 1e-6] == []


def for_inference(model):
    fast = copy.deepcopy(model)
    prepare_for_inference(fast, torch.device("cpu"))
    return fast


@pytest.fixture(scope="module")
def views(motorcycle):
    """High enough for two strips of a full-size network."""
    return [np.ascontiguousarray(view[:231, :, 1]) for view in (motorcycle.left, motorcycle.right)]


@pytest.mark.parametrize("name", ["laf_fast", "ccnn", "laf"])
@torch.no_grad()
def test_fast_inference_equals_the_model_that_was_trained(name, views):
    model = load_model("sgm", name) if name == "laf_fast" else ConfidenceModel("sgm", name)
    match = matched(*views, model.estimator.needs)
    fast = for_inference(model).estimator
    prediction = model.eval().estimator(match)
    if name == "laf_fast":  # training has neither the shortcut nor the fixed rules
        fast.head.sure_logit = math.inf
        cells = fast.rate_cells(match)
        no_doubt = torch.zeros_like(cells.doubt)
        disparity, logit = fast.head.estimate(
            cells.surroundings, cells.context, cells.slope_logits, cells.head_logit, no_doubt, 5
        )
    else:
        disparity, logit = fast.estimate(match, 5)
    assert ((disparity - prediction.disparity).abs() < 0.1).float().mean() > 0.97  # bfloat16 flips some choices
    assert torch.isclose(logit, prediction.logits[:, 5], atol=0.2, rtol=0.05).float().mean() > 0.97


@torch.no_grad()
def test_many_pixels_skip_the_head_and_lose_little_by_it(views, motorcycle):
    estimator = for_inference(load_model("sgm", "laf_fast")).estimator
    match = matched(*views, estimator.needs)
    quick, _ = estimator.estimate(match, 5)
    estimator.head.sure_logit = math.inf
    thorough, _ = estimator.estimate(match, 5)
    assert (quick != thorough).float().mean() > 0.15
    truth = torch.from_numpy(motorcycle.truth[:231])
    quick_wrong, thorough_wrong = (((each - truth).abs() > 2).float().mean() for each in (quick, thorough))
    assert quick_wrong < thorough_wrong + 0.003


@pytest.mark.parametrize("form", ["logit", "paper", "fixed"])
def test_a_soft_threshold_keeps_the_ranking_and_is_one_half_at_tau(form):
    network = ThresNet(form).eval()
    torch.nn.init.normal_(network.weight, std=0.1)
    logit = torch.linspace(-4, 4, 32 * 32).view(1, 32, 32)
    with torch.no_grad():
        recalibrated = network(None, None, logit, 3)
        assert (recalibrated.flatten().diff() > 0).all()
        assert torch.equal(recalibrated > 0, logit > network.tau_logit(logit, 3))


def test_the_frame_threshold_keeps_the_ranking_and_runs_as_it_trains():
    torch.manual_seed(0)
    network = FrameThresNet()
    torch.nn.init.normal_(network.network[-1].weight, std=0.3)
    match = matched(*textured_pair(30, 90, 9), Needs())
    logit = torch.linspace(-4, 4, 30 * 90).view(1, 30, 90)
    for tolerance in (0, len(TOLERANCES) - 1):
        trained = network(match, match.disparity, logit, tolerance).detach()
        assert (trained.flatten().diff() > 0).all() and (trained - logit).abs().max() > 0.5
        with torch.no_grad():
            torch.testing.assert_close(
                for_inference(network)(match, match.disparity, logit, tolerance), trained, atol=0.15, rtol=0.03
            )


def test_plane_means_are_those_of_pytorch():
    maps = torch.rand(2, 3, 5, 37)
    torch.testing.assert_close(plane_means(maps)[..., 0], maps.mean((2, 3)))


def compressed(view):
    return cv2.imdecode(cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, 15])[1], cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize(
    ("ratio", "spoil"),
    [
        ((frame_statistics.BLOCK_STEP, frame_statistics.STEP), lambda left, right: map(compressed, (left, right))),
        (
            (frame_statistics.VIEW_CUES + frame_statistics.BEND, frame_statistics.BEND),
            lambda left, right: (cv2.blur(left, (7, 1)), right),
        ),
        (
            (frame_statistics.MISFIT, frame_statistics.CLEAR_SLOPE),
            lambda left, right: (left, np.roll(right, 1, 0)),
        ),
    ],
    ids=["compression", "unequal sharpness", "misalignment"],
)
def test_a_fault_shows_in_its_frame_statistic(views, ratio, spoil):
    def statistic(left, right):
        match = matched(left, right, Needs())
        statistics = frame_statistics.frame_statistics(match, match.disparity, torch.zeros_like(match.disparity))
        return statistics[0, frame_statistics.CUES + frame_statistics.RATIOS.index(ratio)].item()

    assert statistic(*spoil(*views)) > statistic(*views) + 0.4


@pytest.mark.parametrize("name", ["mmn", "pkrn", "pkr", "wmn", "lrc", "lrd", "var", "mdd", "da"])
def test_each_measure_ranks_as_its_formula_does(name):
    match = matched(*textured_pair(30, 90, 9), Needs(curve=True))
    cues = match.cues[0].double().numpy()
    curve = match.curve[0].double().numpy()
    winner = cues[planes.WINNER]
    best, second = curve[:2]
    dip = curve[planes.SECOND_MINIMUM]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(winner, 5, "edge"), (11, 11))
    score = {
        "mmn": second - best,
        "pkrn": (second + 0.1) / (best + 0.1),
        "pkr": (dip + 0.1) / (best + 0.1),
        "wmn": (dip - best) / curve[planes.COST_SUM],
        "lrc": -np.abs(winner - cues[planes.RIGHT_WINNER]),
        "lrd": (second - best + 0.1) / (np.abs(best - cues[planes.RIGHT_BEST]) + 0.1),
        "var": -windows.var((2, 3)),
        "mdd": -np.abs(winner - np.median(windows, (2, 3))),
        "da": (windows == winner[..., None, None]).sum((2, 3)),
    }[name]
    bins = Measure(name)._look_up(match, torch.arange(BINS, dtype=torch.float32))[0].numpy()
    inside = np.arange(90) >= winner
    ranked = bins[inside][np.argsort(score[inside], kind="stable")]
    assert (np.diff(ranked) >= -1).all() and ranked[-1] > ranked[0] + 100
    assert (bins[~inside] == 0).all()


def cut(confidence, mask=NO_MASK, floor=0.5, budget=0.02):
    result = cut_to_budget(torch.logit(confidence), mask, floor, budget)
    return result.confidence, *result.figures.tolist()


def test_the_cut_spends_the_budget_and_no_more():
    wanted = 1 - 0.5 * torch.rand(1, 200, 301, generator=torch.Generator().manual_seed(0)) ** 12
    confidence, threshold, count, wrong = cut(wanted)
    torch.testing.assert_close(confidence, wanted, atol=1e-5, rtol=0)
    kept = confidence[confidence >= threshold]
    assert 0.5 < threshold < 0.9 and count == len(kept)
    assert 0.0195 < (1 - kept).mean() <= wrong / count <= 0.02


def test_a_frame_that_cannot_meet_the_budget_keeps_nothing():
    _, threshold, kept, _ = cut(torch.full((1, 20, 20), 0.97))
    assert threshold > 0.97 and kept == 0


def test_sure_pixels_pay_for_only_as_many_doubtful_ones_as_the_budget_allows():
    confidence = torch.cat([torch.full((1, 10, 20), 0.99), torch.linspace(0.95, 0.91, 1800).view(1, 90, 20)], 1)
    _, threshold, kept, wrong = cut(confidence)
    assert threshold > 0.94 and 200 < kept < 270 and wrong <= 0.02 * kept


def test_the_cut_never_goes_below_min_confidence():
    assert cut(torch.full((1, 20, 20), 0.999))[1] == 0.5
    doubtful = torch.full((1, 20, 20), 0.93)
    assert cut(doubtful, floor=0.95)[1:3] == (pytest.approx(0.95), 0)
    assert cut(doubtful, floor=0.3, budget=1)[1:3] == (pytest.approx(0.3), 400)


def test_masked_pixels_take_no_part_in_the_budget():
    confidence = torch.cat([torch.full((1, 99, 20), 0.9999), torch.full((1, 1, 20), 0.7)], 1)
    assert cut(confidence)[1] == 0.5
    _, threshold, kept, _ = cut(confidence, (confidence < 0.8).byte())
    assert threshold > 0.7 and kept == 0
