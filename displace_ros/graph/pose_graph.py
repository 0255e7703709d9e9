"""Keyframes tied by odometry and loops, over any number of sessions."""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from displace_ros.geometry import angle_deg, distance_m, inverse
from displace_ros.graph import solver
from displace_ros.graph.elements import Edge, Vertex
from displace_ros.graph.noise import as_constraint, drift, is_usable
from displace_ros.graph.runs import Runs
from displace_ros.maps.map_file import MapFile
from displace_ros.results import Loop, Pose, PoseKind
from displace_ros.stack_params import OdometryNoise
from displace_ros.view import View

MISPLACED_M, MISPLACED_DEG = 1.0, 10.0
"""A session that is this far from where its best loops put it is moved as a whole, before it is bent."""


class PoseGraph:
    """`add` takes constant time, and `optimize` is needed only while `stale`. Not thread-safe."""

    def __init__(self, noise: OdometryNoise | None = None) -> None:
        self.stale = False
        """Whether loops have come that the poses do not reflect yet."""
        self.vertices: dict[int, Vertex] = {}
        self._noise = noise or OdometryNoise()
        self._sessions: dict[int, list[Vertex]] = {}
        self._frames: dict[int, int] = {}
        """For each session, the one whose origin its poses have."""
        self._surveyed: set[int] = set()
        self._held_session: int | None = None
        self._latest: dict[int, Vertex] = {}
        """Each session's latest keyframe that has odometry."""
        self._steps: list[Edge] = []
        self._runs = Runs(self._noise)

    def load(self, file: MapFile, before: int) -> None:
        """Take in a map's keyframes below this number. Its first session is held, unless it gets more."""
        sessions, loops = file.sessions(), {loop.query: loop for loop in file.loops()}
        for view, _ in file.keyframes():
            if view.id < before and view.session in sessions and view.map_T_camera is not None:
                self._add(view, view.map_T_camera, bool(sessions[view.session].anchor), loops.get(view.id))
        self._held_session = min(self._sessions, default=None)

    def add(self, view: View, loop: Loop | None = None, surveyed: bool = False) -> None:
        """Take the next keyframe, and its loop. One without a pose is left out."""
        if view.map_T_camera is None or (view.odom_T_camera is None and not surveyed):
            return
        if view.session == self._held_session:
            self._held_session = None
        follows = view.session in self._latest and not surveyed
        map_T_camera = self.map_T_odom(view.session) @ view.odom_T_camera if follows else view.map_T_camera
        self._add(view, map_T_camera, surveyed, loop)

    def optimize(self) -> None:
        loops, roots = self._tie_sessions()
        held = {vertex for vertex in self.vertices.values() if self._is_held(vertex)} | roots
        steps = [step for step in self._steps if not {step.older, step.newer} <= held]
        loops = [loop for loop in loops if not {loop.older, loop.newer} <= held]
        if steps or loops:
            solver.solve(steps, loops, held)
        self.stale = False

    def map_T_odom(self, session: int) -> np.ndarray:
        latest = self._latest[session]
        return np.asarray(latest.map_T_camera @ inverse(latest.odom_T_camera))

    def is_joined(self, session: int) -> bool:
        """Whether the session's poses are in the map's frame, and not in an origin of their own."""
        return session in self._frames and self._frames[session] == min(self._frames.values(), key=self._rank)

    def trajectory(self) -> Iterator[Vertex]:
        """The keyframes that are in the map's frame, session after session."""
        for session in filter(self.is_joined, self._sessions):
            yield from self._sessions[session]

    def corrections(self) -> dict[int, np.ndarray]:
        """Return map_T_camera of every keyframe that the graph may have moved, for `PlaceRecognizer.correct`."""
        return {id_: vertex.map_T_camera for id_, vertex in self.vertices.items() if not self._is_held(vertex)}

    def _add(self, view: View, map_T_camera: np.ndarray, surveyed: bool, loop: Loop | None) -> None:
        odom_T_camera = map_T_camera if view.odom_T_camera is None else view.odom_T_camera
        pinned = surveyed or view.odom_T_camera is None
        vertex = Vertex(view.id, view.session, view.stamp_ns, map_T_camera, odom_T_camera, pinned)
        self.vertices[view.id] = vertex
        self._sessions.setdefault(view.session, []).append(vertex)
        self._frames.setdefault(view.session, view.map_frame)
        if surveyed:
            self._surveyed.add(self._frames[view.session])
        step = np.eye(4)
        if view.odom_T_camera is not None:
            if previous := self._latest.get(view.session):
                step = inverse(previous.odom_T_camera) @ odom_T_camera
                self._steps.append(Edge(previous, vertex, Pose(step, drift(step, self._noise))))
            self._latest[view.session] = vertex
        if loop and loop.match in self.vertices and loop.match_T_query and is_usable(loop.match_T_query):
            baseline_m = max(2 * distance_m(step), 1.0)
            self._close(Edge(self.vertices[loop.match], vertex, as_constraint(loop.match_T_query, baseline_m)))

    def _close(self, loop: Edge) -> None:
        """As in the map, the first metric loop between two origins makes them one."""
        self.stale |= self._runs.add(loop)
        theirs, ours = self._frames[loop.older.session], self._frames[loop.newer.session]
        if theirs != ours and loop.older_T_newer.kind is PoseKind.METRIC and not {theirs, ours} <= self._surveyed:
            kept, given_up = sorted((theirs, ours), key=self._rank)
            sessions = [session for session, frame in self._frames.items() if frame == given_up]
            self._fit(sessions, loop)
            self._frames |= dict.fromkeys(sessions, kept)
            self.stale = True

    def _tie_sessions(self) -> tuple[list[Edge], set[Vertex]]:
        """Return the loops to use, and a keyframe to hold in each group of sessions that nothing else holds.

        A lone loop is used only where nothing better ties two sessions: there it places one, and bends nothing.
        """
        groups, used = DisjointSet(self._sessions), []
        held = {session for session, vertices in self._sessions.items() if any(map(self._is_held, vertices))}
        for session in held:
            groups.merge(session, min(held))
        loops = [(loop, len(run) > 1) for run in self._runs.longest_first() for loop in run]
        for loop, confirmed in sorted(loops, key=lambda pair: pair[0].older_T_newer.kind is not PoseKind.METRIC):
            ends = loop.older.session, loop.newer.session
            if self._frames[ends[0]] != self._frames[ends[1]]:
                continue
            if groups.connected(*ends):
                used += [loop] if confirmed else []
            elif loop.older_T_newer.kind is PoseKind.METRIC:
                if _is_far_off(loop):
                    self._fit(
                        max(map(groups.subset, ends), key=lambda group: (held.isdisjoint(group), min(group))), loop
                    )
                groups.merge(*ends)
                used.append(loop)
        return used, {self._sessions[min(group)][0] for group in groups.subsets() if held.isdisjoint(group)}

    def _fit(self, sessions: Collection[int], loop: Edge) -> None:
        """Move sessions as a whole, so that a loop with one end in them fits exactly."""
        shift = loop.misfit if loop.newer.session in sessions else inverse(loop.misfit)
        for session in sessions:
            for vertex in self._sessions[session]:
                vertex.map_T_camera = shift @ vertex.map_T_camera

    def _is_held(self, vertex: Vertex) -> bool:
        return vertex.pinned or vertex.session == self._held_session

    def _rank(self, frame: int) -> tuple[bool, int]:
        """A surveyed origin comes first, and then the oldest."""
        return frame not in self._surveyed, frame


def _is_far_off(loop: Edge) -> bool:
    at = loop.newer.map_T_camera
    error = inverse(at) @ loop.misfit @ at
    return distance_m(error) > MISPLACED_M or angle_deg(error) > MISPLACED_DEG
