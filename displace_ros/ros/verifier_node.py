"""The geometric_verifier node."""

import logging
from functools import partial

from geometry_msgs.msg import PoseWithCovarianceStamped

from displace_ros import msg
from displace_ros.errors import InputError
from displace_ros.params import VerifierParams
from displace_ros.results import Purpose
from displace_ros.ros import convert
from displace_ros.ros.base import run
from displace_ros.ros.stage import StageNode
from displace_ros.verifier import GeometricVerifier

log = logging.getLogger("displace_ros")


class VerifierNode(StageNode[VerifierParams]):
    def __init__(self) -> None:
        super().__init__("geometric_verifier", VerifierParams)
        self._verifier = GeometricVerifier(self.params)
        self._verdicts = self.create_publisher(msg.Verdict, "verdicts", 100)
        self._loops = self.create_publisher(msg.LoopClosure, "loop_closures", 100)
        self._poses = self.create_publisher(PoseWithCovarianceStamped, "relocalized_pose", 10)
        self.create_subscription(
            msg.LoopCandidates,
            "loop_candidates",
            lambda message: self.worker.offer(partial(self._verify, message)),
            self.params.queue_size,
        )
        log.info("ready")

    def _verify(self, message: msg.LoopCandidates) -> None:
        self._verifier.params = self.params
        try:
            found = convert.candidates_from(message)
            verdict = convert.verdict_message(self._verifier.verify(found), found, self.params.map_frame)
        except InputError as error:
            log.warning("skipping keyframe %d: %s", message.query.keyframe.number, error)
            return
        if found.purpose is Purpose.MAPPING and verdict.loop:
            self._loops.publish(verdict.loop[0])
        elif found.purpose is Purpose.LOCALIZING and verdict.map_t_base:
            self._poses.publish(verdict.map_t_base[0])
        elif found.purpose is Purpose.LOCALIZING and verdict.map_t_camera:
            self.get_logger().warning(
                "localized, but the base's pose needs the camera's mounting: set base_T_camera", once=True
            )
        self._verdicts.publish(verdict)


def main() -> None:
    run(VerifierNode)


if __name__ == "__main__":
    main()
