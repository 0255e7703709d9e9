"""The rtabmap_bridge node: our loops become links between RTAB-Map's nodes.

Its nodes are poses of the base, at other moments than our keyframes. Odometry carries each end of a loop to the
nearest of them.
"""

import logging
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from displace_ros import msg
from displace_ros.geometry import inverse
from displace_ros.graph.noise import as_constraint, drift, is_usable, local_covariance
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.inputs.transforms import Transforms
from displace_ros.param_files import ALL_FIELDS
from displace_ros.results import Loop, Pose, PoseKind, Purpose
from displace_ros.ros import convert
from displace_ros.ros.base import BaseNode, run
from displace_ros.ros.bridges.shared import require, subscribe_to_tf, transform_message, warn_once
from displace_ros.stack_params import RtabmapParams
from displace_ros.verify.uncertainty import between

log = logging.getLogger("displace_ros")
USER_CLOSURE = 4


class _Node(NamedTuple):
    stamp_ns: int
    odom_T_base: np.ndarray


class _Keyframe(NamedTuple):
    stamp_ns: int
    session: int
    odom_T_camera: np.ndarray
    base_T_camera: np.ndarray


class RtabmapBridge(BaseNode[RtabmapParams]):
    def __init__(self) -> None:
        super().__init__("rtabmap_bridge", RtabmapParams, ALL_FIELDS)
        self._messages, self._service = require("rtabmap_msgs.msg"), require("rtabmap_msgs.srv").AddLink
        self._tf = Transforms()
        self._forget()
        subscribe_to_tf(self, self._tf.add)
        namespace, separator, _ = self.params.rtabmap_node.rpartition("/")
        self.create_subscription(self._messages.Info, f"{namespace}{separator}info", self._on_info, 10)
        self.create_subscription(msg.Verdict, "verdicts", self._on_verdict, 100)
        self._client = self.create_client(self._service, f"{self.params.rtabmap_node}/add_link")
        log.info("ready; loops go to %s", self._client.srv_name)

    def _forget(self) -> None:
        self._keyframes: dict[int, _Keyframe] = {}
        self._spans_ns: dict[int, tuple[int, int]] = {}
        self._nodes: dict[int, _Node] = {}
        self._latest: deque[tuple[int, int]] = deque(maxlen=20)
        """The ids and stamps of RTAB-Map's latest nodes."""
        self._in_memory: set[int] = set()
        self._linked: set[int] = set()

    def _on_info(self, info: Any) -> None:
        if self._latest and (info.ref_id < self._latest[-1][0] or stamp_ns(info) < self._latest[-1][1]):
            self._forget()  # After a reset, or in a looping bag, ids or stamps mean other things.
        self._latest.append((info.ref_id, stamp_ns(info)))
        self._in_memory = set(info.wm_state)
        self._place_nodes()

    def _place_nodes(self) -> None:
        for id_, then_ns in self._latest:  # TF may come later than a node.
            if id_ not in self._nodes:
                odom_T_base = self._tf.lookup(self.params.odom_frame, self.params.base_frame, then_ns)
                self._nodes |= {} if odom_T_base is None else {id_: _Node(then_ns, odom_T_base)}

    def _on_verdict(self, verdict: msg.Verdict) -> None:
        if verdict.purpose != Purpose.MAPPING.value:
            return
        odom_T_camera = next(map(decode_pose, verdict.odom_t_camera), None)
        if odom_T_camera is None or verdict.odom_frame != self.params.odom_frame:
            warn_once(f"leaving out keyframes that have no pose in odom_frame, which is {self.params.odom_frame!r}")
            return
        query, now_ns = verdict.query, stamp_ns(verdict.query)
        if query.number <= next(reversed(self._keyframes), -1):  # The recognizer has begun another map.
            self._keyframes, self._spans_ns = {}, {}
        mounting = next(map(decode_pose, verdict.base_t_camera), None)
        self._keyframes[query.number] = _Keyframe(
            now_ns, query.session, odom_T_camera, np.eye(4) if mounting is None else mounting
        )
        self._spans_ns[query.session] = self._spans_ns.get(query.session, (now_ns,))[0], now_ns
        self._place_nodes()
        if verdict.loop:
            self._on_loop(convert.loop_from(verdict.loop[0]))

    def _on_loop(self, loop: Loop) -> None:
        pose, older, newer = loop.match_T_query, self._node_near(loop.match), self._node_near(loop.query)
        if pose is None or pose.kind is not PoseKind.METRIC or not is_usable(pose):
            warn_once("only a loop with a metric pose and a valid covariance becomes a link")
        elif not self._client.service_is_ready():
            warn_once(f"there is no service {self._client.srv_name}; check rtabmap_node")
        elif older is None or newer is None:
            frames = f"{self.params.odom_frame} -> {self.params.base_frame}"
            warn_once(f"dropping loops with no node in RTAB-Map's working memory nearby, or with no TF {frames}")
        elif older != newer and newer not in self._linked:  # Each link costs RTAB-Map an optimization.
            self._link(older, newer, loop, pose)

    def _link(self, older: int, newer: int, loop: Loop, match_T_query: Pose) -> None:
        self._linked.add(newer)
        (older_T_match, there), (newer_T_query, here) = self._carry(older, loop.match), self._carry(newer, loop.query)
        older_T_newer = between(older_T_match, as_constraint(match_T_query), inverse(newer_T_query))
        information = np.linalg.inv(local_covariance(older_T_newer) + there + here).ravel()
        link = self._messages.Link(from_id=older, to_id=newer, type=USER_CLOSURE, information=information)
        link.transform = transform_message(older_T_newer.matrix)
        self._client.call_async(self._service.Request(link=link))
        log.info("offered RTAB-Map a link from its node %d to %d", older, newer)

    def _carry(self, node: int, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a keyframe's camera in a node's base, and the covariance of the odometry between them."""
        keyframe = self._keyframes[number]
        node_T_camera = inverse(self._nodes[node].odom_T_base) @ keyframe.odom_T_camera
        return node_T_camera, drift(node_T_camera @ inverse(keyframe.base_T_camera), self.params)

    def _node_near(self, number: int) -> int | None:
        """Only a node among a session's keyframes is sure to share their odometry, which may have been reset."""
        if (keyframe := self._keyframes.get(number)) is None:
            return None
        first_ns, last_ns = self._spans_ns[keyframe.session]
        gaps_ns = (
            (abs(node.stamp_ns - keyframe.stamp_ns), id_)
            for id_, node in self._nodes.items()
            if first_ns <= node.stamp_ns <= last_ns and id_ in self._in_memory
        )
        gap_ns, nearest = min(gaps_ns, default=(0, None))
        return nearest if gap_ns <= 1e9 * self.params.max_node_gap_s else None


def main() -> None:
    run(RtabmapBridge)
