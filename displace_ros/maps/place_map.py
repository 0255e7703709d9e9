"""The map at work: the file, with the index and the catalogue kept in step with it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from displace_ros.geometry import inverse
from displace_ros.keyframe import Fix
from displace_ros.maps.map_file import MapFile, Reference, Session
from displace_ros.results import Loop, PoseKind
from displace_ros.retrieve.catalogue import Catalogue
from displace_ros.retrieve.index import Index
from displace_ros.retrieve.place_models import Mean, References
from displace_ros.retrieve.places import Places
from displace_ros.trajectory import Trajectory
from displace_ros.view import View


class PlaceMap:
    """Every change goes to the file first, so a failed write leaves the two alike."""

    def __init__(self, file: MapFile) -> None:
        self.file, self.index, self.catalogue = file, Index(), Catalogue()
        references = set(file.reference_ids())
        keyframes = list(file.keyframes())
        self.sessions, self.names = file.sessions(), file.names()
        self._places: Places | None = None
        self._fitted_places: np.ndarray | None = None
        self.keyframes: dict[int, View] = {}
        """By id, without payloads."""
        self._last_posed: dict[int, int] = {}
        self._joints: dict[int, int | None] = {}
        """For each session that was joined to an older frame, the keyframe that holds it there."""
        for view, fix in keyframes:
            self._remember(view, fix, file.reference(view.id)[0] if view.id in references else None)

    @property
    def main_frame(self) -> int:
        """The origin of the oldest session that has poses."""
        return min((self.sessions[session].map_frame for session in self._last_posed), default=0)

    def fixed(self, session: int) -> np.ndarray:
        return self.sessions[session].fixed

    def view(self, id_: int) -> View:
        """A reference with its payload, and the latest that is known of its camera's fixed region."""
        view = self.keyframes[id_]
        return replace(view, payload=self.file.reference(id_)[1], fixed=self.fixed(view.session))

    def start_session(self, source: str, name: str, map_frame: int | None = None) -> Session:
        session = self.file.add_session(source, name, map_frame)
        self.sessions[session.id] = session
        return session

    def map_T_odom(self, session: int) -> np.ndarray:
        """The correction that the session's latest posed keyframe has."""
        last = self.keyframes.get(self._last_posed.get(session, -1))
        if last is None or last.map_T_camera is None or last.odom_T_camera is None:
            return np.eye(4)
        return np.asarray(last.map_T_camera @ inverse(last.odom_T_camera))

    def rows_of(self, place: int) -> np.ndarray:
        return np.flatnonzero(self.catalogue.rows["place"] == place)

    def references(self, rows: np.ndarray | None = None) -> References:
        rows = np.arange(len(self.catalogue.rows)) if rows is None else rows
        listed = self.catalogue.rows[rows]
        return References(
            self.index.descriptors(rows),
            *(np.ascontiguousarray(listed[name]) for name in ("place", "quality", "occlusion")),
        )

    def score_with(self, model: Mean, fitted_places: np.ndarray | None = None) -> None:
        """From now on `retrieve` ranks places by this model, not by their best reference."""
        self._places, self._fitted_places = Places(model, self.references()), fitted_places

    def retrieve(self, descriptor: np.ndarray, among: np.ndarray, count: int) -> list[int]:
        """Return the rows of the likeliest references, best first."""
        if self._places is None:
            return list(self.index.search(descriptor, among, count))
        places = self.catalogue.rows["place"]
        best = self._places.search(descriptor, places[among], count)
        rows = [row for place in best for row in self.index.search(descriptor, among & (places == place), 1)]
        if self._fitted_places is not None:  # A projection may have dropped just what tells a later place apart.
            rows += self.index.search(descriptor, among & ~np.isin(places, self._fitted_places), count)
        return rows

    def add(
        self,
        view: View,
        fix: Fix | None,
        reference: Reference | None,
        place_of: int | None = None,
        place_name: str | None = None,
    ) -> None:
        """With a reference, the keyframe can be matched. The last two are for a place that the user supplies."""
        self.file.add_keyframe(view, fix, reference, place_of, place_name)
        self._remember(view, fix, reference)
        if place_name:
            self.names[view.id] = place_name
        if reference:
            self.sessions[view.session] = replace(self.sessions[view.session], fixed=view.fixed)
            self._refresh(view.place)

    def _remember(self, view: View, fix: Fix | None, reference: Reference | None) -> None:
        self.keyframes[view.id] = replace(view, payload=None, fixed=np.zeros((1, 1), bool))
        if view.map_T_camera is not None:
            self._last_posed[view.session] = view.id
        if reference:
            self.index.add(reference.descriptor)
            self.catalogue.add(view, fix, reference)
        self.catalogue.update(view)

    def _refresh(self, *places: int) -> None:
        if self._places:
            for place in places:
                self._places.update(place, self.references(self.rows_of(place)))

    def evict(self, id_: int) -> None:
        """Drop a keyframe's reference, and keep the keyframe."""
        self.file.delete_reference(id_)
        row = self.catalogue.row_of(id_)
        self.index.remove(row)
        self.catalogue.remove(row)
        self._refresh(self.keyframes[id_].place)

    def forget(self, id_: int) -> None:
        """Drop a keyframe that has no reference."""
        self.file.delete_keyframe(id_)
        del self.keyframes[id_]

    def set_misses(self, misses: dict[int, int]) -> None:
        if misses:
            self.file.set_misses(misses)
            self.catalogue.rows["misses"][list(map(self.catalogue.row_of, misses))] = list(misses.values())

    def adopt(self, id_: int, by: int) -> None:
        """Put a keyframe that has no loop into the place of an older one."""
        self.file.set_place_of(id_, by)
        self._rehome(self.keyframes[id_], self.keyframes[by].place)

    def _rehome(self, view: View, place: int) -> None:
        self._revise([replace(view, place=place)])
        self._refresh(view.place, place)

    def close_loop(self, loop: Loop) -> None:
        """The query joins the match's place; a metric loop between two origins makes them one."""
        self.file.add_loop(loop)
        query, match = self.keyframes[loop.query], self.keyframes[loop.match]
        self._rehome(query, match.place)
        pose = loop.match_T_query
        if pose is None or pose.kind is not PoseKind.METRIC or query.map_frame == match.map_frame:
            return
        if query.map_T_camera is not None and match.map_T_camera is not None:
            theirs_T_ours = match.map_T_camera @ pose.matrix @ inverse(query.map_T_camera)
            if match.map_frame < query.map_frame:
                self._join(query, match.map_frame, theirs_T_ours)
            else:
                self._join(match, query.map_frame, inverse(theirs_T_ours))

    def _join(self, joint: View, older: int, older_T_newer: np.ndarray) -> None:
        newer = joint.map_frame
        sessions = [
            replace(session, map_frame=older) for session in self.sessions.values() if session.map_frame == newer
        ]
        views = [
            replace(
                view,
                map_frame=older,
                map_T_camera=None if view.map_T_camera is None else older_T_newer @ view.map_T_camera,
            )
            for view in self.keyframes.values()
            if view.map_frame == newer
        ]
        self.file.move(views, sessions)
        self.sessions.update({session.id: session for session in sessions})
        self._joints = {session.id: self._last_posed.get(session.id) for session in sessions} | self._joints
        self._joints[joint.session] = joint.id
        self._revise(views)

    def follow(self, session: int, host_T_camera: Trajectory) -> None:
        """Move a session's keyframes onto a trajectory. One that it leaves out moves with the nearest."""
        views = [view for view in self.keyframes.values() if view.session == session]
        poses = [host_T_camera.at(view.stamp_ns) for view in views]
        host_T_cameras = {index: pose for index, pose in enumerate(poses) if pose is not None}
        if not host_T_cameras:
            return
        covered = np.array(list(host_T_cameras))
        for index, view in enumerate(views):
            nearest = covered[np.argmin(abs(covered - index))] if index not in host_T_cameras else index
            if (
                nearest != index
                and (anchor := views[nearest].map_T_camera) is not None
                and view.map_T_camera is not None
            ):
                host_T_cameras[index] = host_T_cameras[nearest] @ inverse(anchor) @ view.map_T_camera
        # In a session that a loop has joined to an older one, the host gives the shape and the loop the origin.
        map_T_host = np.eye(4)
        joint = self._joints.get(session)
        for index, pose in host_T_cameras.items():
            if views[index].id == joint and (map_T_joint := views[index].map_T_camera) is not None:
                map_T_host = map_T_joint @ inverse(pose)
        moved = [
            replace(views[index], map_T_camera=map_T_host @ pose) for index, pose in sorted(host_T_cameras.items())
        ]
        self.file.move(moved)
        self._revise(moved)
        self._last_posed[session] = moved[-1].id

    def correct(self, map_T_cameras: Mapping[int, np.ndarray]) -> None:
        """Give keyframes new poses. A session's others move with the one before them, or else with the first."""
        shifts: dict[int, np.ndarray] = {}
        posed = [(view, view.map_T_camera) for view in self.keyframes.values() if view.map_T_camera is not None]
        for view, pose in reversed(posed):
            if view.id in map_T_cameras:
                shifts[view.session] = map_T_cameras[view.id] @ inverse(pose)
        moved = []
        for view, pose in posed:
            if view.id in map_T_cameras:
                shifts[view.session] = map_T_cameras[view.id] @ inverse(pose)
            if view.session in shifts:
                moved.append(replace(view, map_T_camera=map_T_cameras.get(view.id, shifts[view.session] @ pose)))
        self.file.move(moved)
        self._revise(moved)

    def _revise(self, views: Iterable[View]) -> None:
        for view in views:
            self.keyframes[view.id] = view
            self.catalogue.update(view)
