"""A stream's odometry: from its topic or, for as long as there is none, from TF."""

from dataclasses import replace

from displace_ros.geometry import is_pose
from displace_ros.inputs.messages import Message, child_frame_of, frame_of, pose_numbers, stamp_ns
from displace_ros.inputs.notices import Notices
from displace_ros.inputs.pairing import SILENT_NS, Bundle
from displace_ros.inputs.pose_history import PoseHistory
from displace_ros.inputs.transforms import Transforms
from displace_ros.params import RecognizerParams


class Odometer:
    def __init__(self, params: RecognizerParams, transforms: Transforms, notices: Notices) -> None:
        self._odom, self._base = params.odom_frame.lstrip("/"), params.base_frame.lstrip("/")
        self._tf, self._notices = transforms, notices
        self._from_tf = not params.odom_topic
        self._topic: PoseHistory | None = None
        self._topic_frames = "", ""
        self._origin: object = None
        self._epoch = self._origin_ns = self._resets = 0

    def add(self, odometry: Message) -> None:
        numbers, frames = pose_numbers(odometry.pose.pose), (frame_of(odometry), child_frame_of(odometry))
        self._from_tf = False
        if not is_pose(numbers):
            self._notices.without("some odometry", "it holds NaN, or no rotation")
        elif self._topic and frames == self._topic_frames:
            self._topic.add(stamp_ns(odometry), numbers)
        else:
            self._topic, self._topic_frames = PoseHistory(stamp_ns(odometry), numbers), frames

    def frames(self, camera: str) -> tuple[str, str]:
        """Return the odometry's frame, and that of the body whose pose it gives; empty if there is no odometry."""
        if not self._from_tf:
            return self._topic_frames
        odom, base = (self._tf.above(camera, name) or name for name in (self._odom, self._base))
        return next(((odom, body) for body in (base, camera) if body != odom and self._tf.joins(odom, body)), ("", ""))

    def newest_ns(self, camera: str) -> list[int]:
        return [self._topic.newest_ns] if self._topic else self._tf.newest_ns(*self.frames(camera))

    def onto(self, bundle: Bundle) -> Bundle:
        """Give the stream's next picture its pose, and a new epoch if that pose has another origin than the last."""
        now_ns, camera = stamp_ns(bundle.picture), frame_of(bundle.picture)
        odom, body = self.frames(camera)
        known = self._topic.at(now_ns) if self._topic else self._tf.known(odom, body, now_ns)
        if bundle.epoch != self._epoch:
            self._epoch, self._origin, self._origin_ns = bundle.epoch, None, 0
        if known:
            # The topic and TF may be two estimates, even under one frame name.
            origin = self._from_tf, odom, body, known.resets
            if now_ns >= self._origin_ns:
                self._resets += self._origin not in (None, origin)
                self._origin, self._origin_ns = origin, now_ns
            elif origin != self._origin:  # A straggler from before the reset.
                known = None
        elif apart_ns := [then_ns - now_ns for then_ns in self.newest_ns(camera) if abs(then_ns - now_ns) > SILENT_NS]:
            self._notices.without("odometry", f"its latest stamp is {apart_ns[0] / 1e9:+.1f} s from the picture's")
        pose = known.pose if known else None
        return replace(bundle, odom_T_body=pose, odom_frame=odom, body_frame=body, epoch=bundle.epoch + self._resets)
