import pytest
import safetensors.torch
import torch
from torch.nn.functional import cosine_similarity

from stereo_confidence_ros import Settings, StereoError, StereoPipeline
from stereo_confidence_ros.cli.main import main
from stereo_confidence_ros.matching import MatcherModel, Needs
from stereo_confidence_ros.matching import match as planes
from stereo_confidence_ros.matching.learned import matchers, volumes
from stereo_confidence_ros.matching.learned.networks import MATCHER_NETWORKS
from stereo_confidence_ros.networks import weight_format
from stereo_confidence_ros.networks.backbones import BACKBONES

pytestmark = pytest.mark.usefixtures("one_thread")

TINY = {"depths": [1, 1, 1, 1], "widths": [8, 8, 8, 8], "channels": 8, "width": 4, "hourglasses": 2}
CPU = torch.device("cpu")


def build(name, **switches):
    return MATCHER_NETWORKS[name](lambda backbone: BACKBONES[backbone](), **switches)


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_default_networks_have_the_papers_sizes():
    graftnet = build("graftnet")
    assert size(graftnet.features.backbone.features[:15]) == 1_735_488
    assert size(graftnet.aggregator) == 1_830_784
    assert size(graftnet.features.adapter) == pytest.approx(1_213_920, rel=2e-3)  # ours has biases
    assert size(build("mc_cnn").features) == 111_424


@pytest.mark.parametrize(("first", "count"), [(0, 9), (-5, 70), (90, 4)])
def test_volumes_pair_each_left_column_with_the_right_one(first, count):
    left, right = torch.randn(2, 2, 3, 4, 83)
    cosines = volumes.cosine_volume(left, right, first, count)
    both = volumes.concatenation_volume(left, right, first, count)
    for index in range(count):
        inside = (torch.arange(83) - first - index >= 0) & (torch.arange(83) - first - index < 83)
        shifted = right.roll(first + index, 3) * inside
        torch.testing.assert_close(cosines[:, index], inside * (1 + cosine_similarity(left, shifted)) / 2)
        assert torch.equal(both[:, :, index], torch.cat([left, shifted], 1))


def test_centring_gives_a_backbones_cosines_their_contrast():
    left = torch.randint(256, (1, 1, 32, 256), dtype=torch.uint8)

    def contrast(features):
        own, other = build("graftnet", features=features).features(torch.cat([left, left.roll(-8, 3)])).chunk(2)
        cosines = 2 * volumes.cosine_volume(own, other, 0, 9)[..., 16:-8] - 1
        return cosines[:, 2].mean() - cosines[:, 8].mean()  # at the true disparity, and far from it

    assert contrast("centred") > 10 * contrast("backbone") > 0


def test_a_residual_adapter_starts_as_the_centred_graft():
    views = torch.randint(256, (2, 1, 32, 128), dtype=torch.uint8)
    residual = build("graftnet", features="residual", adapter_width=4).features
    centred = build("graftnet", features="centred").features
    centred.backbone = residual.backbone
    torch.nn.init.zeros_(residual.adapter.change.last.bias)
    torch.testing.assert_close(*(volumes.cosine_volume(*each(views).chunk(2), 0, 9) for each in (residual, centred)))


def test_the_expectation_near_the_peak_ignores_a_second_surface():
    scores = torch.tensor([0, 9.5, 0, 0, 0, 0, 10, 10, 0]).view(1, -1, 1, 1)
    assert volumes.expectation(scores, 5).item() == pytest.approx(26, abs=0.01)
    assert volumes.expectation(scores, 0).item() < 24


def test_cues_from_a_volume_are_those_of_a_plain_search():
    costs = torch.randperm(500)[: 6 * 40].float().view(1, 6, 1, 40)
    cues, curve = volumes.describe(costs, 4, with_curve=True)
    for x in range(40):
        own = costs[0, :, 0, x].tolist()
        winner = own.index(min(own))
        columns = [x + 4 * (d - winner) for d in range(6)]
        diagonal = [(costs[0, d, 0, column].item(), 4 * d) for d, column in enumerate(columns) if 0 <= column < 40]
        found = cues[0, :, 0, x].tolist()
        assert (found[planes.WINNER], found[planes.BEST]) == (4 * winner, min(own))
        assert found[planes.RIVAL] == min(cost for d, cost in enumerate(own) if abs(d - winner) > 1)
        assert (found[planes.RIGHT_BEST], found[planes.RIGHT_WINNER]) == min(diagonal)
        assert curve[0, :6, 0, x].tolist() == sorted(own)


