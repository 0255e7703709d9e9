"""Where and when each reference was taken, as rows that a search can ask "which references?" of."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from displace_ros.keyframe import Fix
from displace_ros.odometry import tolerance_m
from displace_ros.params import Params
from displace_ros.view import View

FIX_SLACK_M = 30.0
"""Near buildings a receiver is further off than it says."""
_EARTH_RADIUS_M = 6_371_000

ROW = np.dtype([
    ("id", "i8"), ("session", "i8"), ("spot", "i8"), ("place", "i8"), ("travelled_m", "f8"), ("odom_xyz", "f8", 3),
    ("map_frame", "i8"), ("map_xyz", "f8", 3), ("fix", "f8", 3),
])  # fmt: skip


class Catalogue:
    """One row for each reference, in the order of their ids. What is unknown is NaN."""

    def __init__(self, count: int, chunks: Iterable[np.ndarray]) -> None:
        # Memory that is never touched costs nothing, so there is room to grow without a copy.
        self._buffer, self._ids, self._count = np.zeros(2 * count + 256, ROW), np.zeros(2 * count + 256, "i8"), 0
        for chunk in chunks:
            self._append(chunk)

    @property
    def rows(self) -> np.ndarray:
        return self._buffer[: self._count]

    @property
    def ids(self) -> np.ndarray:
        return self._ids[: self._count]

    def _append(self, rows: np.ndarray) -> None:
        start, self._count = self._count, self._count + len(rows)
        if self._count > len(self._buffer):
            self._buffer, self._ids = (np.resize(one, 2 * self._count) for one in (self._buffer, self._ids))
        self._buffer[start : self._count], self._ids[start : self._count] = rows, rows["id"]

    def add(self, view: View, fix: Fix | None) -> None:
        odom_xyz = np.nan if view.odom_T_camera is None else view.odom_T_camera[:3, 3]
        located = np.nan if fix is None else (fix.latitude_deg, fix.longitude_deg, fix.sigma_m)
        row = view.id, view.session, view.spot, view.place, view.travelled_m, odom_xyz, 0, np.nan, located
        self._append(np.array([row], ROW))
        self.update(view)

    def row_of(self, id_: int) -> int:
        return row_of(self.rows, id_)

    def find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of those ids that are references, and which they are."""
        rows = np.searchsorted(self.ids, ids)
        held = (rows < self._count) & (self._ids.take(rows, mode="clip") == ids)
        return rows[held], held

    def holds(self, id_: int) -> bool:
        return bool(self._count and self._ids[self.row_of(id_)] == id_)

    def remove(self, index: int) -> None:
        for table in (self._buffer, self._ids):  # As flat bytes, NumPy moves them without a copy.
            flat, size = table[: self._count].view(np.uint8), table.itemsize
            flat[index * size : -size] = flat[(index + 1) * size :]
        self._count -= 1

    def update(self, view: View) -> None:
        """Take over a keyframe's place and map pose, if it is a reference."""
        if self.holds(view.id):
            row = self.rows[self.row_of(view.id)]
            row["place"], row["map_frame"] = view.place, view.map_frame
            if view.map_T_camera is not None:
                row["map_xyz"] = view.map_T_camera[:3, 3]


def row_of(rows: np.ndarray, id_: int) -> int:
    """Of a reference; for another keyframe, that of the next reference, or of the last."""
    return min(bisect_left(rows["id"], id_), len(rows) - 1)


def distances_m(rows: np.ndarray, centre: np.void) -> np.ndarray:
    """From one reference to each of these; NaN where no common frame tells."""
    distances = np.linalg.norm(rows["map_xyz"] - centre["map_xyz"], axis=1)
    return np.where(rows["map_frame"] == centre["map_frame"], distances, np.nan)


def reachable(rows: np.ndarray, query: View, params: Params) -> np.ndarray:
    """The references that odometry does not rule out."""
    if query.odom_T_camera is None or params.odometry_drift >= 1:
        return np.ones(len(rows), bool)
    apart_m = np.linalg.norm(rows["odom_xyz"] - query.odom_T_camera[:3, 3], axis=1)
    too_far = apart_m > tolerance_m(query, query.travelled_m - rows["travelled_m"], params)
    return np.asarray(~(too_far & (rows["session"] == query.session)))


def near(rows: np.ndarray, fix: Fix | None) -> np.ndarray:
    """The references that satellite fixes do not rule out."""
    if fix is None:
        return np.ones(len(rows), bool)
    here = _earth_xyz(np.array([[fix.latitude_deg, fix.longitude_deg]]))
    apart_m = np.linalg.norm(_earth_xyz(rows["fix"][:, :2]) - here, axis=1)
    return np.asarray(~(apart_m > FIX_SLACK_M + 4 * np.hypot(rows["fix"][:, 2], fix.sigma_m)))


def _earth_xyz(degrees: np.ndarray) -> np.ndarray:
    north, east = np.radians(degrees).T
    ways = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return _EARTH_RADIUS_M * np.column_stack(ways)
