"""Describe a recording's next keyframes on the other cores, or in batches on a GPU. No answer depends on it."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from displace_ros.describe.describer import Describer
from displace_ros.intake import Arrival
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.sight import Sight
from displace_ros.trajectory import Trajectory

MAX_THREADS = 3
"""Describing is about three quarters of the work, and the rest runs in order."""
MAX_WAITING = 1000
"""Frames of any kind, for the stretches with no keyframe."""
PATIENCE = 6
"""After the gate has spared the network, this many keyframes are described only if they turn out to need it."""


def described_ahead(
    items: Iterable[Arrival | Trajectory], recognizer: PlaceRecognizer
) -> Iterator[Arrival | Trajectory]:
    """Yield the same items, in order."""
    describer, batch = recognizer.describer, recognizer.describer.batch_size
    threads = describing_threads(describer, recognizer.params.threads)
    if threads == batch == 1:
        yield from items
        return
    waiting: deque[Arrival | Trajectory] = deque()
    unsent: deque[Sight] = deque()
    sent: deque[Future[None]] = deque()
    spared, patience = recognizer.counts["spared"], 0

    def advance() -> Arrival | Trajectory:
        nonlocal spared, patience
        item = waiting.popleft()
        if isinstance(item, Arrival) and item.sight and item.sight.payload:
            patience = PATIENCE if recognizer.counts["spared"] > spared and batch == 1 else max(patience - 1, 0)
            spared = recognizer.counts["spared"]
            while not patience and unsent and (len(unsent) >= batch or not sent):
                sights = [unsent.popleft() for _ in range(min(batch, len(unsent)))]
                sent.extend([pool.submit(_describe, describer, sights)] * len(sights))
            if sent:
                sent.popleft().result()
            else:
                unsent.popleft()
        return item

    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(item)
            if isinstance(item, Arrival) and item.sight and item.sight.payload:
                unsent.append(item.sight)
            while len(unsent) + len(sent) > (threads + 1) * batch or len(waiting) > MAX_WAITING:
                yield advance()
        while waiting:
            yield advance()


def describing_threads(describer: Describer, cores_each: int) -> int:
    return 1 if describer.batch_size > 1 else max(min(usable_cores() // cores_each, MAX_THREADS), 1)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _describe(describer: Describer, sights: list[Sight]) -> None:
    start_s = time.perf_counter()
    descriptions = describer.describe_many([sight.encoded.image for sight in sights])
    for sight, description in zip(sights, descriptions, strict=True):
        sight.description, sight.watch.seconds["describe"] = description, (time.perf_counter() - start_s) / len(sights)
