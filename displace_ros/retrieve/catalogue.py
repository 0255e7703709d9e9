"""Where and when each reference was taken: answers "which references?" with a mask over the index's rows."""

from bisect import bisect_left
from collections import defaultdict

import numpy as np

from displace_ros.inputs.quality import FEATURES
from displace_ros.keyframe import Fix
from displace_ros.maps.map_file import Reference
from displace_ros.odometry import tolerance_m
from displace_ros.params import Params
from displace_ros.view import AREA_STEPS, SAME_SPOT_M, View

FIX_SLACK_M = 30.0
"""Near buildings a receiver is further off than it says."""
_EARTH_RADIUS_M = 6_371_000

_ROW = np.dtype([
    ("id", "i8"), ("session", "i8"), ("spot", "i8"), ("place", "i8"), ("travelled_m", "f8"), ("odom_xyz", "f8", 3),
    ("map_frame", "i8"), ("map_xyz", "f8", 3), ("map_ahead", "f8", 3), ("earth_xyz", "f8", 3), ("fix_sigma_m", "f8"),
    ("quality", "f4", FEATURES), ("occlusion", "u1"), ("misses", "i4"),
])  # fmt: skip


class Catalogue:
    """One row for each reference, in the order of their ids. What is unknown is NaN."""

    def __init__(self) -> None:
        self._buffer, self._count = np.zeros(256, _ROW), 0
        self._spots_of: dict[int, set[int]] = defaultdict(set)
        self._places_at: dict[int, set[int]] = defaultdict(set)

    @property
    def rows(self) -> np.ndarray:
        return self._buffer[: self._count]

    def add(self, view: View, fix: Fix | None, reference: Reference) -> None:
        if self._count == len(self._buffer):
            self._buffer = np.resize(self._buffer, 2 * self._count)
        odom_xyz = np.nan if view.odom_T_camera is None else view.odom_T_camera[:3, 3]
        located = (np.nan, np.nan) if fix is None else (_earth_xyz(fix), fix.sigma_m)
        row = view.id, view.session, view.spot, view.place, view.travelled_m, odom_xyz, 0, np.nan, np.nan, *located
        self._buffer[self._count] = *row, reference.quality, reference.occlusion, reference.misses
        self._count += 1

    def row_of(self, id_: int) -> int:
        """Of a reference; for another keyframe, that of the next reference, or of the last."""
        return min(bisect_left(self.rows["id"], id_), self._count - 1)

    def holds(self, id_: int) -> bool:
        return bool(self._count and self.rows["id"][self.row_of(id_)] == id_)

    def remove(self, index: int) -> None:
        self.rows[index:-1] = self.rows[index + 1 :]
        self._count -= 1

    def update(self, view: View) -> None:
        """Take over any keyframe's place, and a reference's map pose."""
        self._spots_of[view.place].add(view.spot)
        self._places_at[view.spot].add(view.place)
        if self.holds(view.id):
            row = self.rows[self.row_of(view.id)]
            row["place"], row["map_frame"] = view.place, view.map_frame
            if view.map_T_camera is not None:
                row["map_xyz"], row["map_ahead"] = view.map_T_camera[:3, 3], view.map_T_camera[:3, 2]

    def area(self, index: int, steps: int = AREA_STEPS) -> np.ndarray:
        """The references around this one, on its own visit and on every visit that loops have tied to it."""
        rows, place, spot = self.rows, int(self.rows["place"][index]), int(self.rows["spot"][index])
        # What came just before and after on any visit belongs here too, though it has no loop, or one to the
        # other end of a lap. That visit's references may be gone, so this asks every keyframe.
        inner = range(-(steps // 2), steps // 2 + 1)
        spots = {centre + offset for centre in (spot, place) for offset in inner}
        spots.update(*(self._spots_of.get(place + offset, ()) for offset in inner))
        beside = {other for at in spots for offset in range(-3, 4) for other in self._places_at.get(at + offset, ())}
        apart = np.minimum(abs(rows["place"] - place), abs(rows["spot"] - spot))
        return np.asarray(
            (apart <= steps) | np.isin(rows["place"], list(beside)) | (self.distances_m(index) < SAME_SPOT_M)
        )

    def distances_m(self, index: int) -> np.ndarray:
        """From this reference to each other one; NaN where no common frame tells."""
        rows, centre = self.rows, self.rows[index]
        distances = np.linalg.norm(rows["map_xyz"] - centre["map_xyz"], axis=1)
        return np.where(rows["map_frame"] == centre["map_frame"], distances, np.nan)

    def reachable(self, query: View, params: Params) -> np.ndarray:
        """The references that odometry does not rule out."""
        rows = self.rows
        if query.odom_T_camera is None or params.odometry_drift >= 1:
            return np.ones(len(rows), bool)
        apart_m = np.linalg.norm(rows["odom_xyz"] - query.odom_T_camera[:3, 3], axis=1)
        too_far = apart_m > tolerance_m(query, query.travelled_m - rows["travelled_m"], params)
        return np.asarray(~(too_far & (rows["session"] == query.session)))

    def near(self, fix: Fix | None) -> np.ndarray:
        """The references that satellite fixes do not rule out."""
        rows = self.rows
        if fix is None:
            return np.ones(len(rows), bool)
        apart_m = np.linalg.norm(rows["earth_xyz"] - _earth_xyz(fix), axis=1)
        return np.asarray(~(apart_m > FIX_SLACK_M + 4 * np.hypot(rows["fix_sigma_m"], fix.sigma_m)))


def _earth_xyz(fix: Fix) -> np.ndarray:
    north, east = np.radians([fix.latitude_deg, fix.longitude_deg])
    return _EARTH_RADIUS_M * np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
