"""Between the frames that arrive and the recognizer. The node and replay share it."""

import logging
from dataclasses import dataclass, field

from displace_ros.errors import FrameError
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.picker import Picker
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Candidates

log = logging.getLogger(__name__)
NAMED_FAULTS = 5


@dataclass
class _Stream:
    epoch: int
    picker: Picker = field(default_factory=Picker)


class Intake:
    """Starts sessions, picks keyframes, and skips what cannot be decoded. Every frame gets a number."""

    def __init__(self, recognizer: PlaceRecognizer, name: str) -> None:
        self._recognizer, self._name = recognizer, name
        self._streams: dict[str, _Stream] = {}

    def offer(self, frame: Frame) -> Candidates | None:
        """Return the frame's candidates, or None if it is no keyframe."""
        recognizer, picker = self._recognizer, self._stream(frame).picker
        found = None
        try:
            if frame.chosen:
                found = recognizer.add(frame.load())
            elif not picker.too_soon(frame.stamp_ns, recognizer.params) and picker.picks(
                keyframe := frame.load(), recognizer.params
            ):
                found = recognizer.add(keyframe)
            recognizer.counts["frames"] += 1
        except FrameError as error:
            self._count_fault(error)
        if found is None:
            recognizer.skip()
        return found

    def restart(self) -> None:
        """Every source's next frame starts a session."""
        self._streams.clear()

    def _stream(self, frame: Frame) -> _Stream:
        stream = self._streams.get(frame.source)
        if stream is None or frame.epoch not in (None, stream.epoch):
            if stream:
                log.info("a new session starts at frame %d", self._recognizer.next_id)
            self._recognizer.new_session(self._name, frame.source)
            stream = self._streams[frame.source] = _Stream(frame.epoch or 0)
        return stream

    def _count_fault(self, error: FrameError) -> None:
        counts = self._recognizer.counts
        counts["undecodable"] += 1
        if counts["undecodable"] <= NAMED_FAULTS or counts["undecodable"] % 1000 == 0:
            log.warning("skipping frame %d (%d so far): %s", self._recognizer.next_id, counts["undecodable"], error)
