"""Verdicts return to the map after a fixed number of keyframes, so that timing cannot change the answers."""

from collections import Counter, deque
from collections.abc import Callable

from displace_ros.results import Loop

LAG = 4
"""The verdict on keyframe k applies just before keyframe k + LAG."""


class Feedback:
    def __init__(self, settle: Callable[[Loop], None], counts: Counter[str]) -> None:
        self._settle, self._counts = settle, counts
        self._not_due: deque[int] = deque()
        self._awaited: dict[int, None] = {}
        self._loops: dict[int, Loop] = {}

    def expect(self, query_id: int) -> None:
        self._not_due.append(query_id)
        self._awaited[query_id] = None
        if len(self._awaited) > 1000:  # No verifier is running.
            del self._awaited[next(iter(self._awaited))]

    def receive(self, query_id: int, loop: Loop | None) -> None:
        """A verdict that nothing awaits, such as a repeated one or one for an earlier run, is ignored."""
        if query_id not in self._awaited:
            return
        del self._awaited[query_id]
        if loop:
            self._loops[query_id] = loop
        if query_id not in self._not_due:
            self._counts["late_verdicts"] += 1
            self._apply(query_id)

    def apply_due(self) -> None:
        while len(self._not_due) >= LAG:
            self._apply(self._not_due.popleft())

    def apply_all(self) -> None:
        while self._not_due:
            self._apply(self._not_due.popleft())

    def _apply(self, query_id: int) -> None:
        if loop := self._loops.pop(query_id, None):
            self._settle(loop)
