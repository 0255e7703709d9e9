"""Satellite fixes as truth."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from displace_ros.errors import InputError
from displace_ros.evaluation.timeline import Timeline
from displace_ros.evaluation.truth import Truth, located
from displace_ros.evaluation.truth_files import by_stamp, numbered_lines
from displace_ros.inputs.text import naming, parse_any_stamp_ns

MAX_GAP_S = 2.5
"""Fixes further apart than this say nothing about the keyframes between them."""
COURSE_M = 3.0
"""The direction of travel is taken over this much of the way; over less, a fix's noise would set it."""
_NAMES = {
    "stamp": ("stamp", "timestamp", "time", "t"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
}
_WGS84_RADIUS_M, _WGS84_ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3


def read_gps(paths: Sequence[Path], timeline: Timeline, distance_m: float, angle_deg: float) -> Truth:
    """The camera is taken to face the direction of travel."""
    points, facing = np.hsplit(by_stamp(paths, timeline, _states_at), 2)
    up = np.nanmean(points, axis=0) / np.linalg.norm(np.nanmean(points, axis=0))
    east = np.cross([0, 0, 1], up) / np.hypot(*up[:2])
    local = (points - np.nanmean(points, axis=0)) @ np.column_stack([east, np.cross(up, east), up])
    names = " and ".join(path.name for path in paths)
    return replace(located(f"the fixes of {names}", points, facing, distance_m, angle_deg), positions=local)


def _states_at(path: Path, stamps_ns: np.ndarray) -> np.ndarray:
    """(n, 6): the position and the direction of travel, on the Earth's axes."""
    times, points = _read_fixes(path)
    states, at = np.hstack([points, _courses(points)]), stamps_ns / 1e9
    found = np.column_stack([np.interp(at, times, column) for column in states.T])
    padded = np.concatenate([[-np.inf], times, [np.inf]])
    after = np.searchsorted(padded, at)
    on_a_fix = np.minimum(padded[after] - at, at - padded[after - 1]) < 0.02
    found[~on_a_fix & (padded[after] - padded[after - 1] > MAX_GAP_S)] = np.nan
    found[:, 3:] /= np.maximum(np.linalg.norm(found[:, 3:], axis=1, keepdims=True), 1e-9)
    return found


def _courses(points: np.ndarray) -> np.ndarray:
    """A vehicle that stands still has the course with which it sets off."""
    marks = [0]
    for index in range(len(points)):
        if np.linalg.norm(points[index] - points[marks[-1]]) >= COURSE_M:
            marks.append(index)
    legs = np.diff(points[marks], axis=0) if marks[1:] else np.full((1, 3), np.nan)
    leg = np.minimum(np.searchsorted(marks, np.arange(len(points)), "right") - 1, len(legs) - 1)
    return np.asarray((legs / np.linalg.norm(legs, axis=1, keepdims=True))[leg])


def _read_fixes(path: Path) -> tuple[np.ndarray, np.ndarray]:
    header, lines = numbered_lines(path)
    header = [name.rpartition(".")[2] for name in header]  # As in field.header.stamp, from `rostopic echo -p`.
    found = [next((name for name in names if name in header), "") for names in _NAMES.values()]
    if any(header.count(name) != 1 for name in found):
        raise InputError(f"{path} needs a header, just above the numbers, that names {', '.join(_NAMES)} once each")
    fixes: dict[int, tuple[float, float]] = {}
    for where, fields in lines:
        with naming(where):
            if len(fields) != len(header):
                raise ValueError(f"expected the header's {len(header)} cells, and found {len(fields)}")
            stamp, latitude, longitude = (fields[header.index(name)] for name in found)
            stamp_ns, fix = parse_any_stamp_ns(stamp), (float(latitude), float(longitude))
            if abs(fix[0]) > 90 or abs(fix[1]) > 360:
                raise ValueError(f"{latitude} and {longitude} are no latitude and longitude in degrees")
            # Receivers write NaN or zeros while they have no fix.
            if np.isfinite(fix).all() and any(fix) and not np.allclose(fixes.setdefault(stamp_ns, fix), fix, 0, 1e-5):
                raise ValueError(f"an earlier line has another fix for the stamp {stamp}")
    if not fixes:
        raise InputError(f"{path} holds no fixes")
    stamps_ns = sorted(fixes)
    return np.divide(stamps_ns, 1e9), _on_ellipsoid(*np.radians([fixes[stamp] for stamp in stamps_ns]).T)


def _on_ellipsoid(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Altitude is left out: it is a fix's least certain part."""
    radius_m = _WGS84_RADIUS_M / np.sqrt(1 - _WGS84_ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    across, along_axis = radius_m * np.cos(latitude), radius_m * (1 - _WGS84_ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), along_axis])
