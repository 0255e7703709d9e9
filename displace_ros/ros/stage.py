"""What the recognizer's node and the verifier's share."""

from typing import Any

from displace_ros.param_files import ALL_FIELDS
from displace_ros.params import P
from displace_ros.ros.base import BaseNode
from displace_ros.ros.worker import Worker


class StageNode(BaseNode[P]):
    """Callbacks only queue work, so a slow keyframe never blocks a subscription."""

    def __init__(self, name: str, model: type[P]) -> None:
        super().__init__(name, model, ALL_FIELDS)
        self._wake = self.create_guard_condition(self._raise_failure)
        self.worker = Worker(self.params.queue_size, on_failure=self._wake.trigger)

    def resolve(self, future: Any, result: Any) -> None:
        """End a service callback's wait. From another thread, the executor does not notice that by itself."""
        future.set_result(result)
        self._wake.trigger()

    def finish(self) -> None:
        self.worker.stop()
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self.worker.failure:
            raise self.worker.failure
