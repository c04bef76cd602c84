# docker build -t stereo_confidence_ros .
# docker run --rm --net=host --ipc=host stereo_confidence_ros ros2 launch stereo_confidence_ros stereo.launch.py
ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}

RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 python3-venv && rm -rf /var/lib/apt/lists/*

WORKDIR /ws
COPY . src/stereo_confidence_ros
RUN . /opt/ros/${ROS_DISTRO}/setup.sh \
 && make -C src/stereo_confidence_ros install \
 && src/stereo_confidence_ros/.venv/bin/python -m colcon build \
 && sed -i '/^exec/i source /ws/install/setup.bash' /ros_entrypoint.sh

CMD ["ros2", "launch", "stereo_confidence_ros", "stereo.launch.py"]
