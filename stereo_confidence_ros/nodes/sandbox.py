"""Running the nodes as separate processes that no robot on the network can hear."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import yaml


def isolate() -> None:
    """Keeps this process and its children on the loopback interface, in a domain of their own."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(215 + os.getpid() % 18)  # above Linux's ephemeral ports, and rarely used


@contextmanager
def node_process(
    name: str, namespace: str, parameters: dict[str, Any], arguments: Sequence[str] = (), **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """`options` go to Popen."""
    command = [sys.executable, "-m", f"{__package__}.{name}", "--ros-args", "-r", f"__ns:={namespace}", *arguments]
    for key, value in parameters.items():
        command += ["-p", f"{key}:={yaml.safe_dump([value], default_flow_style=True, width=1e9).strip()[1:-1]}"]
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
