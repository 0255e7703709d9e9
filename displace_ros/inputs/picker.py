"""Pick keyframes from a stream: when the camera has moved, by odometry or else by the picture."""

import numpy as np

from displace_ros.geometry import angle_deg, distance_m, inverse
from displace_ros.inputs.thumbnail import STILL_SHIFT, RecentScenes, Thumbnail
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams

PARKED_NS = 2_000_000_000
"""A camera that has kept one scene this long is parked, and waits half as long again for it to return."""
RETRY_NS = 1_000_000_000


class Picker:
    def __init__(self) -> None:
        self._picked_ns: int | None = None
        self._odom_T_picked: np.ndarray | None = None
        self._scenes: RecentScenes[int] = RecentScenes()
        self._parked_ns: int | None = None
        self._last: Thumbnail | None = None

    def too_soon(self, stamp_ns: int, params: RecognizerParams) -> bool:
        """Answered before a picture is decoded. Stamps that do not advance hold nothing back."""
        # A twentieth of slack, or jitter would halve the rate of a camera that runs at just this period.
        return self._picked_ns is not None and 0 < abs(stamp_ns - self._picked_ns) < 0.95e9 * params.keyframe_period_s

    def picks(self, keyframe: Keyframe, params: RecognizerParams) -> bool:
        now_ns, thumbnail = keyframe.stamp_ns, Thumbnail(keyframe.image)
        # A robot that is switched on at rest, or carried off, must keep trying to find itself.
        retry = params.mode != "mapping" and not 0 < now_ns - (self._picked_ns or 0) < RETRY_NS
        if not (retry or self._has_moved(keyframe, thumbnail, params)):
            return False
        self._picked_ns, self._parked_ns = now_ns, None
        if thumbnail.shows_something:
            self._odom_T_picked = keyframe.odom_T_camera
            self._scenes.add(thumbnail, now_ns)
        return True

    def _has_moved(self, keyframe: Keyframe, thumbnail: Thumbnail, params: RecognizerParams) -> bool:
        if keyframe.odom_T_camera is not None and self._odom_T_picked is not None:
            motion = inverse(self._odom_T_picked) @ keyframe.odom_T_camera
            return distance_m(motion) >= params.keyframe_distance_m or angle_deg(motion) >= params.keyframe_angle_deg
        if not params.keyframe_shift:
            return True
        if not thumbnail.shows_something:
            return False
        since_ns = self._scenes.find(thumbnail, params.keyframe_shift)
        if since_ns is None:
            return self._parked_ns is None or not 0 < keyframe.stamp_ns - self._parked_ns < 1.5 * PARKED_NS
        if (
            keyframe.stamp_ns - since_ns > PARKED_NS
            and self._last is not None
            and self._last.stays_in(thumbnail, STILL_SHIFT)
        ):
            self._parked_ns = keyframe.stamp_ns
        self._last = thumbnail
        return False
