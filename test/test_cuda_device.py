"""Runs only where there is a GPU."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from reference_sgm import layered_pair, textured_pair

from stereo_confidence_ros import Settings, StereoCamera, StereoPipeline
from stereo_confidence_ros.datasets.scenes import RandomGenerator, photograph, render_scenes
from stereo_confidence_ros.errors import DeviceError
from stereo_confidence_ros.matching import Needs, load_matcher
from stereo_confidence_ros.networks.layers import Convolution, blocks
from stereo_confidence_ros.training import steps
from stereo_confidence_ros.training.recipe import Schedule, read_recipe
from stereo_confidence_ros.training.runs import train
from stereo_confidence_ros.training.trainer import Task, Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def assert_same_match(name, height, width, first, count, needs):
    pairs = [layered_pair(height, width, first, count, seed) for seed in range(2)]
    views = [torch.from_numpy(np.stack(side)) for side in zip(*pairs, strict=True)]
    matcher = load_matcher(name).matcher(needs)
    on_cpu = matcher(*views, first, count)
    on_gpu = matcher(*(view.cuda() for view in views), first, count)
    assert torch.equal(on_gpu.cues.cpu(), on_cpu.cues)
    assert torch.equal(on_gpu.disparity.cpu(), on_cpu.disparity)
    if needs.curve:
        assert torch.equal(on_gpu.curve.cpu(), on_cpu.curve)
    if needs.halved:
        assert torch.equal(on_gpu.halved.cues.cpu(), on_cpu.halved.cues)


def test_every_range_equals_the_cpu():
    for count in (4, 9, *range(16, 513, 16)):
        assert_same_match("sgm", 70, count + 21, -5, count, Needs())


@pytest.mark.parametrize("name", ["sgm", "sgm_paper"])
@pytest.mark.parametrize("count", [48, 128, 272])
def test_awkward_sizes_equal_the_cpu(name, count):
    for height, width, first in [(479, 631, 0), (101, 67, -40), (1, 1, 0), (3, 200, 70), (153, 5, -1024), (9, 8192, 3)]:
        assert_same_match(name, height, width, first, count, Needs(curve=True, halved=name == "sgm"))
        assert_same_match(name, height, width, first, count, Needs(curve=True, halved=True, narrowed=True))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"downscale": 2},
        *({"confidence": name} for name in ("laf", "ccnn", "mdd")),
        {"matcher": "mc_cnn"},
        {"matcher": "amsn"},
    ],
    ids=str,
)
def test_the_pipeline_agrees_with_the_cpu_and_its_frames_are_the_callers(changes):
    rng = RandomGenerator.seeded(2)
    pairs = photograph(rng, render_scenes(rng, 2, (150, 301), 64))
    camera = StereoCamera(301, 150, 300, 300, 150, 75, 0.1)
    frames = {}
    for device in ("cpu", "cuda"):
        pipeline = StereoPipeline(Settings(device=device, disparity_range=64, **changes))
        frames[device] = [pipeline(*(view[n].permute(1, 2, 0).numpy() for view in pairs[:2]), camera) for n in range(2)]
    for on_cpu, on_gpu in zip(frames["cpu"], frames["cuda"], strict=True):
        assert np.abs(on_gpu.confidence - on_cpu.confidence).mean() < 0.01
        assert (on_gpu.rejection == on_cpu.rejection).mean() > 0.98
        assert np.nanmedian(np.abs(on_gpu.depth / on_cpu.depth - 1)) < 0.001


def test_running_out_of_memory_is_one_clear_error():
    pipeline = StereoPipeline(Settings(device="cuda", confidence="mmn"))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2e8 / torch.cuda.get_device_properties(0).total_memory)
    try:
        with pytest.raises(DeviceError, match="cuda:0 is out of memory"):
            pipeline(*textured_pair(2000, 2000, 5))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_knock_is_corrected_in_its_own_frame_as_on_the_cpu(motorcycle):
    knocked = np.roll(motorcycle.right, 2, 0)
    frames = {}
    for device in ("cpu", "cuda"):
        pipeline = StereoPipeline(Settings(device=device, disparity_range=64))
        frames[device] = [pipeline(motorcycle.left, right) for right in (motorcycle.right, knocked, knocked)]
    assert frames["cuda"][1].correction.offset > 1.5
    for on_cpu, on_gpu in zip(frames["cpu"], frames["cuda"], strict=True):
        assert np.abs(on_gpu.confidence - on_cpu.confidence).mean() < 0.01


def test_settings_can_change_while_another_thread_streams():
    views = textured_pair(120, 301, 9)
    settings = Settings(device="cuda", disparity_range=64)
    pipeline = StereoPipeline(settings)
    expected = pipeline(*views)

    def change_settings():
        for number in range(40):  # PyTorch hands out the same streams again after 32
            changed = pipeline.with_settings(replace(settings, error_budget=0.01 + number / 1000))
            changed.warm_up()
            np.testing.assert_array_equal(changed(*views).disparity, expected.disparity)

    streamed = 0
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change_settings)
        while not changing.done():
            frame = pipeline(*views)
            np.testing.assert_array_equal(frame.confidence, expected.confidence)
            streamed += 1
        changing.result()
    assert streamed > 40


class Smoothing(Task):
    """Its batches come in two layouts."""

    def __init__(self):
        super().__init__()
        self.network = blocks([Convolution(4, 8, 3), Convolution(8, 4, 3)])

    def start(self, seed, device):
        self.random = torch.Generator(device).manual_seed(seed)
        self.count = 0

    def next_batch(self):
        self.count += 1
        return torch.rand(2, 4, 16, 16, device="cuda", generator=self.random), 1 + self.count % 2

    def forward(self, images, gain):
        return {"error": (self.network(images) - gain * images).square().mean()}


def test_recorded_training_steps_learn_what_plain_ones_do(tmp_path, monkeypatch):
    def learned():
        trainer = Trainer(Schedule(steps=60, learning_rate=0.01), "cuda")
        task = Smoothing()
        start = task.network[0].layer.weight.detach().clone()
        trainer.fit(task, tmp_path, {})
        return task.network[0].layer.weight.detach().cpu() - start

    replays = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    recorded = learned()
    assert len(replays) > 40
    monkeypatch.setattr(steps, "MOST_GRAPHS", 0)
    plain = learned()
    assert (recorded - plain).norm() < 0.05 * plain.norm()


def test_the_default_recipe_never_waits_for_the_gpu(tmp_path):
    recipe = read_recipe("laf_fast_cpu")
    supply = replace(recipe.supply, widest_range=64, row_step=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Training is slower")
        train(replace(recipe, schedule=replace(recipe.schedule, steps=8), supply=supply), [], tmp_path, "cuda")
    frame = StereoPipeline(Settings(device="cuda", weights=tmp_path))(*textured_pair(64, 200, 5))
    assert np.isfinite(frame.confidence).all()
