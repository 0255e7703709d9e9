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

import numpy as np
import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor

from displace_ros import msg, srv
from displace_ros.camera import Camera
from displace_ros.errors import DisplaceError
from displace_ros.keyframe import Keyframe
from displace_ros.ros import convert
from displace_ros.ros.dds import make_room_for_pictures

_PROBE = "rig_probe"
_GLOBAL_TOPICS = "tf", "tf_static", "clock", "diagnostics"


class Rig:
    """Use `Rig.started`. It keeps to this computer, and moves even /tf into a namespace: no real robot hears it."""

    def __init__(self, context: Any, stack: ExitStack, namespace: str = "") -> None:
        self.namespace = namespace or f"/displace_{uuid.uuid4().hex[:8]}"
        self.node = rclpy.create_node("robot", namespace=self.namespace, context=context)
        stack.callback(self.node.destroy_node)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.heard: dict[str, list[Any]] = defaultdict(list)
        self._stack = stack
        self._logs: dict[str, IO[bytes]] = {}
        self._publishers: dict[str, Any] = {}
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self._answered = False
        self.listen("loop_closures", msg.LoopClosure)
        self.listen("relocalized_pose", PoseWithCovarianceStamped)
        self.node.create_subscription(msg.Verdict, "verdicts", self._on_verdict, 1000)

    @classmethod
    @contextmanager
    def empty(cls) -> Iterator["Rig"]:
        """With no node started."""
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        if os.environ.get("ROS_DISTRO") == "humble":
            os.environ["ROS_LOCALHOST_ONLY"] = "1"
        make_room_for_pictures()
        with ExitStack() as stack:
            context = rclpy.Context()
            context.init()
            stack.callback(context.try_shutdown)
            yield cls(context, stack)

    @classmethod
    @contextmanager
    def started(cls, recognizer: Mapping[str, object], verifier: Mapping[str, object] | None = None) -> Iterator["Rig"]:
        with cls.empty() as rig:
            rig.start_stages(recognizer, verifier)
            yield rig

    def start_stages(self, recognizer: Mapping[str, object], verifier: Mapping[str, object] | None = None) -> None:
        """Start both stages with these parameters, and wait until they hear each other."""
        self.start("recognizer", recognizer)
        self.start("verifier", verifier or {})
        self.wait_for_answers()

    def start(self, name: str, values: Mapping[str, object], module: str = "") -> None:
        """Start the node of this module of displace_ros.ros, by default `<name>_node`."""
        settings = [word for key, value in values.items() for word in ("-p", f"{key}:={value}")]
        moves = [f"__ns:={self.namespace}", *(f"/{topic}:={self.namespace}/{topic}" for topic in _GLOBAL_TOPICS)]
        command = [sys.executable, "-m", "displace_ros.ros.entry", module or f"{name}_node", "--ros-args", *settings]
        command += [word for move in moves for word in ("-r", move)]
        self._logs[name] = self._stack.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self.processes[name] = subprocess.Popen(command, stdout=self._logs[name], stderr=subprocess.STDOUT)
        self._stack.callback(_interrupt, self.processes[name])

    def wait_for_answers(self) -> None:
        """Send a blank picture through both stages until its verdict comes: nothing else tells that they have met."""
        header = convert.header(0, _PROBE)
        blank = srv.Localize.Request(
            image=convert.image_message(np.zeros((32, 32), np.uint8), header),
            camera_info=convert.camera_message(Camera(32, 32, 30.0, 30.0, 15.5, 15.5), header),
        )
        client, self._answered, next_s = self.node.create_client(srv.Localize, "localize"), False, 0.0

        def answered() -> bool:
            nonlocal next_s
            seen = client.service_is_ready() and self.node.count_publishers(f"{self.namespace}/verdicts")
            if seen and time.monotonic() > next_s:
                client.call_async(blank)
                next_s = time.monotonic() + 1.0
            return self._answered

        self.wait(answered, "the nodes to start", 300)
        self.node.destroy_client(client)

    def _on_verdict(self, verdict: msg.Verdict) -> None:
        if verdict.query.header.frame_id == _PROBE:
            self._answered = True
        else:
            self.heard["verdicts"].append(verdict)

    def listen(self, topic: str, kind: Any, qos: Any = 1000) -> list[Any]:
        """Return the list that the topic's messages are added to, which is also `heard[topic]`."""
        self.node.create_subscription(kind, topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def call(self, kind: Any, name: str, request: Any) -> Any:
        client = self.node.create_client(kind, name)
        self.wait(client.service_is_ready, name)
        future = client.call_async(request)
        self.wait(future.done, f"an answer from {name}")
        self.node.destroy_client(client)
        return future.result()

    def log(self, name: str) -> str:
        return os.pread(self._logs[name].fileno(), 1 << 20, 0).decode(errors="replace")

    def stop(self, name: str, number: int = signal.SIGINT) -> int:
        """By default as Ctrl-C does. Returns the exit code."""
        return _interrupt(self.processes.pop(name), number)

    def idle(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self._spin(0.0)
        while (left_s := end - time.monotonic()) > 0:
            self._spin(left_s)

    def wait(self, done: Callable[[], object], what: str, timeout_s: float = 60) -> None:
        end = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > end:
                said = "".join(map(self.log, self._logs))
                raise DisplaceError(f"waited {timeout_s} s in vain for {what}; the nodes said: {said}")
            self._spin(0.05)

    def _spin(self, timeout_s: float) -> None:
        for name, process in self.processes.items():
            if process.poll():
                raise DisplaceError(f"the {name} node has stopped: {self.log(name).strip()}")
        self._executor.spin_once(timeout_sec=timeout_s)

    def publish(self, topic: str, message: Any, qos: Any = 100) -> None:
        if topic not in self._publishers:
            publisher = self._publishers[topic] = self.node.create_publisher(type(message), topic, qos)
            self.wait(publisher.get_subscription_count, f"a subscriber on {topic}")
            self.idle(0.2)
        self._publishers[topic].publish(message)

    def delivered(self, topic: str) -> None:
        """Wait until the subscribers' middleware has all that was published on a topic."""
        self.wait(lambda: self._publishers[topic].wait_for_all_acked(Duration(seconds=1)), f"delivery on {topic}")

    def stream(self, keyframe: Keyframe, prefix: str = "") -> None:
        """`prefix` is a camera's namespace, like `front/`."""
        for topic, message in stream_messages(keyframe, prefix).items():
            self.publish(prefix + topic, message)

    def answer(self, send: Callable[[], None]) -> Any:
        """Send one keyframe, and return its verdict."""
        before = len(self.heard["verdicts"])
        send()
        self.wait(lambda: len(self.heard["verdicts"]) > before, "a verdict")
        return self.heard["verdicts"][before]


def stream_messages(keyframe: Keyframe, prefix: str = "") -> dict[str, Any]:
    """By topic, what a camera driver and an odometry of the optical frame would publish."""
    header, messages = convert.header(keyframe.stamp_ns, f"{prefix}camera"), {}
    if keyframe.camera:
        messages["camera_info"] = convert.camera_message(keyframe.camera, header)
    if keyframe.odom_T_camera is not None:
        odometry = Odometry(header=convert.header(keyframe.stamp_ns, f"{prefix}odom"), child_frame_id=header.frame_id)
        odometry.pose.pose = convert.pose_message(keyframe.odom_T_camera)
        messages["odom"] = odometry
    if keyframe.depth_m is not None:
        messages["depth"] = convert.image_message(keyframe.depth_m, header)
    return messages | {"image": convert.image_message(keyframe.image, header)}


def _interrupt(process: "subprocess.Popen[bytes]", number: int = signal.SIGINT) -> int:
    process.send_signal(number)
    try:
        return process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()
