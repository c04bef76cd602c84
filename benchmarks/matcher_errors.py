"""Measures the error rates of matchers alone, before any confidence model.

Usage: python benchmarks/matcher_errors.py KITTI2015 MIDDEVAL3 MATCHER...

A MATCHER is a name, or a weight file that then runs without census detail.
FILE:FEATURES:BACKBONE grafts a backbone in place of that file's features, as in FILE:centred:vgg16.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stereo_confidence_ros import StereoError
from stereo_confidence_ros.datasets import Sample, find_pairs
from stereo_confidence_ros.files.images import grey
from stereo_confidence_ros.matching import MatcherModel, Needs, load_matcher
from stereo_confidence_ros.matching.catalogue import read_network
from stereo_confidence_ros.matching.learned.networks import graftnet
from stereo_confidence_ros.networks import weight_format
from stereo_confidence_ros.networks.backbones import load_backbone
from stereo_confidence_ros.settings import MATCHERS


def model_of(argument: str) -> MatcherModel:
    if argument in MATCHERS:
        return load_matcher(argument)
    file, *graft = argument.split(":")
    path = Path(file)
    name = weight_format.read(path)[0].matcher
    network = read_network(name, path, None)
    network.detail = False
    if graft:
        features, backbone = graft
        network.features = graftnet(load_backbone, features, backbone).features
    return MatcherModel(name, network)


def error_rate(matcher: Any, samples: list[Sample], tolerance: float) -> float:
    rates = []
    for sample in samples:
        left, right = (torch.from_numpy(grey(view))[None] for view in (sample.left, sample.right))
        error = np.abs(matcher(left, right, 0, 128).disparity[0].numpy() - sample.truth)
        rates.append((error[~np.isnan(sample.truth)] > tolerance).mean())
    return float(np.mean(rates))


def main(kitti_folder: str, middlebury_folder: str, *matchers: str) -> int:
    kitti = [pair.load() for pair in find_pairs(Path(kitti_folder), need_truth=True)]
    middlebury = [pair.load() for pair in find_pairs(Path(middlebury_folder), need_truth=True)]
    status = 0
    print("| Matcher | KITTI 2015, over 3 px | Middlebury, over 2 px |\n|---|---|---|")
    for argument in matchers:
        try:
            matcher = model_of(argument).on(torch.device("cpu")).matcher(Needs())
        except StereoError as error:  # for example, its backbone has not been fetched
            print(f"{argument} is left out: {error}", file=sys.stderr)
            status = 1
            continue
        rates = f"{error_rate(matcher, kitti, 3):.1%} | {error_rate(matcher, middlebury, 2):.1%}"
        print(f"| `{argument}` | {rates} |", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
