"""One thread that does a node's work, behind bounded queues."""

from collections import deque
from collections.abc import Callable
from threading import Condition, Thread

Job = Callable[[], object]


class Worker:
    """Each lane has a queue of its own, and they take turns, so that a busy camera cannot starve another."""

    def __init__(self, size: int, on_failure: Callable[[], None]) -> None:
        self.failure: Exception | None = None
        self._size, self._on_failure = size, on_failure
        self._urgent: deque[Job] = deque()
        self._ahead: deque[Job] = deque()
        self._lanes: dict[str, deque[Job]] = {}
        self._changed, self._stopping = Condition(), False
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def offer(self, job: Job, lane: str = "") -> bool:
        """Queue a job, and return whether that pushed the oldest out of a full lane."""
        with self._changed:
            queue = self._lanes.setdefault(lane, deque(maxlen=self._size))
            full = len(queue) == self._size
            queue.append(job)
            self._changed.notify()
        return full

    def insist(self, job: Job) -> None:
        """Run a job before the queued ones. It is never dropped."""
        with self._changed:
            self._urgent.append(job)
            self._changed.notify()

    def after_queued(self, job: Job) -> None:
        """Run a job after all that are queued now, and before any that are offered later."""
        with self._changed:
            while self._lanes:
                self._ahead.append(self._take_turn())
            self._ahead.append(job)
            self._changed.notify()

    def stop(self) -> None:
        """Finish the running job and the urgent ones."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _take_turn(self) -> Job:
        lane = next(iter(self._lanes))
        queue = self._lanes.pop(lane)
        if len(queue) > 1:
            self._lanes[lane] = queue
        return queue.popleft()

    def _next(self) -> Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._urgent or self._ahead or self._lanes or self._stopping)
            if self._urgent:
                return self._urgent.popleft()
            if self._stopping:
                return None
            return self._ahead.popleft() if self._ahead else self._take_turn()

    def _work(self) -> None:
        try:
            while job := self._next():
                job()
        except Exception as error:  # Raised again on the main thread, which ends the node.
            self.failure = error
            self._on_failure()
