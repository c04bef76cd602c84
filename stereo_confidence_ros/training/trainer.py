"""The training loop for every model, on Accelerate: one process, or several through `torchrun`."""

import atexit
import math
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ..errors import DeviceError, StereoError
from ..kernels.runtime.jit import reuse_large_allocations
from ..networks.layers import channels_last
from .checkpoint import Progress, load_checkpoint, save_checkpoint
from .optimiser import Optimiser, has_bfloat16
from .recipe import Schedule
from .steps import Batch, GraphSteps, Losses, Steps

CHECKPOINT = "checkpoint.safetensors"
WARM_UP = 0.03  # of the whole training
MAX_GRADIENT_NORM = 2.0
BATCH_NORM_MOMENTUM = 0.02
BAR_FORMAT = "{l_bar}{bar}| {elapsed}{postfix}"
LOG_STEPS = 20


class Task(nn.Module):
    """Holds the models under training. `forward` takes a batch and returns named losses, which are summed.

    A GPU replays `forward` without its Python code, so whatever changes from step to step must be in the batch.
    """

    settles_at = 0.85  # from this share of the training on, batch norm uses its running statistics, as it will in use

    def start(self, seed: int, device: torch.device) -> None:
        """Prepares the data."""
        raise NotImplementedError

    def next_batch(self) -> tuple[Any, ...]:
        raise NotImplementedError


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() * values.numel() / weights.numel()).clamp(min=1)


def rate_factor(done: float) -> float:
    """The learning rate's schedule: a short warm-up, and a half cosine down to zero."""
    return min(0.02 + done / WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2


class Trainer:
    def __init__(self, schedule: Schedule, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise DeviceError("PyTorch sees no CUDA device.")
        on_gpu = device != "cpu" and torch.cuda.is_available()
        mixed_precision = schedule.mixed_precision and has_bfloat16(torch.device("cuda" if on_gpu else "cpu"))
        self._schedule = schedule
        self._accelerator = Accelerator(
            cpu=not on_gpu,
            mixed_precision="bf16" if mixed_precision else "no",
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
        )
        atexit.register(self._accelerator.state.destroy_process_group)  # later stages still need the group
        self.is_main = self._accelerator.is_main_process
        reuse_large_allocations()
        torch.manual_seed(schedule.seed)
        torch.backends.cudnn.benchmark = True

    def fit(self, task: Task, out: Path, run: Any) -> Progress:
        """Trains in place, from the checkpoint in `out` if there is one. `run` is what must not change in between."""
        accelerator = self._accelerator
        checkpoint = out / CHECKPOINT
        channels_last(task.to(accelerator.device))
        optimiser = Optimiser(task, self._schedule.weight_decay)
        progress = load_checkpoint(checkpoint, task, optimiser, run) if checkpoint.exists() else Progress()
        task.start(hash((self._schedule.seed, accelerator.process_index, progress.steps)) % 2**32, accelerator.device)
        with ExitStack() as stack:
            step = self._steps(task, optimiser, stack)
            settled = None
            bar = stack.enter_context(tqdm(total=100, disable=not self.is_main, mininterval=2, bar_format=BAR_FORMAT))
            writer = None
            if self.is_main:
                writer = stack.enter_context(SummaryWriter(out / "logs", purge_step=progress.steps))
            saved_at = progress.seconds
            first_step = progress.steps + 1
            while (done := self._done(progress)) < 1:
                began = time.monotonic()
                if settled != (done >= task.settles_at):
                    settled = done >= task.settles_at
                    _set_batch_norms(task, settled)
                    step.model_changed()
                optimiser.set_learning_rate(self._schedule.learning_rate * rate_factor(done))
                losses = step()
                progress.steps += 1
                if writer and (progress.steps == first_step or progress.steps % LOG_STEPS == 0):
                    values = _finite_values(losses)
                    for name, value in values.items():
                        writer.add_scalar(name, value, progress.steps)
                    bar.set_postfix(step=progress.steps, loss=sum(values.values()), refresh=False)
                    bar.update(100 * done - bar.n)
                if progress.steps > first_step:  # the first step compiles, so its time does not count
                    progress.seconds += time.monotonic() - began
                if self.is_main and progress.seconds - saved_at >= self._schedule.checkpoint_seconds:
                    _finite_values(losses)  # a diverged model must not replace the last good checkpoint
                    save_checkpoint(checkpoint, task, optimiser, progress, run)
                    saved_at = progress.seconds
            bar.update(100 - bar.n)
        return progress

    def _done(self, progress: Progress) -> float:
        """The share of the training that is over, by steps or by time."""
        done = max(progress.steps / self._schedule.steps, progress.seconds / (60 * self._schedule.minutes))
        if self._accelerator.num_processes == 1:
            return done
        # Clocks differ, and every process must stop at the same step.
        return self._accelerator.gather(torch.tensor([done], device=self._accelerator.device)).max().item()

    def wait_for_everyone(self) -> None:
        self._accelerator.wait_for_everyone()

    def _steps(self, task: Task, optimiser: Optimiser, stack: ExitStack) -> Steps:
        accelerator = self._accelerator
        prepared = accelerator.prepare(task)

        def learn(batch: Batch) -> Losses:
            task.zero_grad()
            losses = prepared(*batch)
            accelerator.backward(sum(losses.values()))
            nn.utils.clip_grad_norm_(task.parameters(), MAX_GRADIENT_NORM)
            optimiser.step()
            return {name: loss.detach() for name, loss in losses.items()}

        if accelerator.device.type != "cuda" or accelerator.num_processes > 1:
            return Steps(task.next_batch, learn)
        stack.callback(torch.cuda.synchronize)
        stack.enter_context(torch.cuda.stream(torch.cuda.Stream()))
        return GraphSteps(task.next_batch, learn)


def _set_batch_norms(task: Task, settled: bool) -> None:
    for module in task.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.training = not settled and module.weight.requires_grad
            module.momentum = BATCH_NORM_MOMENTUM


def _finite_values(losses: dict[str, Tensor]) -> dict[str, float]:
    values = {name: loss.item() for name, loss in losses.items()}
    if not math.isfinite(sum(values.values())):
        raise StereoError("The training has diverged. Lower the recipe's learning_rate.")
    return values
