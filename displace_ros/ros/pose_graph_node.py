"""The pose_graph node."""

import logging
import math
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path as PathMessage

from displace_ros import msg
from displace_ros.geometry import inverse
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.maps.map_file import MapFile
from displace_ros.param_files import ALL_FIELDS
from displace_ros.results import Purpose
from displace_ros.ros import convert
from displace_ros.ros.base import BaseNode, run, wall_clock
from displace_ros.ros.bridges.shared import warn_once
from displace_ros.ros.chores import Chore, OnDemand
from displace_ros.ros.worker import Worker
from displace_ros.stack_params import PoseGraphParams
from displace_ros.view import View

log = logging.getLogger("displace_ros")


class PoseGraphNode(BaseNode[PoseGraphParams]):
    """Only the worker touches the graph, so that map -> odom goes on during a solve."""

    def __init__(self) -> None:
        from displace_ros.graph.pose_graph import PoseGraph  # Here, a missing GTSAM is one message.

        super().__init__("pose_graph", PoseGraphParams, ALL_FIELDS)
        self._new_graph = partial(PoseGraph, self.params)
        self._graph, self._last_number, self._knows_map = self._new_graph(), math.inf, False
        self._sessions: dict[str, tuple[int, str]] = {}
        """For each source, its present session and odometry frame."""
        self._map_T_odoms: dict[str, np.ndarray] = {}
        self.worker = Worker(1, on_failure=lambda: None)
        self._solving, self._unsaved = Chore(self.worker), False
        self._path = OnDemand(self, "corrected_path", PathMessage, self._path_message)
        self._corrections = OnDemand(self, "corrections", msg.Corrections, self._corrections_message)
        if self.params.publish_tf:
            self._publish_tf()
        self.create_subscription(
            msg.Verdict, "verdicts", lambda one: self.worker.insist(partial(self._take, one)), 1000
        )
        self.create_timer(0.1, self._tick, clock=wall_clock())
        log.info("ready")

    def _publish_tf(self) -> None:
        if find_spec("tf2_msgs"):
            from displace_ros.ros.map_to_odom import MapToOdom

            MapToOdom(self, self.params.map_frame, lambda: self._map_T_odoms)
        else:
            log.warning("there is no tf2_msgs, so the path is published, but not map -> odom")

    def _tick(self) -> None:
        if self.worker.failure:
            raise self.worker.failure
        if self._knows_map:
            if self._graph.stale and self._solving.due:
                self._solving.start(self._solve)
            self._corrections.tick()
            self._path.tick()

    def _take(self, verdict: msg.Verdict) -> None:
        odom_T_camera = next(map(decode_pose, verdict.odom_t_camera), None)
        if verdict.purpose == Purpose.MAPPING.value:
            self._add(verdict, odom_T_camera)
        elif verdict.purpose == Purpose.LOCALIZING.value and odom_T_camera is not None:
            self._follow(verdict, odom_T_camera)

    def _follow(self, verdict: msg.Verdict, odom_T_camera: np.ndarray) -> None:
        placed, source = dict(self._map_T_odoms), verdict.query.source
        session = verdict.query.session, verdict.odom_frame
        if self._sessions.get(source) != session:  # The odometry may have been reset.
            self._sessions[source] = session
            placed.pop(verdict.odom_frame, None)
        if verdict.map_t_camera and (map_T_camera := decode_pose(verdict.map_t_camera[0].pose.pose)) is not None:
            placed[verdict.odom_frame] = map_T_camera @ inverse(odom_T_camera)
        self._map_T_odoms = placed

    def _add(self, verdict: msg.Verdict, odom_T_camera: np.ndarray | None) -> None:
        query = verdict.query
        if query.number <= self._last_number:  # The first keyframe, or the recognizer has begun another map.
            self._start(query)
        self._last_number = query.number
        self._knows_map |= query.session == 1
        if odom_T_camera is None:
            warn_once("leaving out keyframes without odometry, or without the mounting")
            return
        view = View(query.number, query.session, step=0, place=0, stamp_ns=stamp_ns(query))
        view = replace(view, odom_T_camera=odom_T_camera, map_T_camera=odom_T_camera, map_frame=query.session)
        self._graph.add(view, convert.loop_from(verdict.loop[0]) if verdict.loop else None)
        is_new = self._sessions.get(query.source) != (query.session, verdict.odom_frame)
        if is_new and not self._graph.is_joined(query.session):
            log.info("session %d has no place in the map until a metric loop joins it", query.session)
        self._sessions[query.source] = query.session, verdict.odom_frame
        self._path.outdated = True
        self._place_odometry()

    def _start(self, first: msg.KeyframeId) -> None:
        self._graph, self._sessions, self._knows_map = self._new_graph(), {}, bool(self.params.map_file)
        if self.params.map_file:  # Not sooner: the recognizer may only just have created it.
            with closing(MapFile(Path(self.params.map_file))) as file:
                self._graph.load(file, first.number)
            log.info("took in %d keyframes of %s", len(self._graph.vertices), self.params.map_file)
        elif first.session > 1:
            log.warning("publishing nothing without the map's first session; set map_file to the recognizer's")

    def _place_odometry(self) -> None:
        """Where several cameras share one odometry, the oldest session places it."""
        self._map_T_odoms = {
            frame: self._graph.map_T_odom(session)
            for session, frame in sorted(self._sessions.values(), reverse=True)
            if self._knows_map and self._graph.is_joined(session)
        }

    def _solve(self) -> None:
        self._graph.optimize()
        self._place_odometry()
        self._path.outdated = self._corrections.outdated = self._unsaved = True

    def _corrections_message(self) -> msg.Corrections | None:
        """Not of a session that is not joined: the map may have joined it by the time that they arrive."""
        if not self._unsaved:  # A new subscriber may have another map.
            return None
        self._unsaved, poses = False, self._graph.corrections()
        numbers = [vertex.id for vertex in self._graph.trajectory() if vertex.id in poses]
        return msg.Corrections(numbers=numbers, map_t_cameras=[convert.pose_message(poses[one]) for one in numbers])

    def _path_message(self) -> PathMessage:
        frame = self.params.map_frame
        poses = [
            PoseStamped(header=convert.header(vertex.stamp_ns, frame), pose=convert.pose_message(vertex.map_T_camera))
            for vertex in self._graph.trajectory()
        ]
        return PathMessage(header=convert.header(self.get_clock().now().nanoseconds, frame), poses=poses)

    def finish(self) -> None:
        self.worker.stop()


def main() -> None:
    run(PoseGraphNode)
