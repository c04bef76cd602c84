"""A recording gives what running the work step by step gives, frame after frame."""

import gc
import signal
from functools import partial

import numpy as np
import pytest
import torch

from stereo_confidence_ros.kernels.runtime.runners import TapeRunner
from stereo_confidence_ros.kernels.runtime.tape import NeedsPyTorch, Tape
from stereo_confidence_ros.kernels.simd.pixels import read, write
from stereo_confidence_ros.kernels.simd.stage import Stage
from stereo_confidence_ros.matching.scaling import downsample, upsample

SHAPE = (1, 3, 20)
FRAMES = [np.full(SHAPE, value, np.float32) for value in (0, 2, 5)]
FACTORIES = {
    "zeros": lambda _: torch.zeros(SHAPE),
    "ones": lambda _: torch.ones(SHAPE),
    "arange": lambda _: torch.arange(60.0).view(SHAPE),
    "computed": lambda _: torch.ones(SHAPE) * 3,
    "filled later": lambda like: torch.empty_like(like).fill_(4),
    "zeros_like": torch.zeros_like,
    "new_full": lambda like: like.new_full(SHAPE, 7),
    "from NumPy": lambda _: torch.from_numpy(np.ones(SHAPE, np.float32)),
}


@Stage
def add(_worker, n, y, x, first, second, out):
    write(out, (n, y), x, read(first, (n, y), x) + read(second, (n, y), x))


def added(first, second):
    out = torch.empty_like(first)
    add(out, first, second, out)
    return out


def assert_repeats(run, work):
    for frame in FRAMES:
        np.testing.assert_array_equal(run([frame])["result"], work([torch.from_numpy(frame)])["result"])


def test_a_tape_gives_fresh_results_for_new_inputs():
    def work(views):
        half = downsample(views[0], 2)
        return {"half": half, "back": upsample(downsample(half, 4), 8, (37, 70))}

    images = np.random.default_rng(0).integers(0, 256, (3, 1, 37, 70), np.uint8)
    tape = Tape(work, [images[0]])
    for image, results in zip(images, [tape([image]) for image in images], strict=True):
        for name, expected in work([torch.from_numpy(image)]).items():
            np.testing.assert_array_equal(results[name], expected)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x + 1,
        lambda x: x.add_(1),
        lambda x: x.float(),
        lambda x: x[:, :, ::2].contiguous(),
        lambda x: x[:, :4],
        lambda x: x.mT,
    ],
)
def test_a_tape_refuses_work_that_it_could_not_repeat(step):
    with pytest.raises(NeedsPyTorch):
        Tape(lambda views: {"result": step(downsample(views[0], 2))}, [np.zeros((1, 20, 20), np.uint8)])


@pytest.mark.parametrize("factory", FACTORIES)
@pytest.mark.parametrize("use", ["PyTorch reads it", "it is the result", "a kernel reads it"])
def test_a_buffer_that_a_kernel_adds_to_is_neither_frozen_nor_carried_over(factory, use):
    def work(inputs):
        buffer = FACTORIES[factory](inputs[0])
        add(buffer, buffer, inputs[0], buffer)
        if use == "it is the result":
            return {"result": buffer}
        return {"result": added(inputs[0], buffer * 2 if use == "PyTorch reads it" else buffer)}

    runner = TapeRunner()
    assert_repeats(lambda arrays: runner(work, arrays), work)
    if use == "a kernel reads it":
        assert_repeats(Tape(work, FRAMES[:1]), work)


@pytest.mark.parametrize("read_by_pytorch", [False, True])
def test_a_buffer_that_lasts_carries_its_content_from_frame_to_frame(read_by_pytorch):
    total = torch.zeros(SHAPE)

    def work(inputs):
        result = added(inputs[0], total.clone() if read_by_pytorch else total)
        add(total, total, inputs[0], total)
        return {"result": result}

    runner = TapeRunner()
    assert [runner(work, [frame])["result"].mean() for frame in FRAMES] == [0, 2, 7]


def test_outputs_may_be_an_input_or_each_other():
    def work(inputs):
        doubled = added(inputs[0], inputs[0])
        return {"input": inputs[0], "doubled": doubled, "again": doubled}

    results = TapeRunner()(work, [FRAMES[1]])
    assert {name: result.mean() for name, result in results.items()} == {"input": 2, "doubled": 4, "again": 4}


@Stage
def scale_where(_worker, n, y, x, image, gains, mask, out):
    values = read(image, (n, y), x) * gains[0] + gains[1]
    write(out, (n, y), x, values * read(mask, (n, y), x) if len(mask) else values)


def scaled(inputs):
    out = torch.empty_like(inputs[0], dtype=torch.float32)
    scale_where(out, *inputs, out)
    return {"result": out}


def test_small_inputs_change_with_every_frame_and_types_may_change_too():
    runner = TapeRunner()
    random = np.random.default_rng(0)
    for dtype, masked in [(np.uint8, True), (np.uint8, True), (np.float32, True), (np.float32, False)]:
        image = random.integers(0, 200, SHAPE).astype(dtype)[..., ::-1]
        gains = random.integers(1, 9, 2).astype(np.float32)
        mask = random.integers(0, 2, SHAPE if masked else (0, 0, 0), np.uint8)
        expected = (image * gains[0] + gains[1]) * (mask if masked else 1)
        np.testing.assert_array_equal(runner(scaled, [image, gains, mask])["result"], expected)
        assert Tape(scaled, [image, gains, mask])


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("double", [lambda x: added(x, x), lambda x: 2 * x], ids=["from a tape", "by PyTorch"])
def test_the_host_decides_meanwhile_whether_the_work_is_wanted(threads, double, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    run = partial(TapeRunner(), lambda inputs: {"result": double(inputs[0])})
    assert run([FRAMES[1]], meanwhile=lambda: False) == {}
    with pytest.raises(ZeroDivisionError):
        run([FRAMES[1]], meanwhile=lambda: 1 / 0)
    np.testing.assert_array_equal(run([FRAMES[2]], meanwhile=lambda: True)["result"], 2 * FRAMES[2])


def test_a_signal_that_arrives_as_the_threads_start_is_not_lost(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    run = partial(TapeRunner(), lambda inputs: {"result": added(inputs[0], inputs[0])}, FRAMES[:1])
    run(meanwhile=lambda: True)
    gc.collect()  # a finaliser would swallow the error too
    arrived = []

    def interrupt(*_):
        arrived.append(True)
        raise InterruptedError

    request.addfinalizer(partial(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt)))
    for delay in np.linspace(1e-4, 4e-4, 400):
        arrived.clear()
        with pytest.raises(InterruptedError):
            signal.setitimer(signal.ITIMER_REAL, delay)
            while not arrived:
                run(meanwhile=lambda: True)
