"""Both nodes in their own processes, and a node that plays the robot. The demo, tests and benchmarks use it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor

from displace_ros import msg
from displace_ros.errors import DisplaceError
from displace_ros.keyframe import Keyframe
from displace_ros.ros import convert
from displace_ros.ros.dds import make_room_for_pictures

_HEARD = {"verdicts": msg.Verdict, "loop_closures": msg.LoopClosure, "relocalized_pose": PoseWithCovarianceStamped}


class Rig:
    """Use `Rig.started`. It keeps to this computer and to a namespace of its own, so no real robot hears it."""

    def __init__(self, context: Any) -> None:
        self.namespace = f"/displace_{uuid.uuid4().hex[:8]}"
        self.node = rclpy.create_node("robot", namespace=self.namespace, context=context)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.heard: dict[str, list[Any]] = defaultdict(list)
        self._logs: dict[str, IO[bytes]] = {}
        self._publishers: dict[str, Any] = {}
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        for topic, kind in _HEARD.items():
            self.node.create_subscription(kind, topic, self.heard[topic].append, 1000)

    @classmethod
    @contextmanager
    def started(cls, recognizer: Mapping[str, object], verifier: Mapping[str, object] | None = None) -> Iterator["Rig"]:
        """Start the nodes with these parameters, and wait until they hear each other."""
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        if os.environ.get("ROS_DISTRO") == "humble":
            os.environ["ROS_LOCALHOST_ONLY"] = "1"
        make_room_for_pictures()
        with ExitStack() as stack:
            context = rclpy.Context()
            context.init()
            stack.callback(context.try_shutdown)
            rig = cls(context)
            stack.callback(rig.node.destroy_node)
            for name, values in (("recognizer", recognizer), ("verifier", verifier or {})):
                rig._logs[name] = stack.enter_context(tempfile.TemporaryFile("a+b"))
                settings = [word for key, value in values.items() for word in ("-p", f"{key}:={value}")]
                command = [
                    sys.executable,
                    "-m",
                    f"displace_ros.ros.{name}_node",
                    "--ros-args",
                    "-r",
                    f"__ns:={rig.namespace}",
                    *settings,
                ]
                rig.processes[name] = subprocess.Popen(command, stdout=rig._logs[name], stderr=subprocess.STDOUT)
                stack.callback(rig.stop, name)
            rig.wait(lambda: all("ready" in rig.log(name) for name in rig.processes), "the nodes to start", 120)
            rig.wait(lambda: rig.node.count_publishers(f"{rig.namespace}/verdicts") > 0, "the verifier")
            rig.idle(1.0)  # Nothing tells a third process that two others have found each other.
            yield rig

    def log(self, name: str) -> str:
        return os.pread(self._logs[name].fileno(), 1 << 20, 0).decode(errors="replace")

    def stop(self, name: str) -> int:
        """As Ctrl-C does. Returns the exit code."""
        process = self.processes[name]
        process.send_signal(signal.SIGINT)
        try:
            return process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            return process.wait()

    def idle(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > end, "time to pass", seconds + 60)

    def wait(self, done: Callable[[], object], what: str, timeout_s: float = 60) -> None:
        end = time.monotonic() + timeout_s
        while not done():
            for name, process in self.processes.items():
                if process.poll():
                    raise DisplaceError(f"the {name} node has stopped: {self.log(name).strip()}")
            if time.monotonic() > end:
                raise DisplaceError(
                    f"waited {timeout_s} s in vain for {what}; the recognizer said: {self.log('recognizer')}"
                )
            self._executor.spin_once(timeout_sec=0.05)

    def publish(self, topic: str, message: Any, qos: Any = 100) -> None:
        if topic not in self._publishers:
            publisher = self._publishers[topic] = self.node.create_publisher(type(message), topic, qos)
            self.wait(publisher.get_subscription_count, f"a subscriber on {topic}")
            self.idle(0.2)
        self._publishers[topic].publish(message)

    def stream(self, keyframe: Keyframe) -> None:
        """Publish as a camera driver and an odometry of the optical frame would."""
        header = convert.header(keyframe.stamp_ns, "camera")
        if keyframe.camera:
            self.publish("camera_info", convert.camera_message(keyframe.camera, header))
        if keyframe.odom_T_camera is not None:
            odometry = Odometry(header=convert.header(keyframe.stamp_ns, "odom"), child_frame_id="camera")
            odometry.pose.pose = convert.pose_message(keyframe.odom_T_camera)
            self.publish("odom", odometry)
        if keyframe.depth_m is not None:
            self.publish("depth", convert.image_message(keyframe.depth_m, header))
        self.publish("image", convert.image_message(keyframe.image, header))

    def answer(self, send: Callable[[], None]) -> Any:
        """Send one keyframe, and return its verdict."""
        before = len(self.heard["verdicts"])
        send()
        self.wait(lambda: len(self.heard["verdicts"]) > before, "a verdict")
        return self.heard["verdicts"][before]
