"""Times the convolutions of the default network in our engine and in ONNX Runtime, as float32 and as int8.

Usage: python benchmarks/onnx_runtime.py [WEIGHTS]

It needs the packages onnx and onnxruntime. ONNX Runtime takes the best instructions of the processor, also when ours
are limited to AVX2. The contenders take turns, and the figures are medians in milliseconds for a 1242x375 frame.
"""

import copy
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization

from stereo_confidence_ros.confidence import load_model
from stereo_confidence_ros.kernels.runtime.runners import TapeRunner
from stereo_confidence_ros.networks.layers import fold_norms, prepare_for_inference

FEATURES = np.random.default_rng(0).random((1, 16, 94, 311), np.float32)
RUNS = 100


class Pyramids(torch.nn.Module):
    """They hold all convolutions that are larger than 1x1."""

    def __init__(self, estimator):
        super().__init__()
        self.first = estimator.network.context
        self.second = estimator.refinement.context

    def forward(self, features):
        return self.second(self.first(features))


class OneSample(quantization.CalibrationDataReader):
    def __init__(self):
        self._samples = iter([{"features": FEATURES}])

    def get_next(self):
        return next(self._samples, None)


def in_our_engine(model):
    model = copy.deepcopy(model)
    prepare_for_inference(model, torch.device("cpu"))
    run = TapeRunner()
    work = torch.inference_mode()(lambda inputs: {"result": model(inputs[0])})
    return lambda: run(work, [FEATURES])["result"]


def in_onnx_runtime(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # our other kernels need the cores
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, {"features": FEATURES})[0]


def main(weights):
    model = fold_norms(Pyramids(load_model("sgm", "laf_fast", weights).estimator))
    with TemporaryDirectory() as folder:
        plain = f"{folder}/float32.onnx"
        quantised = f"{folder}/int8.onnx"
        torch.onnx.export(model, (torch.from_numpy(FEATURES),), plain, input_names=["features"], dynamo=False)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(plain, quantised, OneSample(), per_channel=True, activation_type=unsigned)
        contenders = {
            "ours": in_our_engine(model),
            "ONNX Runtime, float32": in_onnx_runtime(plain),
            "ONNX Runtime, int8": in_onnx_runtime(quantised),
        }
    times = {name: [] for name in contenders}
    for _ in range(RUNS):
        for name, run in contenders.items():
            time.sleep(0.02)
            began = time.perf_counter()
            run()
            times[name].append(1000 * (time.perf_counter() - began))
    exact = contenders["ONNX Runtime, float32"]()
    for name, run in contenders.items():
        error = np.abs(run() - exact).mean() / np.abs(exact).mean()
        print(f"{name}: {np.median(times[name]):.2f} ms, and a mean error of {error:.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
