"""How a node is doing, on /diagnostics and in its log."""

import logging
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

log = logging.getLogger(__name__)
RATE_WINDOW_S = 5.0
REPEAT_AFTER_S = 60.0
"""A problem is logged again only if it was gone for this long."""


class Tally:
    """Counts events, and knows their recent rates. One thread may count while another reads."""

    def __init__(self) -> None:
        self.total: Counter[str] = Counter()
        self._past = deque([(time.monotonic(), self.total.copy())])

    def rates_hz(self) -> dict[str, float]:
        now_s, total = time.monotonic(), self.total.copy()
        while len(self._past) > 1 and self._past[1][0] < now_s - RATE_WINDOW_S:
            self._past.popleft()
        then_s, before = self._past[0]
        self._past.append((now_s, total))
        return {event: (count - before[event]) / (now_s - then_s) for event, count in total.items()}


class Latency:
    """Of the last hundred messages."""

    def __init__(self) -> None:
        self._ms: deque[float] = deque(maxlen=100)

    def since(self, start_s: float) -> None:
        self._ms.append(1000 * (time.monotonic() - start_s))

    def values(self) -> dict[str, float]:
        recent = self._ms.copy()
        return {"latency median (ms)": median(recent), "latency max (ms)": max(recent)} if recent else {}


@dataclass(frozen=True)
class Status:
    summary: str
    values: Mapping[str, object]
    problems: Sequence[str] = field(default_factory=list)
    """Sentences that stay the same for as long as the problem does."""
    part: str = ""


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node, self._publisher = node, node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._seen_s: dict[str, float] = {}

    def report(self, statuses: Sequence[Status]) -> None:
        now_s = time.monotonic()
        self._seen_s = {text: then_s for text, then_s in self._seen_s.items() if now_s - then_s < REPEAT_AFTER_S}
        for problem in (problem for status in statuses for problem in status.problems):
            if problem not in self._seen_s:
                log.warning("%s", problem)
            self._seen_s[problem] = now_s
        if self._publisher.get_subscription_count():
            message = DiagnosticArray(status=list(map(self._message, statuses)))
            message.header.stamp = self._node.get_clock().now().to_msg()
            self._publisher.publish(message)

    def _message(self, status: Status) -> DiagnosticStatus:
        name = self._node.get_fully_qualified_name().lstrip("/")
        return DiagnosticStatus(
            level=DiagnosticStatus.WARN if status.problems else DiagnosticStatus.OK,
            name=f"{name}: {status.part}" if status.part else name,
            message=". ".join(status.problems) or status.summary,
            hardware_id="none",
            values=[
                KeyValue(key=key, value=f"{value:.1f}" if isinstance(value, float) else str(value))
                for key, value in status.values.items()
            ],
        )
