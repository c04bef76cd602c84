"""Starts stereo_node, with stereo_image_proc's launch arguments. Every parameter of the node is also an argument."""

from pathlib import Path
from typing import List  # noqa: UP035 - launch_ros does not accept list[str] in every distribution

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription
from stereo_confidence_ros.errors import StereoError
from stereo_confidence_ros.files.launch_arguments import SETTINGS, flag, node_parameters
from stereo_confidence_ros.settings import rule_of

PACKAGE = "stereo_confidence_ros"
ARGUMENTS = {
    "namespace": ("", "The namespace of the node and its topics."),
    "left_namespace": ("left", "The namespace of the left camera."),
    "right_namespace": ("right", "The namespace of the right camera."),
    "params_file": ("", "A parameter file. Its sections for stereo_image_proc's nodes apply too."),
    "launch_image_proc": ("", "This is stereo_image_proc's name for rectify."),
    "use_sim_time": ("", "If true, the node takes its time from /clock."),
    "respawn": ("true", "If true, the node is started again when it ends, for example after losing its GPU."),
    "rviz": ("false", "If true, RViz is started too."),
    "fixed_frame": ("base_link", "The fixed frame of RViz."),
} | {field.name: ("", rule_of(field).description) for field in SETTINGS}


def typed(value):
    """Keeps launch_ros from reading a text such as "" or "2024" as YAML once more."""
    if isinstance(value, str):
        return ParameterValue(value, value_type=str)
    if value == []:  # ROS has no empty list
        return typed("")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ParameterValue(value, value_type=List[str])  # noqa: UP006
    return value


def nodes(context):
    given = context.launch_configurations
    parameters = node_parameters(given)
    if parameters.warning:
        get_logger(PACKAGE).warning(parameters.warning)
    values = {name: typed(value) for name, value in parameters.values.items()}
    remappings = [
        (f"{side}/{topic}", f"{given[f'{side}_namespace']}/{topic}")
        for side in ("left", "right")
        for topic in ("image_rect", "image_raw")
    ]
    stereo_node = Node(
        package=PACKAGE,
        executable="stereo_node",
        namespace=given["namespace"],
        parameters=[values] if values else [],
        remappings=remappings,
        respawn=flag("respawn", given["respawn"]),
        respawn_delay=2.0,
        output="screen",
    )
    if not flag("rviz", given["rviz"]):
        return [stereo_node]
    # If launch fails while a node is starting, it leaves that node running. So all checks come first.
    if "rviz2" not in get_packages_with_prefixes():
        raise StereoError("RViz is not installed. Install the package rviz2, or pass rviz:=false.")
    layout = Path(get_package_share_directory(PACKAGE)) / "config" / "stereo.rviz"
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"],
        arguments=["-d", str(layout), "-f", given["fixed_frame"]],
        parameters=[{"use_sim_time": values.get("use_sim_time", False)}],
        remappings=remappings,
    )
    return [stereo_node, rviz]


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
