"""What the benchmarks of the running nodes share: a cheap camera driver, and a look at processes."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from displace_ros import msg
from displace_ros.inputs.messages import stamp_ns
from displace_ros.keyframe import Keyframe
from displace_ros.ros import convert
from displace_ros.ros.rig import Rig, stream_messages

STAGES = "recognizer", "verifier"


class Driver:
    """Publishes keyframes whose messages are made beforehand, and times each picture to its verdict."""

    def __init__(self, rig: Rig, keyframes: Sequence[Keyframe]) -> None:
        self._messages = list(map(stream_messages, keyframes))
        self._publishers = {
            topic: rig.node.create_publisher(type(message), topic, 10) for topic, message in self._messages[0].items()
        }
        self._sent_s: dict[int, float] = {}
        self.answers: list[tuple[float, bool]] = []
        """For each verdict, the milliseconds since its picture was published, and whether it has a loop."""
        rig.node.create_subscription(msg.Verdict, "verdicts", self._on_verdict, 100)

    def send(self, index: int, now_ns: int) -> None:
        """The clock starts before the picture's depth is published."""
        self._sent_s[now_ns], stamp = time.perf_counter(), convert.header(now_ns, "").stamp
        for topic, message in self._messages[index].items():
            message.header.stamp = stamp
            self._publishers[topic].publish(message)

    def _on_verdict(self, verdict: msg.Verdict) -> None:
        if (now_ns := stamp_ns(verdict.query)) in self._sent_s:
            self.answers.append((1000 * (time.perf_counter() - self._sent_s[now_ns]), bool(verdict.loop)))
            self._sent_s = {then_ns: sent_s for then_ns, sent_s in self._sent_s.items() if then_ns > now_ns}


def at_rate(rig: Rig, rate_hz: float, count: int, step: Callable[[int], None]) -> None:
    start_s = time.monotonic()
    for index in range(count):
        step(index)
        rig.idle(start_s + (index + 1) / rate_hz - time.monotonic())


def memory_mb(rig: Rig, stage: str, field: str = "VmRSS") -> float:
    lines = Path(f"/proc/{rig.processes[stage].pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def cpu_s(rig: Rig, stage: str) -> float:
    """Of all its threads, in nanoseconds' resolution."""
    threads = Path(f"/proc/{rig.processes[stage].pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9
