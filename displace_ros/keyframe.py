"""What goes into the recognizer."""

from dataclasses import dataclass, field

import numpy as np

from displace_ros.camera import Camera


@dataclass(frozen=True)
class Fix:
    """A satellite position."""

    latitude_deg: float
    longitude_deg: float
    sigma_m: float


@dataclass(frozen=True)
class Stereo:
    """The right picture of a rectified pair, of the left one's size and intrinsics."""

    right: np.ndarray
    baseline_m: float


@dataclass(frozen=True)
class Keyframe:
    """A picture, and whatever else is known about it. Camera frames are optical: z ahead, x right, y down."""

    image: np.ndarray
    """uint8, grey (height, width) or BGR (height, width, 3)."""
    stamp_ns: int = 0
    camera: Camera | None = None
    depth_m: np.ndarray | None = None
    """Along the optical axis, over the picture's field of view, at any resolution. 0 or NaN is unknown."""
    stereo: Stereo | None = None
    landmarks: np.ndarray | None = None
    """(n, 3) points that the picture shows, in the camera's frame."""
    odom_T_camera: np.ndarray | None = None
    mounted: bool = True
    """False if `odom_T_camera` is only the pose of the robot that carries the camera."""
    base_T_camera: np.ndarray | None = None
    fix: Fix | None = None
    source: str = ""
    """Names the robot and camera. Each source has its own session and recent past."""
    frame_id: str = ""
    host_id: int | None = None
    """The SLAM stack's own id for this keyframe."""
    odom_frame: str = ""
    anchor: str = ""
    """In a survey, the TF frame of the map in which the robot is localized."""
    anchor_T_camera: np.ndarray | None = field(default=None, repr=False)
    """The camera's pose in it, which becomes the keyframe's map pose."""
