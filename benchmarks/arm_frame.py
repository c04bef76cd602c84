"""Prepares one frame's kernels for arm_estimate.py, and waits while that reads this process's memory.

Usage: python arm_frame.py LEFT RIGHT DISPARITY_RANGE
"""

import json
import os
import sys

import cv2

from stereo_confidence_ros import Settings, StereoCamera, StereoPipeline
from stereo_confidence_ros.kernels.runtime import tape


def hand_over(steps, _meanwhile):
    print(json.dumps({"process": os.getpid(), "steps": steps.tolist()}), flush=True)
    sys.stdin.read()
    sys.exit()


if __name__ == "__main__":
    views = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in sys.argv[1:3]]
    height, width = views[0].shape
    camera = StereoCamera(width, height, 700, 700, width / 2, height / 2, 0.5)
    tape.run_steps = hand_over
    StereoPipeline(Settings(disparity_range=int(sys.argv[3]), threads=1, device="cpu"))(*views, camera)
