"""The pose between two matched keyframes, with scale from whatever they have."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from displace_ros.camera import Camera
from displace_ros.params import VerifierParams
from displace_ros.results import Pose
from displace_ros.verify.alignment import follow_into_query
from displace_ros.verify.matching import Matches
from displace_ros.verify.metric_pose import metric_pose
from displace_ros.verify.structure import Structure, measured_structure, triangulated_structure
from displace_ros.verify.uncertainty import inverted
from displace_ros.verify.unscaled_pose import unscaled_pose

MAX_POINTS = 250


def scaled_pose(matches: Matches, neighbours: Callable[[], Sequence[Matches]], params: VerifierParams) -> Pose | None:
    """Return a metric match_T_query. `neighbours` matches other keyframes to the match, if it comes to that."""
    query, match = matches.query.view.camera, matches.match.view.camera
    if query is None or match is None:
        return None
    anchors, swapped = _anchors(matches), matches.swapped()
    if pose := _solve(matches, query, measured_structure(matches.match, match, anchors), params):
        return pose
    if pose := _solve(swapped, match, measured_structure(matches.query, query, _anchors(swapped)), params):
        return inverted(pose)
    return _solve(matches, query, triangulated_structure(match, anchors, neighbours()), params)


def direction_pose(matches: Matches, params: VerifierParams) -> Pose | None:
    """Return match_T_query without its scale."""
    query, match = matches.query.view.camera, matches.match.view.camera
    if query is None or match is None:
        return None
    anchors = _anchors(matches)
    found = follow_into_query(matches, anchors)
    seen = np.isfinite(found[:, 0])
    return unscaled_pose(match.rays(anchors[seen]), query.rays(found[seen]), min(query.fx, match.fx), params)


def _anchors(matches: Matches) -> np.ndarray:
    """The match's strongest matched corners, in stored pixels."""
    return matches.match.to_stored(matches.match.points[np.sort(matches.match_indices)[:MAX_POINTS]])


def _solve(matches: Matches, camera: Camera, structure: Structure | None, params: VerifierParams) -> Pose | None:
    if structure is None:
        return None
    found = follow_into_query(matches, structure.pixels)
    seen = np.isfinite(found[:, 0])
    structure = replace(
        structure, pixels=structure.pixels[seen], points=structure.points[seen], depth_sigma=structure.depth_sigma[seen]
    )
    return metric_pose(structure, camera.rays(found[seen]), camera.fx, params)
