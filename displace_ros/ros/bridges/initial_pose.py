"""The initial_pose_bridge node: tells a lidar localizer, such as AMCL or slam_toolbox, where the robot is.

They take `initialpose` as a reset, not as a measurement, so it is sent only until TF shows that it was taken.
"""

import logging
import math
import time
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_srvs.srv import Trigger

from displace_ros import msg
from displace_ros.geometry import inverse
from displace_ros.graph.noise import spread
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.inputs.transforms import Transforms
from displace_ros.param_files import ALL_FIELDS
from displace_ros.results import Pose, Purpose
from displace_ros.ros import convert
from displace_ros.ros.base import BaseNode, run, wall_clock
from displace_ros.ros.bridges.shared import subscribe_to_tf, warn_once
from displace_ros.stack_params import InitialPoseParams
from displace_ros.verify.uncertainty import between

log = logging.getLogger("displace_ros")
MAX_AGE_NS = 5_000_000_000
"""Odometry brings a pose up to date over at most this long."""
SURVEY_SIGMA_M, SURVEY_SIGMA_DEG = 0.1, 3.0
"""Our map is no better than the lidar's localization was during the survey, and particles need room."""
TAKEN_M, TAKEN_DEG = 0.5, 15.0


class InitialPoseBridge(BaseNode[InitialPoseParams]):
    def __init__(self) -> None:
        super().__init__("initial_pose_bridge", InitialPoseParams, ALL_FIELDS)
        self._tf, self._wanted, self._attempts, self._retry_s = Transforms(), self.params.at_startup, 0, 0.0
        self._localized: msg.Verdict | None = None
        self._sent: tuple[str, np.ndarray] | None = None
        """The map's frame, and the map_T_odom that the last pose stood for."""
        subscribe_to_tf(self, self._tf.add)
        self._publisher = self.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)
        self.create_subscription(msg.Verdict, "verdicts", self._on_verdict, 100)
        self.create_service(Trigger, "relocalize", self._on_request)
        self.create_timer(0.1, self._tick, clock=wall_clock())
        log.info("ready")

    def _on_request(self, _: Any, response: Any) -> Any:
        self._wanted, self._attempts, self._retry_s = True, 0, 0.0
        self._localized = self._sent = None  # The robot may have been carried since.
        response.success, response.message = True, "the next pose that is found will be sent; the log says how it went"
        return response

    def _on_verdict(self, verdict: msg.Verdict) -> None:
        if verdict.purpose != Purpose.LOCALIZING.value or not verdict.map_t_camera:
            return
        if not verdict.anchor:
            warn_once("sending no initialpose: the map was made without survey_frame, so its frame is not the lidar's")
        elif not verdict.map_t_base:
            warn_once("sending no initialpose: the camera's mounting is unknown; set base_T_camera")
        else:
            self._localized = verdict

    def _tick(self) -> None:
        if not self._wanted:
            return
        if self._is_taken():
            log.info("the localizer has taken the pose")
            self._wanted = False
        elif time.monotonic() < self._retry_s:
            pass
        elif self._attempts == self.params.attempts:
            log.warning("the localizer has taken none of %d poses; call `relocalize` to try again", self._attempts)
            self._wanted = False
        elif self._localized and not self._publisher.get_subscription_count():
            warn_once(f"localized; waiting for a subscriber on {self._publisher.topic_name}")
        elif self._localized:
            self._send(self._localized)

    def _send(self, verdict: msg.Verdict) -> None:
        """The pose is brought up to date, and stamped so: slam_toolbox ignores the stamp, and AMCL adds the rest."""
        found, frames = verdict.map_t_base[0], (self.params.odom_frame, self.params.base_frame)
        if not self._tf.joins(*frames):
            warn_once("localized; waiting for TF from {} to {}".format(*frames))
        then_ns, now_ns, map_T_then = stamp_ns(found), self._newest_ns(*frames), decode_pose(found.pose.pose)
        then, now = self._tf.known(*frames, then_ns), self._tf.known(*frames, now_ns)
        if map_T_then is None or not (then and now) or then.resets != now.resets or now_ns - then_ns > MAX_AGE_NS:
            return
        measured = Pose(map_T_then, np.reshape(found.pose.covariance, (6, 6)))
        map_T_base = between(np.eye(4), measured, inverse(then.pose) @ now.pose)
        message = PoseWithCovarianceStamped(header=convert.header(now_ns, verdict.anchor))
        message.pose.pose = convert.pose_message(map_T_base.matrix)
        message.pose.covariance = (map_T_base.covariance + spread(SURVEY_SIGMA_M, SURVEY_SIGMA_DEG)).ravel()
        self._publisher.publish(message)
        self._sent = verdict.anchor, map_T_then @ inverse(then.pose)
        self._attempts, self._retry_s = self._attempts + 1, time.monotonic() + self.params.retry_period_s
        log.info("sent initialpose at x %.2f, y %.2f", *map_T_base.matrix[:2, 3])

    def _is_taken(self) -> bool:
        """In the plane, which is all that these localizers know."""
        if self._sent is None:
            return False
        map_frame, ours = self._sent
        links = (map_frame, self.params.odom_frame), (self.params.odom_frame, self.params.base_frame)
        theirs, odom_T_base = (self._tf.lookup(*link, self._newest_ns(*link)) for link in links)
        if theirs is None or odom_T_base is None:
            return False
        error = inverse(theirs @ odom_T_base) @ ours @ odom_T_base
        yaw_deg = math.degrees(math.atan2(error[1, 0], error[0, 0]))
        return math.hypot(*error[:2, 3]) < TAKEN_M and abs(yaw_deg) < TAKEN_DEG

    def _newest_ns(self, a: str, b: str) -> int:
        return min(self._tf.newest_ns(a, b), default=0)


def main() -> None:
    run(InitialPoseBridge)
