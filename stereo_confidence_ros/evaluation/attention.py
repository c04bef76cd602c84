"""What LAF-Net attends to in one pair, for the report."""

from typing import Any

import numpy as np
import torch

from ..confidence.laf import LAFNet, ScaleSampler
from ..datasets import Sample
from ..files.images import eight_bit_pair, grey
from ..networks.layers import Fusable
from ..pipeline import StereoPipeline

INPUT_NAMES = ("cost", "disparity", "image")
MAX_HEIGHT, MAX_WIDTH = 512, 1280  # the features of the paper's network would not fit in memory for a larger pair


def _middle(view: np.ndarray) -> np.ndarray:
    top = max(view.shape[0] - MAX_HEIGHT, 0) // 2
    left = max(view.shape[1] - MAX_WIDTH, 0) // 2
    return view[top : top + MAX_HEIGHT, left : left + MAX_WIDTH]


def _outputs_of(network: LAFNet, heads: list[Any], pipeline: StereoPipeline, sample: Sample) -> dict[Any, torch.Tensor]:
    """Runs the confidence network, and returns the HxW map that each of these modules gave."""
    outputs: dict[Any, torch.Tensor] = {}

    def keep(module: Any, _inputs: Any, output: torch.Tensor) -> None:
        outputs[module] = output[0, 0].float().cpu()

    def run_unfused(_module: Any, arguments: Any) -> None:
        """A fused network skips its heads."""
        if isinstance(network, Fusable):
            LAFNet.forward(network, *arguments)

    left, right = eight_bit_pair(_middle(sample.left), _middle(sample.right))
    views = [grey(left), grey(right)]
    if left.ndim == 3:
        views.append(left)
    hooks = [head.register_forward_hook(keep) for head in heads]
    hooks.append(network.register_forward_pre_hook(run_unfused))
    try:
        with torch.inference_mode():
            match = pipeline.match([torch.from_numpy(view).to(pipeline.device) for view in views])
            pipeline.model.estimator(match)
    finally:
        for hook in hooks:
            hook.remove()
    return outputs


def attention_maps(pipeline: StereoPipeline, sample: Sample) -> dict[str, np.ndarray]:
    """Returns LAF-Net's attention to each input, and its scale, with values from 0 to 1. Other models have none."""
    network = next((module for module in pipeline.model.modules() if isinstance(module, LAFNet)), None)
    if network is None:
        return {}
    attention_heads = list(network.attention)
    scale_heads = [module.scale for module in network.modules() if isinstance(module, ScaleSampler)]
    outputs = _outputs_of(network, attention_heads + scale_heads, pipeline, sample)
    maps = {}
    if attention_heads:
        weights = torch.stack([outputs[head] for head in attention_heads]).softmax(0)
        for index, weight in zip(network.used, weights, strict=True):
            maps[f"attention to the {INPUT_NAMES[index]}"] = weight.numpy()
    if scale_heads:
        maps["scale, 0 to 2"] = outputs[scale_heads[-1]].sigmoid().numpy()
    return maps
