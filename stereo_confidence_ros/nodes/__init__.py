"""The ROS 2 nodes: thin shells around `streams`. Only this package imports rclpy."""
