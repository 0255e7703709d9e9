"""What the recognizer's node and the verifier's share."""

import time
from itertools import cycle
from typing import Any, TypeVar

from displace_ros.param_files import ALL_FIELDS
from displace_ros.params import Params
from displace_ros.ros.base import TICK_S, BaseNode
from displace_ros.ros.diagnostics import Diagnostics, Status
from displace_ros.ros.listener import Gate
from displace_ros.ros.worker import Worker

P = TypeVar("P", bound=Params)
SILENT_S = 3.0
"""With a report every second, the log names a silent topic within five."""


class StageNode(BaseNode[P]):
    """Callbacks only queue work, so a slow keyframe never blocks a subscription."""

    def __init__(self, name: str, model: type[P]) -> None:
        super().__init__(name, model, ALL_FIELDS)
        self._wake = self.create_guard_condition(self._raise_failure)
        self.worker = Worker(self.params.queue_size, on_failure=self._wake.trigger)
        self._diagnostics, self._reports = Diagnostics(self), cycle([True, False])
        self._first_tick_s: float | None = None
        self._time_at_tick = self.get_clock().now()
        # The only one so far is /clock, which a simulator sends at up to 1 kHz. One a tick is enough for diagnostics.
        for subscription in self.subscriptions:
            subscription.callback_group = Gate(lambda: self.get_clock().now() == self._time_at_tick)

    def tick(self) -> None:
        """Housekeeping, on the executor's thread."""
        raise NotImplementedError

    def statuses(self) -> list[Status]:
        """Called once a second, on the executor's thread."""
        raise NotImplementedError

    @property
    def settled(self) -> bool:
        """Whether the node has listened for long enough to miss anything."""
        return self._first_tick_s is not None and time.monotonic() - self._first_tick_s > SILENT_S - TICK_S

    def resolve(self, future: Any, result: Any) -> None:
        """End a service callback's wait. From another thread, the executor does not notice that by itself."""
        future.set_result(result)
        self._wake.trigger()

    def finish(self) -> None:
        self.worker.stop()
        self._raise_failure()

    def _on_timer(self) -> None:
        self._first_tick_s = self._first_tick_s or time.monotonic()
        self._time_at_tick = self.get_clock().now()
        self.tick()
        if next(self._reports):
            self._diagnostics.report(self.statuses())

    def _raise_failure(self) -> None:
        if self.worker.failure:
            raise self.worker.failure
