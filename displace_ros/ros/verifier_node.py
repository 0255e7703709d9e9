"""The geometric_verifier node."""

import logging
import time
from collections import Counter
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.exceptions import InvalidTopicNameException
from sensor_msgs.msg import Image

from displace_ros import msg
from displace_ros.errors import InputError
from displace_ros.evaluation.drawing import draw_pair
from displace_ros.params import VerifierParams
from displace_ros.results import Candidates, Judgement, Purpose, Reason, Verdict
from displace_ros.ros import convert
from displace_ros.ros.base import run
from displace_ros.ros.chores import OnDemand
from displace_ros.ros.diagnostics import Latency, Status, Tally
from displace_ros.ros.stage import StageNode
from displace_ros.verifier import GeometricVerifier
from displace_ros.verify.pairs import Pairs

log = logging.getLogger("displace_ros")


class VerifierNode(StageNode[VerifierParams]):
    def __init__(self) -> None:
        super().__init__("geometric_verifier", VerifierParams)
        self._pairs = Pairs()
        self._verifier = GeometricVerifier(self.params, pairs=self._pairs)
        self._tally, self._latency = Tally(), Latency()
        self._refusals: Counter[Reason] = Counter()
        self._last_match: tuple[Candidates, Judgement] | None = None
        self._verdicts = self.create_publisher(msg.Verdict, "verdicts", 100)
        self._loops = self.create_publisher(msg.LoopClosure, "loop_closures", 100)
        self._poses: dict[str, Any] = {}
        self._pose_publisher("")
        self._picture = OnDemand(self, "last_match", Image, self._draw_last_match)
        self._input = self.create_subscription(msg.LoopCandidates, "loop_candidates", self._queue, 100).topic_name
        log.info("ready")

    def tick(self) -> None:
        self._picture.tick()

    def statuses(self) -> list[Status]:
        rates, total = self._tally.rates_hz(), self._tally.total
        events = "keyframes", "accepted", "dropped", "malformed"
        values = {f"{event} (Hz)": rates.get(event, 0.0) for event in events[:3]} | self._latency.values()
        values |= {event: total[event] for event in events}
        values |= {f"refused: {reason.value}": count for reason, count in self._refusals.copy().items()}
        problems = ["candidates arrive faster than they are verified; some are dropped"] if rates.get("dropped") else []
        if self.settled and not self.count_publishers(self._input):
            problems.append(f"{self._input} is silent: it is not published; is place_recognizer running?")
        return [Status("running", values, problems)]

    def _queue(self, message: msg.LoopCandidates) -> None:
        job = partial(self._verify, message, time.monotonic())
        self._tally.total["dropped"] += self.worker.offer(job, message.query.keyframe.source)

    def _verify(self, message: msg.LoopCandidates, queued_s: float) -> None:
        self._verifier.params = self.params
        try:
            found = convert.candidates_from(message)
            verdict = self._verifier.verify(found)
        except InputError as error:
            self._tally.total["malformed"] += 1
            log.warning("skipping keyframe %d: %s", message.query.keyframe.number, error)
            return
        self._publish(found, convert.verdict_message(verdict, found, self.params.map_frame))
        self._latency.since(queued_s)
        self._note(found, verdict)

    def _publish(self, found: Candidates, verdict: msg.Verdict) -> None:
        if found.purpose is Purpose.MAPPING and verdict.loop:
            self._loops.publish(verdict.loop[0])
        elif found.purpose is Purpose.LOCALIZING and (poses := self._pose_publisher(found.query.source)):
            if verdict.map_t_base:
                poses.publish(verdict.map_t_base[0])
            elif verdict.map_t_camera:
                self.get_logger().warning(
                    "localized, but the base's pose needs the camera's mounting: set base_T_camera", once=True
                )
        self._verdicts.publish(verdict)

    def _pose_publisher(self, source: str) -> Any:
        """A pose does not say whose it is, so each source has a topic of its own."""
        if source not in self._poses:
            topic = f"{source}/relocalized_pose".lstrip("/")
            try:
                self._poses[source] = self.create_publisher(PoseWithCovarianceStamped, topic, 10)
            except InvalidTopicNameException:
                self._poses[source] = None
                log.warning("%r is no topic name, so that source's poses are only in its verdicts", topic)
        return self._poses[source]

    def _note(self, found: Candidates, verdict: Verdict) -> None:
        if found.purpose is not Purpose.ONE_PICTURE:  # Its caller is told the reason.
            self._tally.total.update(keyframes=1, accepted=int(verdict.loop is not None))
            reasons = [one.reason for one in verdict.judgements] or [verdict.reason]
            self._refusals.update(reason for reason in reasons if reason is not Reason.ACCEPTED)
        if verdict.loop:
            self._last_match, self._picture.outdated = (found, verdict.loop), True

    def _draw_last_match(self) -> Image | None:
        if self._last_match is None:
            return None
        found, loop = self._last_match
        query, match = found.query, next(one for one in found.candidates if one.view.id == loop.match.id)
        caption = f"keyframes {loop.match.id} and {query.id}: {loop.inliers} inliers, score {loop.score:.4f}"
        picture = draw_pair(self._pairs.matches(query, match.view, match.warp), caption)
        return convert.image_message(picture, convert.header(query.stamp_ns, query.frame_id))


def main() -> None:
    run(VerifierNode)
