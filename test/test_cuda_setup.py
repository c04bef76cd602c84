"""A GPU that cannot be used is named with its cure, and graphs are recorded one at a time. No GPU is needed."""

import os
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from stereo_confidence_ros.errors import DeviceError, StereoError
from stereo_confidence_ros.kernels.runtime import gpu_setup
from stereo_confidence_ros.kernels.runtime.gpu_check import CPU, choose_device
from stereo_confidence_ros.kernels.runtime.runners import GraphRunner, record_graph

SOUND = {
    "files": {"dev/nvidiactl": ""},
    "torch_cuda": "13.0",
    "driver": (13, 0),
    "available": True,
    "capability": (7, 5),
    "targets": ["sm_75", "sm_80", "sm_90a", "compute_120"],
    "numba_cuda": "works",
}
NO_DRIVER = {"driver": None, "available": False}


def pci_device(vendor, kind):
    return {"sys/bus/pci/devices/0000:01:00.0/vendor": vendor, "sys/bus/pci/devices/0000:01:00.0/class": kind}


@pytest.fixture
def computer(tmp_path, monkeypatch):
    """Pretends to be a sound computer but for the given changes. Returns the `try_out` of `choose_device`."""

    def pretend(**changes):
        state = SimpleNamespace(**SOUND | changes)
        for name, content in state.files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

        def import_module(_name):
            if state.numba_cuda != "works":
                raise AttributeError("module 'numpy' has no attribute 'row_stack'")
            return SimpleNamespace(compile_ptx=lambda *_, **__: None)

        def try_out(_device):
            import_module("numba.cuda")
            return dict.fromkeys(["confidence", "disparity", "valid"], torch.ones(3).numpy())

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(gpu_setup, "ROOT", tmp_path)
        monkeypatch.setattr(gpu_setup, "driver_cuda_version", lambda: state.driver)
        monkeypatch.setattr(gpu_setup, "find_spec", lambda _: state.numba_cuda)
        monkeypatch.setattr(gpu_setup, "import_module", import_module)
        monkeypatch.setattr(torch.version, "cuda", state.torch_cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: state.available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "The card")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: state.capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: state.targets)
        return try_out

    return pretend


@pytest.mark.parametrize("capability", [(7, 5), (8, 7), (9, 0), (13, 0)])
def test_a_sound_gpu_is_chosen(computer, capability):
    assert choose_device("auto", computer(capability=capability)) == (torch.device("cuda:0"), "")


@pytest.mark.parametrize(
    ("changes", "cause", "cure"),
    [
        ({"files": pci_device("0x10de", "0x030200"), **NO_DRIVER}, "driver is missing", "--gpus all"),
        ({"driver": (12, 2), "available": False}, "supports CUDA 12.2, but PyTorch needs CUDA 13", "Update the driver"),
        ({"available": False}, "offers PyTorch no GPU", "nvidia-smi"),
        ({"torch_cuda": None, "available": False}, "without CUDA", "Install a CUDA build"),
        ({"files": {"etc/nv_tegra_release": ""}, "torch_cuda": None, "available": False}, "without CUDA", "Install"),
        ({"capability": (6, 1)}, "The card has compute capability 6.1", "newer GPU"),
        ({"targets": ["sm_80", "compute_90"]}, "has no code", "Install a build"),
        ({"numba_cuda": None}, "is not installed", '".[cuda13]"'),
        ({"numba_cuda": "broken", "torch_cuda": "12.6"}, "row_stack", '".[cuda12]"'),
    ],
)
def test_an_unusable_gpu_is_named_with_its_cure(computer, changes, cause, cure):
    try_out = computer(**changes)
    device, warning = choose_device("auto", try_out)
    assert device == CPU
    assert cause in warning
    assert cure in warning
    with pytest.raises(DeviceError) as error:
        choose_device("cuda", try_out)
    assert str(error.value) == warning
    assert choose_device("cpu", try_out) == (CPU, "")


@pytest.mark.parametrize("files", [{}, pci_device("0x8086", "0x030000"), pci_device("0x10de", "0x060400")])
def test_a_computer_without_an_nvidia_gpu_gets_no_warning(computer, files):
    try_out = computer(files=files, **NO_DRIVER)
    assert choose_device("auto", try_out) == (CPU, "")
    with pytest.raises(DeviceError, match="has no NVIDIA GPU"):
        choose_device("cuda", try_out)


def test_a_gpu_that_the_user_hid_gets_no_warning(computer, monkeypatch):
    try_out = computer(available=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("auto", try_out) == (CPU, "")


def test_any_other_failure_is_passed_on(computer):
    def try_out(_device):
        raise DeviceError("cuda:0 is out of memory")

    computer()
    assert choose_device("auto", try_out)[1].endswith("cuda:0 is out of memory")


def test_a_working_compiler_is_not_blamed(monkeypatch):
    pytest.importorskip("numba_cuda")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert gpu_setup.compiler_problem() == ""


def test_one_thread_records_a_graph_at_a_time(monkeypatch):
    both_recording = threading.Barrier(2)
    met = []

    @contextmanager
    def capture(*_, **__):
        try:
            both_recording.wait(0.2)
            met.append(True)
        except threading.BrokenBarrierError:
            met.append(False)
        yield

    monkeypatch.setattr(torch.cuda, "CUDAGraph", object)
    monkeypatch.setattr(torch.cuda, "Stream", dict)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    threads = [threading.Thread(target=record_graph, args=[dict]) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert met == [False, False]


def test_a_forked_child_is_told_to_use_spawn_for_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "Stream", lambda _: None)
    runner = GraphRunner(torch.device("cuda:0"))
    monkeypatch.setattr(os, "getpid", os.getppid)
    with pytest.raises(StereoError, match="spawn"):
        runner(dict, [])
