"""The queues between a node's callbacks and its work."""

from functools import partial
from threading import Event

from hypothesis import given
from hypothesis import strategies as st

from displace_ros.ros.worker import Worker


def held(size):
    """A worker that starts on its queue when the event is set."""
    worker, go, busy = Worker(size, lambda: None), Event(), Event()
    worker.insist(lambda: (busy.set(), go.wait()))
    busy.wait()
    return worker, go


def finish(worker, go):
    done = Event()
    worker.after_queued(done.set)
    go.set()
    assert done.wait(60)
    worker.stop()


@given(st.lists(st.sampled_from("aaaabc"), max_size=60), st.integers(1, 5))
def test_cameras_take_turns_and_each_loses_only_its_own_oldest(lanes, size):
    (worker, go), done = held(size), []
    dropped = sum(worker.offer(partial(done.append, job), job[1]) for job in enumerate(lanes))
    finish(worker, go)
    kept = {lane: [job for job in enumerate(lanes) if job[1] == lane][-size:] for lane in lanes}
    assert done == [jobs[turn] for turn in range(size) for jobs in kept.values() if turn < len(jobs)]
    assert dropped == len(lanes) - len(done)


def test_a_new_session_falls_between_the_pictures_before_the_request_and_those_after():
    (worker, go), done = held(2), []
    worker.offer(partial(done.append, "before"))
    worker.after_queued(partial(done.append, "request"))
    worker.offer(partial(done.append, "after"))
    worker.insist(partial(done.append, "verdict"))
    finish(worker, go)
    assert done == ["verdict", "before", "request", "after"]
