"""Run the two stages over recordings, with no ROS."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from displace_ros.camera import Camera
from displace_ros.errors import FrameError, InputError
from displace_ros.inputs.frames import Frame, Recording
from displace_ros.intake import Intake
from displace_ros.keyframe import Keyframe
from displace_ros.lookahead import described_ahead
from displace_ros.maps.feedback import LAG
from displace_ros.outputs import seconds
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Candidates, Loop, Verdict
from displace_ros.trajectory import Trajectory
from displace_ros.verifier import GeometricVerifier


@dataclass(frozen=True)
class Supplied:
    """What the user gives beside a recording. It overrides the recording's own."""

    camera: Camera | None = None
    poses: Trajectory | None = None

    def check(self, recordings: Sequence[Recording]) -> None:
        """Refuse, before the map is touched, a recording that cannot be decoded or that these do not belong to."""
        starts: set[int] = set()
        for recording in recordings:
            first = _first_keyframe(recording)
            if self.camera:
                self.camera.for_picture(first.image)
            if self.poses:
                stamps = (item.stamp_ns for item in recording if isinstance(item, Frame))
                if not any(self.poses.at(stamp_ns) is not None for stamp_ns in stamps):
                    begin, end, own = map(seconds, (self.poses.stamps_ns[0], self.poses.stamps_ns[-1], first.stamp_ns))
                    raise InputError(
                        f"no pose has the stamp of a picture of {recording.name}: "
                        f"they start at {own} s, and the poses run from {begin} to {end}"
                    )
                if first.stamp_ns in starts:
                    raise InputError(
                        f"{recording.name} repeats another input's stamps, so the poses are ambiguous; "
                        "replay them one by one into one --map"
                    )
                starts.add(first.stamp_ns)

    def onto(self, frame: Frame) -> Frame:
        def load() -> Keyframe:
            keyframe = replace(frame.load(), camera=self.camera) if self.camera else frame.load()
            return (
                replace(keyframe, odom_T_camera=self.poses.at(frame.stamp_ns), mounted=True) if self.poses else keyframe
            )

        return replace(frame, load=load)


def _first_keyframe(recording: Recording) -> Keyframe:
    fault = None
    for item in recording:
        try:
            if isinstance(item, Frame):
                return item.load()
        except FrameError as error:
            fault = fault or error
    raise InputError(f"no picture of {recording.name} can be decoded: {fault}")


def replay(
    recordings: Sequence[Recording],
    recognizer: PlaceRecognizer,
    verifier: GeometricVerifier,
    supplied: Supplied | None = None,
    on_frame: Callable[[], object] = lambda: None,
) -> Iterator[Verdict]:
    """Yield each keyframe's verdict, in order. The verifier works on a second thread, as far behind as LAG allows."""
    pending: deque[Future[Verdict]] = deque()
    recognizer.repeatable = True

    def settle() -> Verdict:
        verdict = pending.popleft().result()
        recognizer.feed_back(verdict.query.id, Loop.of(verdict))
        return verdict

    with ThreadPoolExecutor(1) as pool:
        for recording in recordings:
            for found in _recognize(recording, recognizer, supplied or Supplied(), on_frame):
                pending.append(pool.submit(verifier.verify, found))
                if len(pending) == LAG:
                    yield settle()
        while pending:
            yield settle()


def _recognize(
    recording: Recording, recognizer: PlaceRecognizer, supplied: Supplied, on_frame: Callable[[], object]
) -> Iterator[Candidates]:
    intake = Intake(recognizer, recording.name)
    arrivals = (item if isinstance(item, Trajectory) else intake.admit(supplied.onto(item)) for item in recording)
    for item in described_ahead(arrivals, recognizer):
        if isinstance(item, Trajectory):
            recognizer.follow(item, item.source)
            continue
        if found := intake.take(item):
            yield found
        on_frame()
