"""A keyframe as the map stores it and a candidates message carries it."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from displace_ros.camera import Camera
from displace_ros.errors import FrameError

AREA_STEPS = 10
"""Keyframes this many steps apart may still show the same things."""
SAME_SPOT_M = 1.0
STORED_PIXELS = 400_000
JPEG_QUALITY = 80
"""70 would save 12 kB of a 640x480 picture, and cost three in a hundred localized poses."""
DEPTH_PIXELS = 80_000
NO_TOKENS = np.zeros((0, 0, 0), np.int8)
_NEAREST_DEPTH_M, _DEPTH_STEP = 0.05, 0.002


@dataclass(frozen=True)
class Payload:
    """The large part of a keyframe. It is encoded once, so every stage and every later run sees the same."""

    jpeg: bytes = field(repr=False)
    tokens: np.ndarray = field(repr=False)
    """(rows, columns, width) int8."""
    depth_png: bytes = field(default=b"", repr=False)
    landmarks: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32), repr=False)

    def picture(self, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
        return _decode(self.jpeg, flags)

    def depth_m(self) -> np.ndarray:
        """0 where unknown."""
        codes = _decode(self.depth_png, cv2.IMREAD_UNCHANGED)
        return np.where(codes > 0, _NEAREST_DEPTH_M * np.exp(_DEPTH_STEP * codes.astype(np.float32)), 0)


@dataclass(frozen=True)
class View:
    """One keyframe of the map, or a query."""

    id: int
    """The frame's number in the map."""
    session: int
    step: int
    """How often the scene has changed since the session began: progress, whatever the speed and frame rate."""
    place: int
    """The `spot` at which this keyframe's place was first seen."""
    stamp_ns: int = 0
    source: str = ""
    frame_id: str = ""
    host_id: int | None = None
    camera: Camera | None = None
    """Of the stored picture."""
    odom_T_camera: np.ndarray | None = field(default=None, repr=False)
    travelled_m: float = 0.0
    map_T_camera: np.ndarray | None = field(default=None, repr=False)
    map_frame: int = 0
    """Which origin `map_T_camera` has. Sessions share one once a metric loop has joined them."""
    payload: Payload | None = field(default=None, repr=False)
    """None for a picture that shows nothing."""
    fixed: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), bool), repr=False)
    """A coarse mask over the picture: true for what is fixed to the camera, and says nothing about the place."""

    @property
    def spot(self) -> int:
        return spot(self.session, self.step)

    @property
    def content(self) -> Payload:
        if self.payload is None:
            raise FrameError(f"keyframe {self.id} has no picture")
        return self.payload


def spot(session: int, step: int) -> int:
    """A position along every session laid end to end: near numbers are near places."""
    return (session << 32) + step


def shrink(image: np.ndarray, pixels: int, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    """Scale a picture down to at most this many pixels."""
    height, width = image.shape[:2]
    scale = (pixels / (height * width)) ** 0.5
    if scale >= 1:
        return image
    return cv2.resize(image, (max(round(width * scale), 1), max(round(height * scale), 1)), interpolation=interpolation)


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def encode_picture(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def encode_depth(depth_m: np.ndarray) -> bytes:
    """A 16-bit PNG of the logarithm, in steps of 0.2%: as good at 100 m as at 1 m, and small."""
    small = shrink(np.asarray(depth_m, np.float32), DEPTH_PIXELS, cv2.INTER_NEAREST_EXACT)
    known = np.isfinite(small) & (small > _NEAREST_DEPTH_M)
    codes = np.log(np.where(known, small, _NEAREST_DEPTH_M) / _NEAREST_DEPTH_M) / _DEPTH_STEP
    return cv2.imencode(".png", np.rint(codes).astype(np.uint16))[1].tobytes()


def _decode(data: bytes, flags: int) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise FrameError("a stored picture cannot be decoded")
    return image
