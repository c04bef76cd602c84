"""ROS messages in, ROS messages out, without ROS: the live node and bag replay share all of it."""
