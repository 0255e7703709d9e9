"""The place_recognizer node."""

import logging
import time
from collections import Counter
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import Any

from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from displace_ros import msg
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.pairing import Topic
from displace_ros.intake import Intake
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Purpose
from displace_ros.ros import convert
from displace_ros.ros.base import run
from displace_ros.ros.camera_input import CameraInput
from displace_ros.ros.cameras import Cameras
from displace_ros.ros.chores import Latest, OnDemand
from displace_ros.ros.diagnostics import Status
from displace_ros.ros.localize_service import LocalizeService
from displace_ros.ros.markers import map_markers
from displace_ros.ros.reference_services import ReferenceServices
from displace_ros.ros.stage import StageNode

log = logging.getLogger("displace_ros")
_COUNTS = "spared", "undecodable", "unusable", "late_verdicts"


class RecognizerNode(StageNode[RecognizerParams]):
    """Only the worker touches the recognizer."""

    def __init__(self) -> None:
        super().__init__("place_recognizer", RecognizerParams)
        self._publisher = self.create_publisher(msg.LoopCandidates, "loop_candidates", 100)
        self.create_subscription(msg.Verdict, "verdicts", self._on_verdict, 100)

        self._recognizer = PlaceRecognizer(self.params)
        self._recognizer.describer.warm_up()
        self._intake = Intake(self._recognizer, datetime.now().isoformat(" ", "seconds"))
        self._paused = False
        self._measure_map()

        self._cameras = Cameras(self, self._queue)  # Only now, or pictures would pile up while the model loads.
        self._markers = OnDemand(self, "map_markers", MarkerArray, self._draw_map)
        self._poses = [
            Latest(self, camera.topic_name(Topic.PATH), Topic.PATH.types[0], partial(self._follow, camera))
            for camera in self._cameras
        ]
        self._poses.append(Latest(self, "corrections", "displace_ros/msg/Corrections", self._correct))
        self._localize = LocalizeService(self, self._recognizer, self._cameras, self._publisher)
        ReferenceServices(self, self._recognizer, self._cameras.assembler)
        self.create_service(Trigger, "pause", partial(self._set_paused, True))
        self.create_service(Trigger, "resume", partial(self._set_paused, False))
        self.create_service(Trigger, "new_session", self._new_session)
        topics = ", ".join(camera.image_topic for camera in self._cameras)
        log.info("ready in %s mode, with %d references; listening on %s", self.params.mode, self._references, topics)

    def tick(self) -> None:
        self._cameras.tick()
        self._localize.expire()
        for poses in self._poses:
            poses.tick()
        self._markers.tick()

    def statuses(self) -> list[Status]:
        self.worker.insist(self._measure_map)
        values = {
            "mode": self.params.mode,
            "device": self._recognizer.describer.runtime.name,
            "references": self._references,
            "sessions": self._sessions,
            "map size (MB)": self._map_bytes / 1e6,
            **{name.replace("_", " "): self._recognizer.counts[name] for name in _COUNTS},
        }
        unheard = self.settled and not self._publisher.get_subscription_count()
        problems = [f"nothing reads {self._publisher.topic_name}; is geometric_verifier running?"] if unheard else []
        own = Status("paused" if self._paused else "running", values, problems)
        return [own, *(camera.status() for camera in self._cameras)]

    def finish(self) -> None:
        with closing(self._recognizer):
            for poses in self._poses:
                poses.listener.read()
            super().finish()
        counts, seen = self._recognizer.counts, sum((camera.tally.total for camera in self._cameras), Counter())
        log.info(
            "%d frames, %d keyframes, %d dropped, %d undecodable, %d late verdicts; network runs spared: %d",
            counts["frames"], counts["keyframes"], seen["dropped"], counts["undecodable"], counts["late_verdicts"],
            counts["spared"],
        )  # fmt: skip

    def _queue(self, camera: CameraInput, frame: Frame) -> None:
        if not self._paused:
            job = partial(self._recognize, camera, frame, time.monotonic())
            camera.tally.total["dropped"] += self.worker.offer(job, frame.source)

    def _recognize(self, camera: CameraInput, frame: Frame, queued_s: float) -> None:
        self._recognizer.params = self.params
        if found := self._intake.offer(frame):
            self._publisher.publish(convert.candidates_message(found))
            camera.latency.since(queued_s)
            camera.tally.total["keyframes"] += 1
            self._markers.outdated |= self.params.mode != "localization"

    def _on_verdict(self, verdict: msg.Verdict) -> None:
        if verdict.purpose == Purpose.ONE_PICTURE.value:
            self._localize.answer(verdict)
        else:
            loop = convert.loop_from(verdict.loop[0]) if verdict.loop else None
            self.worker.insist(partial(self._recognizer.feed_back, verdict.query.number, loop))

    def _follow(self, camera: CameraInput, path: Any) -> None:
        self._recognizer.follow(camera.feed.assembler.camera_path(path), camera.source)
        self._markers.outdated = True

    def _correct(self, corrections: msg.Corrections) -> None:
        self._recognizer.correct(convert.corrections_from(corrections))
        self._markers.outdated = True

    def _measure_map(self) -> None:
        places = self._recognizer.map
        self._references, self._sessions = len(places.catalogue.rows), len(places.sessions)
        self._map_bytes = places.file.used_bytes

    def _draw_map(self) -> MarkerArray:
        return map_markers(self._recognizer.map.file, self._recognizer.map.frames.main, self.params.map_frame)

    def _set_paused(self, paused: bool, _: Any, response: Any) -> Any:
        self._flush()
        self._paused = paused
        return _done(response, "paused" if paused else "resumed")

    def _new_session(self, _: Any, response: Any) -> Any:
        self._flush()
        self.worker.after_queued(self._intake.restart)
        return _done(response, "every camera's next picture starts a session")

    def _flush(self) -> None:
        """Pictures that came before a request are not subject to it."""
        for camera in self._cameras:
            camera.flush()


def _done(response: Any, text: str) -> Any:
    log.info("%s", text)
    response.success, response.message = True, text
    return response


def main() -> None:
    run(RecognizerNode)
