import random
import subprocess
import sys
import time

import pytest
import torch
from reference_sgm import textured_pair
from torch.nn.functional import grid_sample

from stereo_confidence_ros import StereoError
from stereo_confidence_ros.confidence import load_model
from stereo_confidence_ros.confidence.estimator import WHOLE
from stereo_confidence_ros.datasets.scenes import Pairs, RandomGenerator, add_obstacles, render_scenes, spoil, wear_out
from stereo_confidence_ros.datasets.scenes.surfaces import FENCE, WIRE, random_surfaces, trace
from stereo_confidence_ros.matching import Needs, load_matcher
from stereo_confidence_ros.networks import weight_format
from stereo_confidence_ros.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from stereo_confidence_ros.training.confidence_losses import confidence_losses
from stereo_confidence_ros.training.optimiser import Optimiser
from stereo_confidence_ros.training.recipe import SHIPPED, Recipe, Schedule, Supply, read_recipe, read_stages
from stereo_confidence_ros.training.steps import layout_of

pytestmark = pytest.mark.usefixtures("one_thread")

RECIPE = """
matcher: sgm
models: {laf_fast: {}, mmn: {}}
schedule: {steps: 2, learning_rate: 1e-3, checkpoint_seconds: 0}
supply: {batch: 2, height: 64, width: 96, reuse: 1000}
"""


def mismatch(pairs, error):
    """Of each left pixel, against the right view at the true disparity plus `error`."""
    _, height, width = pairs.truth.shape
    rows, columns = torch.meshgrid(torch.linspace(-1, 1, height), torch.arange(float(width)), indexing="ij")
    matched = (columns - pairs.truth.nan_to_num(0, 0) - error) * 2 / (width - 1) - 1
    grid = torch.stack([matched, rows.expand_as(matched)], -1)
    return (grid_sample(pairs.right.float(), grid, align_corners=True) - pairs.left).abs().clamp(max=8).mean(1)


def test_generated_views_agree_with_their_truth_and_follow_the_seed():
    pairs = render_scenes(RandomGenerator.seeded(0), 4, (96, 256), 32)
    exact, below, above, far_off = (mismatch(pairs, error).mean() for error in (0, -0.3, 0.3, 2))
    assert exact < min(below, above) and exact < 0.7 * far_off
    assert torch.equal(render_scenes(RandomGenerator.seeded(0), 4, (96, 256), 32).left, pairs.left)