@pytest.mark.parametrize(
    ("name", "switches"),
    [
        ("graftnet", TINY | {"features": "own", "aggregator": "guided"}),
        ("graftnet", TINY | {"backbone": "resnet18", "adapter_width": 4, "detail": True}),
        ("graftnet", TINY | {"features": "backbone"}),
        ("graftnet", TINY | {"features": "centred"}),
        ("graftnet", TINY | {"features": "residual", "adapter_width": 4}),
        ("amsn", TINY),
        ("mc_cnn", {"width": 8}),
        ("mc_cnn_paper", {"width": 8}),
    ],
)
@pytest.mark.parametrize(("shape", "first", "count"), [((37, 61), -7, 16), ((16, 16), 3, 48)])
def test_every_matcher_gives_a_whole_match_at_any_size_and_range(name, switches, shape, first, count):
    matcher = MatcherModel(name, build(name.removesuffix("_paper"), **switches)).on(CPU).matcher(Needs(True, True))
    match = matcher(*torch.randint(256, (2, 2, *shape), dtype=torch.uint8), first, count)
    assert match.disparity.shape == (2, *shape) and match.halved.disparity.shape[1] == (shape[0] + 1) // 2
    assert first <= match.disparity.min() and match.disparity.max() <= first + count - 1
    assert (match.disparity - first - match.cues[:, planes.WINNER]).abs().max() <= 0.5
    assert match.probabilities().shape == (2, planes.TOP_K, *shape) and (match.probabilities().diff(dim=1) <= 0).all()


@pytest.mark.parametrize("name", ["mc_cnn", "mc_cnn_paper"])
def test_even_random_features_find_a_shift_and_bands_leave_no_seam(name, monkeypatch):
    left = torch.randint(256, (1, 70, 120), dtype=torch.uint8, generator=torch.manual_seed(0))
    matcher = MatcherModel(name, build("mc_cnn", width=32)).on(CPU).matcher(Needs())
    whole = matcher(left, left.roll(-11, 2), 4, 16).disparity
    monkeypatch.setattr(matchers, "NETWORK_PIXELS", 1)
    assert (whole[..., 20:110] - 11).abs().max() < 0.5
    assert (matcher(left, left.roll(-11, 2), 4, 16).disparity - whole).abs().mean() < 0.02


def train(tmp_path, kind, recipe, out, *flags):
    pytest.importorskip("accelerate")
    common = "\nschedule: {steps: 2, weight_decay: 0}"  # decay would change weights that get no gradient
    common += "\nsupply: {batch: 2, height: 32, width: 96, reuse: 1000, widest_range: 64}"
    (tmp_path / "recipe.yaml").write_text(recipe + common)
    places = ["--recipe", str(tmp_path / "recipe.yaml"), "--out", str(tmp_path / out)]
    return main(["train", kind, "--device", "cpu", *places, *map(str, flags)])


def test_graftnets_stages_train_their_own_parts_and_confidence_is_bound_to_the_result(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    first = f"matcher: graftnet\nmodels: {{matcher: {TINY | {'features': 'own'}}}}"
    second = f"matcher: graftnet\nmodels: {{matcher: {TINY | {'backbone': 'resnet18', 'adapter_width': 4}}}}"
    second += "\nfresh: [features]\nfrozen: [aggregator]"
    assert train(tmp_path, "matcher", first, "one") == 0
    assert train(tmp_path, "matcher", second, "two", "--start-from", tmp_path / "one") == 1
    assert "stereo-confidence fetch resnet18" in capsys.readouterr().err
    safetensors.torch.save_file(BACKBONES["resnet18"]().state_dict(), tmp_path / "model.safetensors")
    assert main(["fetch", "resnet18", "--source", str(tmp_path)]) == 0
    assert train(tmp_path, "matcher", second, "two", "--start-from", tmp_path / "one") == 0
    one, two = (weight_format.read(tmp_path / out / "graftnet.matcher.safetensors")[1] for out in ("one", "two"))
    assert all(torch.equal(one[name], two[name]) for name in one if name.startswith("aggregator"))
    assert any(name.startswith("aggregator") for name in one)
    assert not any("backbone" in name for name in two)

    assert train(tmp_path, "confidence", "matcher: graftnet\nmodels: {mmn: {}}", "two") == 0
    settings = Settings("graftnet", "mmn", weights=tmp_path / "two")
    view = torch.zeros(40, 50).byte().numpy()
    assert StereoPipeline(settings)(view, view).disparity.shape == (40, 50)
    (tmp_path / "one/graftnet.matcher.safetensors").replace(tmp_path / "two/graftnet.matcher.safetensors")
    with pytest.raises(StereoError, match="another version of matcher graftnet"):
        StereoPipeline(settings)


@pytest.mark.parametrize(
    ("name", "switches"),
    [("amsn", TINY), ("mc_cnn", {"width": 8}), ("graftnet", TINY | {"features": "own", "aggregator": "guided"})],
)
def test_two_steps_of_training_reach_every_part(tmp_path, name, switches):
    assert train(tmp_path, "matcher", f"matcher: {name}\nmodels: {{matcher: {switches}}}", "out") == 0
    trained = weight_format.read(tmp_path / f"out/{name}.matcher.safetensors")[1]
    torch.manual_seed(0)
    fresh = dict(build(name, **switches).named_parameters())
    stored = {key: value.to(trained[key].dtype) for key, value in fresh.items() if key.endswith("weight")}
    changes = {key: (trained[key] - value).abs().max() for key, value in stored.items()}
    assert all(0 < change < 0.1 for change in changes.values()), changes
