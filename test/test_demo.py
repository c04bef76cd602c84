import re
import subprocess
import sys

import cv2
import pytest

pytest.importorskip("rclpy")


def test_the_demo_receives_right_depth_over_dds(tmp_path):
    command = [sys.executable, "-m", "stereo_confidence_ros", "demo", "--out", str(tmp_path), "--frames", "5"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert float(re.search(r"depth error ([\d.]+)%", printed)[1]) < 2
    assert float(re.search(r"kept +([\d.]+)%", printed)[1]) > 60
    assert cv2.imread(str(tmp_path / "demo.png")).shape == (1000, 1482, 3)