def textured_walls(count):
    left = torch.randint(256, (count, 1, 96, 256), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    return Pairs(left, left.roll(-1, 3), torch.ones(count, 96, 256))


def test_obstacles_lie_in_front_and_agree_with_their_truth():
    walls = textured_walls(40)
    pairs = add_obstacles(random.Random(0), walls, 1, 32)
    drawn = (pairs.truth != 1) & pairs.truth.isfinite()
    assert drawn.flatten(1).any(1).float().mean() > 0.8 and pairs.truth.min() >= 0.9
    seen = drawn & (pairs.truth < torch.arange(256))
    exact, below, above = (mismatch(pairs, error)[seen].mean() for error in (0, -0.5, 0.5))
    assert exact < 0.9 * min(below, above)
    assert all(map(torch.equal, add_obstacles(random.Random(0), walls, 0, 32), textured_walls(40)))


@pytest.mark.parametrize("channels", [1, 3])
def test_wear_changes_the_views_and_leaves_the_truth(channels):
    left, right, truth = textured_walls(30)
    walls = Pairs(left.repeat(1, channels, 1, 1), right.repeat(1, channels, 1, 1), truth)
    worn = wear_out(random.Random(0), walls, 1)
    assert ((worn.left != walls.left) | (worn.right != walls.right)).flatten(1).any(1).all()
    assert mismatch(worn, 0).mean() < min(mismatch(worn, -1).mean(), mismatch(worn, 1).mean())
    assert all(map(torch.equal, wear_out(random.Random(0), walls, 0), walls))


def test_scenes_can_have_wires_and_fences():
    surfaces, _ = random_surfaces(RandomGenerator.seeded(0), 8, (96, 256), 32, barrier_share=1)
    owners, _ = trace(surfaces, torch.arange(256.0), torch.arange(96.0)[:, None], right_view=False)
    assert (owners == WIRE).any(1).float().mean() > 0.5 > (owners == WIRE).float().mean()  # wide, and thin
    bar_edges = (owners == FENCE).diff(dim=2).sum(2).amax(1)
    assert bar_edges.float().mean() > 6


def test_spoiled_pairs_are_labelled_hopeless_and_others_stay():
    rng = RandomGenerator.seeded(1)
    pairs = render_scenes(rng, 8, (64, 128), 32)
    assert spoil(rng, pairs, 1, 32).truth.isinf().flatten(1).any(1).all()
    assert all(map(torch.equal, spoil(rng, pairs, 0, 32), pairs))


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.yaml")))
def test_shipped_recipes_leave_out_the_test_scenes(name):
    assert all(stage.leave_out == ("Art", "teddy") for stage in read_stages(name))


@pytest.mark.parametrize(("old", "new"), [("steps", "epochs"), ("mmn", "../up"), ("batch: 2", "batch: many")])
def test_a_mistake_in_a_recipe_is_named(tmp_path, old, new):
    (tmp_path / "recipe.yaml").write_text(RECIPE.replace(old, new))
    with pytest.raises(StereoError, match=new.split()[-1]):
        read_recipe(str(tmp_path / "recipe.yaml"))


@pytest.fixture
def command(tmp_path):
    pytest.importorskip("accelerate")
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    places = ["--recipe", tmp_path / "recipe.yaml", "--out", tmp_path / "out"]
    return ["-m", "stereo_confidence_ros", "train", "confidence", "--device", "cpu", *places]


def test_a_killed_run_resumes_from_its_checkpoint(command, tmp_path):
    checkpoint = tmp_path / "out/checkpoint.safetensors"
    with subprocess.Popen([sys.executable, *command, "--steps", "100000"]) as process:
        while not checkpoint.exists() or b'steps\\": 1,' in checkpoint.read_bytes()[:400_000]:
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    other_seed = subprocess.run([sys.executable, *command, "--seed", "5"], capture_output=True, text=True)
    assert other_seed.returncode == 1 and "another recipe" in other_seed.stderr
    subprocess.run([sys.executable, *command, "--steps", "1"], check=True)
    card, _ = weight_format.read(tmp_path / "out/sgm.laf_fast.safetensors")
    assert card.steps >= 2  # only the first run went that far
    assert list((tmp_path / "out/logs").iterdir()) and not checkpoint.exists()


def test_two_processes_train_together(command, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=29517"]
    printed = subprocess.check_output([sys.executable, *torchrun, *command], text=True)
    assert printed.count(".safetensors") == 2  # one file per model, from one process
    assert load_model("sgm", "mmn", tmp_path / "out").estimator.middle.abs().min() > 0


def trained(recipe_text, out, start_from, name="laf_fast"):
    pytest.importorskip("accelerate")
    from stereo_confidence_ros.training.runs import train

    (out / "recipe.yaml").write_text(recipe_text)
    (path,) = train(read_recipe(str(out / "recipe.yaml")), [], out, "cpu", start_from)
    return load_model("sgm", name, path)


def test_errors_that_the_right_camera_cannot_see_do_not_train_the_threshold(motorcycle):
    model = load_model("sgm", "laf_fast").eval()
    model.estimator.requires_grad_(False)
    crop = (None, slice(400, 464), slice(0, 256))
    left, right = (torch.from_numpy(view[..., 1][crop].copy()) for view in (motorcycle.left, motorcycle.right))
    match = load_matcher("sgm").matcher(model.estimator.needs)(left, right, 0, 64)
    disparity = model.estimator(match).disparity

    def loss(wrong_columns):
        truth = disparity.clone()
        truth[..., wrong_columns] += 5
        return confidence_losses(model, match, truth, WHOLE, 0, 1)["threshold"].item()

    assert disparity[..., :8].min() > 10
    assert loss(slice(0, 8)) == loss(slice(0)) < loss(slice(150, 158))


@pytest.mark.parametrize(
    ("models", "form"),
    [("{laf_fast-fixed: {threshold: fixed}}", "fixed"), ("{laf_fast: {}}\nfrozen: [estimator]", "frame")],
)
def test_a_threshold_trains_on_a_network_that_stays_as_it_was(tmp_path, models, form):
    before = load_model("sgm", "laf_fast")
    after = trained(RECIPE.replace("{laf_fast: {}, mmn: {}}", models), tmp_path, weight_format.SHIPPED)
    torch.testing.assert_close(after.estimator.state_dict(), before.estimator.state_dict())
    assert after.thresnet.form == form
    if form == "fixed":
        assert after.thresnet.bias.any()
    else:
        assert 0 < (after.thresnet.network[-1].bias - before.thresnet.network[-1].bias).abs().max() < 0.01


def test_a_plane_check_trains_after_a_network_that_stays_as_it_was(tmp_path):
    recipe = RECIPE.replace("{laf_fast: {}, mmn: {}}", "{laf: {planes: true}}\nfrozen: [network]")
    after = trained(recipe, tmp_path, weight_format.SHIPPED, "laf").estimator
    torch.testing.assert_close(after.network.state_dict(), load_model("sgm", "laf").estimator.network.state_dict())
    assert after.plane_check.network[-1].weight.any()
    with pytest.raises(StereoError, match="before a plane check"):
        trained(recipe.replace("planes: true", ""), tmp_path / "logs", weight_format.SHIPPED, "laf")


def test_the_default_recipe_suits_the_device_unless_a_run_waits(tmp_path):
    pytest.importorskip("accelerate")
    from stereo_confidence_ros.training.runs import default_confidence_recipe

    assert default_confidence_recipe("cpu", tmp_path) == "laf_fast_cpu"
    model = torch.nn.Linear(4, 4)
    run = {"supply": {"batch": read_stages("laf_fast")[-1].supply.batch}}
    save_checkpoint(tmp_path / "checkpoint.safetensors", model, Optimiser(model, 0), Progress(7), run)
    assert default_confidence_recipe("cpu", tmp_path) == "laf_fast"


def test_a_reused_match_is_not_made_again():
    pytest.importorskip("accelerate")
    from stereo_confidence_ros.training.confidence import ConfidenceTask

    supply = Supply(batch=1, height=32, width=64, widest_range=64, match_reuse=3)
    task = ConfidenceTask(Recipe("sgm", {"mmn": {}}, Schedule(), supply), [], None, None)
    task.start(0, torch.device("cpu"))
    batches = []
    for _ in range(6):
        batches.append(task.next_batch())
        task(*batches[-1])
    assert len({id(match) for match, *_ in batches}) == 2


def test_a_checkpoint_resumes_under_a_run_that_has_gained_fields(tmp_path):
    model = torch.nn.Linear(4, 4)
    path = tmp_path / "checkpoint.safetensors"
    save_checkpoint(path, model, Optimiser(model, 0), Progress(7), {"supply": {"batch": 2}})
    assert load_checkpoint(path, model, Optimiser(model, 0), {"supply": {"batch": 2, "new": 1}}).steps == 7
    with pytest.raises(StereoError, match="another recipe"):
        load_checkpoint(path, model, Optimiser(model, 0), {"supply": {"batch": 3}})


def test_batches_share_a_graph_only_if_their_shapes_and_plain_values_agree():
    def layout(width=40, first=0, seed=0):
        views = (torch.from_numpy(view)[None] for view in textured_pair(8, width, 3, seed))
        return layout_of((load_matcher("sgm").matcher(Needs(halved=True))(*views, first, 16), slice(0, None, 2)))

    assert layout(seed=1) == layout()
    assert layout(width=44) != layout() != layout(first=2)
