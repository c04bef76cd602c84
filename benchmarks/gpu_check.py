"""Checks the CUDA path on this computer in under ten minutes, and writes one report to attach to a bug.

Usage: python benchmarks/gpu_check.py REPORT.txt

Every step is a process of its own with a time limit, so a crash or a hang ends only that step.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PYTHON = sys.executable
DESCRIBE_SYSTEM = """
import platform
from importlib.metadata import distributions

print(platform.platform(), "with Python", platform.python_version())
for name, version in sorted({(str(each.metadata["Name"]), each.version) for each in distributions()}):
    if name.startswith(("cuda", "llvmlite", "numba", "numpy", "nvidia", "opencv", "stereo", "torch")):
        print(name, version)

import torch

print("PyTorch is built for CUDA", torch.version.cuda, "and for", torch.cuda.get_arch_list())
print(torch.cuda.get_device_properties(0))
"""
RUN_MATCHER = """
import torch
from stereo_confidence_ros.matching import Needs, load_matcher

left, right = torch.randint(256, (2, 1, 37, 91), dtype=torch.uint8, device="cuda")
needs = Needs(curve=True, halved=True, narrowed=True)
load_matcher("sgm").matcher(needs)(left, right, -5, 48).disparity.cpu()
"""
RUN_PIPELINE = """
import numpy as np
from stereo_confidence_ros import Settings, StereoCamera, StereoPipeline

left = np.random.default_rng(0).integers(256, size=(75, 151), dtype=np.uint8)
pipeline = StereoPipeline(Settings(device="cuda", disparity_range=48))
pipeline(left, np.roll(left, -9, 1), StereoCamera(151, 75, 150, 150, 75, 37, 0.1))
"""


class Step(NamedTuple):
    name: str
    command: Sequence[str]
    seconds: float  # the time that earlier steps did not need is added to this
    proof: str = ""  # the step fails without this text in its output


def steps() -> list[Step]:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    sanitizer = shutil.which("compute-sanitizer") or str(toolkit / "compute-sanitizer")

    def sanitized(tool: str, program: str) -> list[str]:
        return [sanitizer, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no", PYTHON, "-c", program]

    # With its cache, PyTorch hides an overrun inside one large allocation. A CUDA graph needs that cache.
    uncached_matcher = "import os; os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] = '1'\n" + RUN_MATCHER
    benchmark = [PYTHON, "-m", "stereo_confidence_ros", "benchmark", "--device", "cuda"]
    tests = [PYTHON, "-m", "pytest", "--verbose", "--tb=short", "test/test_cuda_device.py"]
    return [
        Step("Driver", ["nvidia-smi"], 10),
        Step("Versions and device", [PYTHON, "-c", DESCRIBE_SYSTEM], 30),
        Step("Benchmark, stage by stage", benchmark, 140),
        # pytest also succeeds if it skips every test.
        Step("Device tests", tests, 230, proof=" passed"),
        Step("Memory accesses of the matcher", sanitized("memcheck", uncached_matcher), 45),
        Step("Races in the matcher", sanitized("racecheck", RUN_MATCHER), 45),
        Step("Memory accesses of the pipeline", sanitized("memcheck", RUN_PIPELINE), 70),
    ]


def run_step(step: Step, seconds: float) -> tuple[str, str]:
    """Returns the verdict and the output."""
    if not shutil.which(step.command[0]):
        return f"skipped, because {Path(step.command[0]).name} is not installed", ""
    process = subprocess.Popen(
        step.command,
        cwd=ROOT,
        env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,  # so that its children can be ended with it
    )
    try:
        output, _ = process.communicate(timeout=seconds)
    except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
        os.killpg(process.pid, signal.SIGKILL)
        if isinstance(error, KeyboardInterrupt):
            raise
        return f"FAILED to finish in {seconds:.0f} s", process.communicate()[0]
    if process.returncode:
        return f"FAILED with exit status {process.returncode}", output
    if step.proof not in output:
        return "FAILED, because it checked nothing", output
    return "passed", output


def check(all_steps: Sequence[Step], report: Path) -> bool:
    """Returns whether no step failed. The report is written after every step, in case the computer hangs."""
    report.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic()
    summary = []
    details = []
    for step in all_steps:
        began = time.monotonic()
        deadline += step.seconds
        verdict, output = run_step(step, deadline - began)
        summary.append(f"{step.name}: {verdict} ({time.monotonic() - began:.0f} s)")
        details.append(f"\n## {step.name}\n$ {shlex.join(step.command)}\n{output}")
        print(summary[-1], flush=True)
        report.write_text("\n".join(["# GPU check of stereo_confidence_ros", *summary, *details]), encoding="utf-8")
    print(f"The report is in {report}.")
    return not any("FAILED" in line for line in summary)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    sys.exit(0 if check(steps(), Path(sys.argv[1])) else 1)
