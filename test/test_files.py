"""Data set folders, and the commands that read and write files."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from stereo_confidence_ros.cli.main import main
from stereo_confidence_ros.datasets import find_pairs
from stereo_confidence_ros.files.pfm import read_pfm, write_pfm

MIDDLEBURY = """\
cam0=[994.978 0 311.193; 0 994.978 254.877; 0 0 1]
cam1=[994.978 0 342.279; 0 994.978 254.877; 0 0 1]
baseline=193.001
width=741
height=500
"""


def put(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_pfm(path, image) if path.suffix == ".pfm" else cv2.imwrite(str(path), image)


FLOATS = np.full((20, 450), 10.5, np.float32)
LAYOUTS = {
    "kitti2012": (
        "training/image_0/0_10.png",
        "training/image_1/0_10.png",
        "training/disp_noc/0_10.png",
        np.uint16(FLOATS * 256),
    ),
    "kitti2015": (
        "training/image_2/0_10.png",
        "training/image_3/0_10.png",
        "training/disp_noc_0/0_10.png",
        np.uint16(FLOATS * 256),
    ),
    "middlebury2003": ("cones/im2.png", "cones/im6.png", "cones/disp2.png", np.uint8(FLOATS * 4)),
    "middlebury2006": (
        "Aloe/Illum1/Exp1/view1.png",
        "Aloe/Illum1/Exp1/view5.png",
        "Aloe/disp1.png",
        np.uint8(FLOATS * 3 + 0.5),
    ),
    "middlebury2014": ("Piano/im0.png", "Piano/im1.png", "Piano/disp0.pfm", FLOATS),
    "eth3d": (
        "two_view_training/a/im0.png",
        "two_view_training/a/im1.png",
        "two_view_training_gt/a/disp0GT.pfm",
        FLOATS,
    ),
    "sceneflow": ("frames_finalpass/A/left/6.png", "frames_finalpass/A/right/6.png", "disparity/A/left/6.pfm", FLOATS),
    "sintel": (
        "training/clean_left/a/1.png",
        "training/clean_right/a/1.png",
        "training/disparities/a/1.png",
        np.uint8(FLOATS[..., None] * 0 + (0, 160, 2)),
    ),
    "plain": ("left/a b.jpg", "right/a b.jpg", "disparity/a b.pfm", FLOATS),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_recognised(tmp_path, name):
    left, right, truth, values = LAYOUTS[name]
    for path, image in (
        (left, np.full((20, 450), 1, np.uint8)),
        (right, np.full((20, 450), 99, np.uint8)),
        (truth, values),
    ):
        put(tmp_path / path, image)
    (pair,) = find_pairs(tmp_path)
    sample = pair.load()
    assert (sample.left.max(), sample.right.max()) == (1, 99)
    np.testing.assert_allclose(sample.truth, 10.5, atol=0.2)


def test_a_pfm_is_read_bottom_up_whatever_its_scale(tmp_path):
    (tmp_path / "d.pfm").write_bytes(b"Pf \n1 2 \n-0.003922 \n" + np.float32([1, 2]).tobytes())
    assert read_pfm(tmp_path / "d.pfm").tolist() == [[2], [1]]


@pytest.fixture
def scene(tmp_path, motorcycle):
    folder = tmp_path / "data" / "<b>moto é"
    for name, image in (
        ("im0.png", motorcycle.left[..., ::-1]),
        ("im1.png", motorcycle.right[..., ::-1]),
        ("disp0GT.pfm", motorcycle.truth),
    ):
        put(folder / name, image)
    (folder / "calib.txt").write_text(MIDDLEBURY)
    return folder


def test_match_writes_depth_and_a_cloud_and_replaces_nothing_unasked(scene, motorcycle, tmp_path, capsys):
    out = tmp_path / "out"
    command = ["match", str(scene / "im0.png"), str(scene / "im1.png"), "--out", str(out), "--disparity-range", "64"]
    assert main([*command, "--calibration", str(scene / "calib.txt")]) == 0
    depth = read_pfm(out / "depth.pfm")
    assert np.nanmedian(np.abs(read_pfm(out / "disparity.pfm") - motorcycle.truth)) < 0.5
    vertices = np.frombuffer((out / "cloud.ply").read_bytes().partition(b"end_header\n")[2], "3<f4, 3u1")
    np.testing.assert_array_equal(vertices["f0"][:, 2], depth[np.isfinite(depth)])
    np.testing.assert_array_equal(vertices["f1"], motorcycle.left[np.isfinite(depth)])
    assert main(command) == 1 and "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0
    assert not (out / "depth.pfm").exists() and not (out / "cloud.ply").exists()  # they were of the earlier result


@pytest.mark.parametrize(
    "extra", [["--disparity-range", "100"], ["--weights", "missing"], ["--calibration", "missing"]]
)
def test_a_failed_match_is_one_line_and_leaves_nothing(scene, tmp_path, capsys, extra):
    assert main(["match", str(scene / "im0.png"), str(scene / "im1.png"), "--out", str(tmp_path / "out"), *extra]) == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_evaluate_writes_figures_and_a_report_in_which_names_stay_text(scene, tmp_path):
    pytest.importorskip("matplotlib")
    assert main(["evaluate", str(scene.parent), "--out", str(tmp_path / "out"), "--disparity-range", "64"]) == 0
    summary = json.loads((tmp_path / "out/results.json").read_text())["summary"]
    report = (tmp_path / "out/report.html").read_text()
    assert summary["real_error"] < 0.035 and summary["wrong_vs_sgbm"] < 0.6
    assert "&lt;b&gt;moto é" in report and "<b>" not in report and 'src="http' not in report
    assert "attention to the cost" in report and "scale, 0 to 2" in report


def test_benchmark_times_every_stage(tmp_path):
    flags = ["--width", "200", "--height", "90", "--runs", "2", "--disparity-range", "64"]
    assert main(["benchmark", *flags, "--out", str(tmp_path)]) == 0
    times = json.loads((tmp_path / "benchmark.json").read_text())["times"]
    assert {"bare matching", "confidence", "whole, host to host", "OpenCV SGBM"} < times.keys()


def test_pack_does_not_load_pytorch(tmp_path):
    for side in ("left", "right"):
        (tmp_path / side).mkdir()
        cv2.imwrite(str(tmp_path / side / "0.png"), np.zeros((64, 64), np.uint8))
    program = "import sys; from stereo_confidence_ros.cli.main import main;"
    program += "print(main(sys.argv[1:]), 'torch' in sys.modules)"
    command = [sys.executable, "-c", program, "pack", tmp_path, "--out", tmp_path / "bag"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("0 False\n")


def test_help_has_examples_and_does_not_load_pytorch():
    program = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules));"
    program += "import stereo_confidence_ros.__main__"
    printed = subprocess.check_output([sys.executable, "-c", program, "match", "--help"], text=True)
    assert "Example:" in printed and "--error-budget" in printed and printed.endswith("False\n")
