"""Which keyframes really show one place. Everything here is in a timeline's rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from displace_ros.errors import InputError
from displace_ros.evaluation.timeline import Timeline


@dataclass(frozen=True)
class Truth:
    text: str
    """What counts as one place, in words."""
    partners: Callable[[int], np.ndarray]
    """The rows that show a row's place, recent or not."""
    known: np.ndarray
    """False for a row of which the truth says nothing."""
    positions: np.ndarray | None = None
    """(rows, 3) in metres, NaN where unknown."""
    poses: np.ndarray | None = None
    """(rows, 4, 4) of the optical frame, likewise."""


def listed(timeline: Timeline, queries: np.ndarray, matches: np.ndarray, text: str) -> Truth:
    """From frame numbers. In a replay, a pair may be given in either order."""
    if not timeline.localizing:
        queries, matches = np.maximum(queries, matches), np.minimum(queries, matches)
    rows, columns = timeline.query_rows(queries), timeline.reference_rows(matches)
    kept = (rows >= 0) & (columns >= 0)
    table = csr_array((np.ones(kept.sum(), bool), (rows[kept], columns[kept])), shape=(len(timeline),) * 2)
    return Truth(
        text, lambda row: table.indices[table.indptr[row] : table.indptr[row + 1]], np.ones(len(timeline), bool)
    )


def aligned(timeline: Timeline, within: int) -> Truth:
    which, index = timeline.traversals
    if len(set(which)) < 2:
        raise InputError("--aligned needs two traversals: several inputs, or an input and a map")
    return _nearby(
        f"frames of different traversals whose indices differ by at most {within}",
        index[:, None].astype(float),
        within,
        lambda row, others: which[others] != which[row],
    )


def located(name: str, positions: np.ndarray, facing: np.ndarray, distance_m: float, angle_deg: float) -> Truth:
    """`facing` holds unit vectors; a row with NaN in what is needed is unknown."""
    text = f"{name}: within {distance_m:g} m, "
    if angle_deg >= 180:
        return _nearby(text + "facing any way", positions, distance_m, lambda _, others: np.ones(len(others), bool))
    least = math.cos(math.radians(angle_deg)) - 1e-9
    return _nearby(
        text + f"facing within {angle_deg:g} degrees",
        np.where(np.isnan(facing[:, :1]), np.nan, positions),
        distance_m,
        lambda row, others: facing[others] @ facing[row] >= least,
    )


def _nearby(text: str, points: np.ndarray, radius: float, agree: Callable[[int, np.ndarray], np.ndarray]) -> Truth:
    """Partners are looked up when asked for: a robot that stays in one room has too many pairs to list."""
    known = np.isfinite(points).all(axis=1)
    rows, tree = np.flatnonzero(known), KDTree(points[known])

    def partners(row: int) -> np.ndarray:
        near = rows[tree.query_ball_point(points[row], radius, return_sorted=True) if known[row] else []]
        return np.asarray(near[agree(row, near)])

    return Truth(text, partners, known)
