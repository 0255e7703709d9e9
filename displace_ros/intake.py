"""Between the frames that arrive and the recognizer. The node and replay share it."""

import logging
from dataclasses import dataclass, field

from displace_ros.errors import FrameError
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.picker import Picker
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Candidates
from displace_ros.sight import Sight

log = logging.getLogger(__name__)
NAMED_FAULTS = 5


@dataclass
class _Stream:
    epoch: int
    picker: Picker = field(default_factory=Picker)


@dataclass
class Arrival:
    source: str
    starts_session: bool
    seen_before: bool
    sight: Sight | None = None
    """Of a keyframe."""
    fault: FrameError | None = None


class Intake:
    """Starts sessions, picks keyframes, and skips what cannot be decoded. Every frame gets a number."""

    def __init__(self, recognizer: PlaceRecognizer, name: str) -> None:
        self._recognizer, self._name = recognizer, name
        self._streams: dict[str, _Stream] = {}

    def offer(self, frame: Frame) -> Candidates | None:
        """Return the frame's candidates, or None if it is no keyframe."""
        return self.take(self.admit(frame))

    def admit(self, frame: Frame) -> Arrival:
        """The half that leaves the recognizer alone, and so may run some frames ahead."""
        stream = self._streams.get(frame.source)
        arrival = Arrival(frame.source, stream is None or frame.epoch not in (None, stream.epoch), stream is not None)
        if arrival.starts_session:
            self._streams[frame.source] = _Stream(frame.epoch or 0)
        params, picker = self._recognizer.params, self._streams[frame.source].picker
        try:
            if frame.chosen:
                arrival.sight = Sight.of(frame.load())
            elif not picker.too_soon(frame.stamp_ns, params) and picker.picks(keyframe := frame.load(), params):
                arrival.sight = Sight.of(keyframe)
        except FrameError as error:
            arrival.fault = error
        return arrival

    def take(self, arrival: Arrival) -> Candidates | None:
        recognizer = self._recognizer
        if arrival.starts_session:
            if arrival.seen_before:
                log.info("a new session starts at frame %d", recognizer.next_id)
            recognizer.new_session(self._name, arrival.source)
        if arrival.fault:
            self._count_fault(arrival.fault)
        else:
            recognizer.counts["frames"] += 1
        if arrival.sight:
            return recognizer.add(arrival.sight)
        recognizer.skip()
        return None

    def restart(self) -> None:
        """Every source's next frame starts a session."""
        self._streams.clear()

    def _count_fault(self, error: FrameError) -> None:
        counts = self._recognizer.counts
        counts["undecodable"] += 1
        if counts["undecodable"] <= NAMED_FAULTS or counts["undecodable"] % 1000 == 0:
            log.warning("skipping frame %d (%d so far): %s", self._recognizer.next_id, counts["undecodable"], error)
