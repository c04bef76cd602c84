"""The ROS 2 nodes: thin shells around `streams`. Only this package imports rclpy."""

import os

# Read when PyTorch loads. By default its idle threads spin for milliseconds, on cores that DDS and the robot need.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
