"""The nodes' executables. They import a node only once Ctrl-C can no longer end in a traceback."""

import os
import signal
import sys
from functools import partial
from importlib import import_module

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def start(module: str) -> None:
    """Call `main` of this module of displace_ros.ros."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))  # Nothing is open yet.
    import_module(f"displace_ros.ros.{module}").main()


place_recognizer = partial(start, "recognizer_node")
geometric_verifier = partial(start, "verifier_node")
pose_graph = partial(start, "pose_graph_node")
rtabmap_bridge = partial(start, "bridges.rtabmap")
initial_pose_bridge = partial(start, "bridges.initial_pose")
openvins_bridge = partial(start, "bridges.openvins")

if __name__ == "__main__":
    start(sys.argv.pop(1))
