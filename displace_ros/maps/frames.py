"""Which origin each session's poses have, and how keyframes move when loops, a host or a pose graph say so."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from displace_ros.geometry import inverse
from displace_ros.maps.map_file import MapFile, Session
from displace_ros.results import Pose, PoseKind
from displace_ros.retrieve.catalogue import Catalogue
from displace_ros.trajectory import Trajectory
from displace_ros.view import View


class Frames:
    """A surveyed session's poses are another map's, so nothing moves them."""

    def __init__(self, file: MapFile, catalogue: Catalogue, sessions: dict[int, Session]) -> None:
        self._file, self._catalogue, self._sessions = file, catalogue, sessions
        self._last_posed = {id_: last for id_ in sessions if (last := file.last_posed(id_)) is not None}
        self._joints: dict[int, int | None] = {}
        """For each session that was joined to an older frame, the keyframe that holds it there."""

    @property
    def main(self) -> int:
        """The origin of the oldest survey, or else of the oldest session that has poses."""
        posed = [self._sessions[id_] for id_ in self._last_posed]
        return min(((not session.anchor, session.map_frame) for session in posed), default=(True, 0))[1]

    def anchor_of(self, frame: int) -> str:
        return next((one.anchor for one in self._sessions.values() if one.map_frame == frame and one.anchor), "")

    def anchored_to(self, anchor: str) -> int | None:
        return next((one.map_frame for one in self._sessions.values() if anchor and one.anchor == anchor), None)

    def map_T_odom(self, session: int) -> np.ndarray | None:
        """The correction that the session's latest posed keyframe has. A survey has none until it is localized."""
        last = self._file.keyframe(self._last_posed[session]) if session in self._last_posed else None
        if last is None or last.map_T_camera is None or last.odom_T_camera is None:
            return None if session in self._sessions and self._sessions[session].anchor else np.eye(4)
        return np.asarray(last.map_T_camera @ inverse(last.odom_T_camera))

    def note(self, view: View) -> None:
        if view.map_T_camera is not None:
            self._last_posed[view.session] = view.id

    def join(self, query: View, match: View, match_T_query: Pose | None) -> None:
        """A metric loop between two origins makes them one: a survey's, or else the older."""
        if match_T_query is None or match_T_query.kind is not PoseKind.METRIC or query.map_frame == match.map_frame:
            return
        if query.map_T_camera is None or match.map_T_camera is None:
            return
        theirs_T_ours = match.map_T_camera @ match_T_query.matrix @ inverse(query.map_T_camera)
        ours, theirs = ((not self.anchor_of(view.map_frame), view.map_frame) for view in (query, match))
        if theirs < ours and ours[0]:
            self._move_frame(query, match.map_frame, theirs_T_ours)
        elif theirs[0]:
            self._move_frame(match, query.map_frame, inverse(theirs_T_ours))

    def _move_frame(self, joint: View, kept: int, kept_T_moved: np.ndarray) -> None:
        sessions = {
            id_: replace(one, map_frame=kept) for id_, one in self._sessions.items() if one.map_frame == joint.map_frame
        }
        views = [
            replace(
                view, map_frame=kept, map_T_camera=None if (pose := view.map_T_camera) is None else kept_T_moved @ pose
            )
            for view in self._file.keyframes_of(sessions)
        ]
        self._store(views, list(sessions.values()))
        self._joints = {id_: self._last_posed.get(id_) for id_ in sessions} | self._joints
        self._joints[joint.session] = joint.id

    def follow(self, session: int, host_T_camera: Trajectory) -> None:
        """Move a session's keyframes onto a trajectory. One that it leaves out moves with the nearest."""
        views = [] if self._sessions[session].anchor else self._file.keyframes_of([session])
        poses = [host_T_camera.at(view.stamp_ns) for view in views]
        host_T_cameras = {index: pose for index, pose in enumerate(poses) if pose is not None}
        if not host_T_cameras:
            return
        covered = np.array(list(host_T_cameras))
        for index, nearest in enumerate(covered[np.searchsorted((covered[1:] + covered[:-1]) / 2, range(len(views)))]):
            old, held = views[index].map_T_camera, views[nearest].map_T_camera
            if nearest != index and old is not None and held is not None:
                host_T_cameras[index] = host_T_cameras[nearest] @ inverse(held) @ old
        # In a session that a loop has joined to an older one, the host gives the shape and the loop the origin.
        map_T_host = np.eye(4)
        for index, pose in host_T_cameras.items():
            if views[index].id == self._joints.get(session) and (map_T_joint := views[index].map_T_camera) is not None:
                map_T_host = map_T_joint @ inverse(pose)
        moved = [replace(views[at], map_T_camera=map_T_host @ pose) for at, pose in sorted(host_T_cameras.items())]
        self._store(moved)
        self.note(moved[-1])

    def correct(self, map_T_cameras: Mapping[int, np.ndarray]) -> None:
        """Give keyframes new poses. A session's later ones move with the last before them that has one."""
        sessions = [id_ for id_ in self._file.sessions_of(map_T_cameras) if not self._sessions[id_].anchor]
        shifts: dict[int, np.ndarray] = {}
        moved = []
        for view in self._file.keyframes_of(sessions, min(map_T_cameras, default=0)):
            if view.map_T_camera is not None and view.id in map_T_cameras:
                shifts[view.session] = map_T_cameras[view.id] @ inverse(view.map_T_camera)
                moved.append(replace(view, map_T_camera=map_T_cameras[view.id]))
            elif view.map_T_camera is not None and view.session in shifts:
                moved.append(replace(view, map_T_camera=shifts[view.session] @ view.map_T_camera))
        self._store(moved)

    def _store(self, views: list[View], sessions: Sequence[Session] = ()) -> None:
        self._file.move(views, sessions)
        self._sessions.update({session.id: session for session in sessions})
        for view in views:
            self._catalogue.update(view)
