"""One thread that does a node's work, behind a bounded queue."""

from collections import deque
from collections.abc import Callable
from threading import Condition, Thread

Job = Callable[[], object]


class Worker:
    def __init__(self, size: int, on_failure: Callable[[], None]) -> None:
        self.dropped = 0
        self.failure: Exception | None = None
        self._queue: deque[Job] = deque(maxlen=size)
        self._urgent: deque[Job] = deque()
        self._changed, self._stopping, self._on_failure = Condition(), False, on_failure
        self._thread = Thread(target=self._work, daemon=True)
        self._thread.start()

    def offer(self, job: Job) -> None:
        """Queue a job. In a full queue it pushes out the oldest."""
        with self._changed:
            self.dropped += len(self._queue) == self._queue.maxlen
            self._queue.append(job)
            self._changed.notify()

    def insist(self, job: Job) -> None:
        """Run a job before the queued ones. It is never dropped."""
        with self._changed:
            self._urgent.append(job)
            self._changed.notify()

    def stop(self) -> None:
        """Finish the running job and the urgent ones."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _next(self) -> Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._urgent or self._queue or self._stopping)
            if self._urgent:
                return self._urgent.popleft()
            return None if self._stopping else self._queue.popleft()

    def _work(self) -> None:
        try:
            while job := self._next():
                job()
        except Exception as error:  # Raised again on the main thread, which ends the node.
            self.failure = error
            self._on_failure()
