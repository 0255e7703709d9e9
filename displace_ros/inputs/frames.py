"""Pictures on their way in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from displace_ros.errors import FrameError
from displace_ros.inputs.pictures import read_picture
from displace_ros.keyframe import Keyframe
from displace_ros.trajectory import Trajectory


@dataclass(frozen=True)
class Frame:
    """A picture that is not decoded until it is wanted."""

    stamp_ns: int
    load: Callable[[], Keyframe]
    """Raises FrameError. It may be called later, and on another thread."""
    chosen: bool = True
    """False for a stream's picture, from which keyframes are still to be picked."""
    epoch: int | None = 0
    """Changes when a new session must begin, as after an odometry reset. None says nothing."""
    source: str = ""


def picture_frame(stamp_ns: int, path: Path, complete: Callable[[Keyframe], Keyframe] | None = None) -> Frame:
    def load() -> Keyframe:
        keyframe = Keyframe(read_picture(path), stamp_ns)
        return complete(keyframe) if complete else keyframe

    return Frame(stamp_ns, load)


def lost_frame(why: str, source: str = "") -> Frame:
    """A picture that cannot be read still takes its number."""

    def load() -> Keyframe:
        raise FrameError(why)

    return Frame(0, load, epoch=None, source=source)


class Recording(Protocol):
    name: str

    def __len__(self) -> int:
        """The number of frames, lost ones included."""

    def __iter__(self) -> Iterator[Frame | Trajectory]:
        """Yield the pictures, and any optimised trajectory of the camera that the host sent between them."""
