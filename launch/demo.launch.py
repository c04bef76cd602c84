"""Plays the Motorcycle pair or a folder through stereo_node, into RViz. It takes stereo.launch.py's arguments too."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from stereo_confidence_ros.files.launch_arguments import flag, parsed

ARGUMENTS = {
    "source": ("", "A data set, or a folder with the folders left and right."),
    "rate": ("10", "This many pairs are played per second."),
    "rviz": ("true", "If true, RViz is started too."),
}
# Stands the optical frame (x right, y down, z forward) upright, one metre above base_link.
CAMERA_POSE = "--z 1 --roll -1.5708 --yaw -1.5708 --frame-id base_link --child-frame-id stereo_optical_frame"


def actions(context):
    """The arguments are read here, so that a wrong one ends the launch before any node starts."""
    given = context.launch_configurations
    stereo = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(Path(__file__).with_name("stereo.launch.py"))),
        launch_arguments={"frozen_after": "0"}.items(),
    )
    playing = {"source": ParameterValue(given["source"], value_type=str), "rate": parsed("rate", float, given["rate"])}
    player = Node(
        package="stereo_confidence_ros",
        executable="player_node",
        namespace=LaunchConfiguration("namespace"),
        parameters=[playing],
        output="screen",
    )
    if not flag("rviz", given["rviz"]):
        return [stereo, player]
    pose = Node(package="tf2_ros", executable="static_transform_publisher", arguments=CAMERA_POSE.split())
    return [stereo, player, pose]


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])
