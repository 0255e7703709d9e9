"""Pictures on their way in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from displace_ros.keyframe import Keyframe
from displace_ros.trajectory import Trajectory


@dataclass(frozen=True)
class Frame:
    """A picture that is not decoded until it is wanted."""

    stamp_ns: int
    load: Callable[[], Keyframe]
    """Raises FrameError."""
    chosen: bool = True
    """False for a stream's picture, from which keyframes are still to be picked."""
    epoch: int | None = 0
    """Changes when a new session must begin, as after an odometry reset. None says nothing."""
    source: str = ""


class Recording(Protocol):
    name: str

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Frame | Trajectory]:
        """Yield the pictures, and any optimised trajectory of the camera that the host sent between them."""
