"""The camera's pose in the map, from an accepted candidate and the keyframes around it."""

import numpy as np

from displace_ros.geometry import angle_deg, distance_m, inverse
from displace_ros.params import VerifierParams
from displace_ros.results import Candidate, Pose, PoseKind
from displace_ros.verify.pairs import Pairs
from displace_ros.verify.uncertainty import between, nudged, pose_error
from displace_ros.view import View

OPINIONS = 3
AGREE_M, AGREE_DEG = 0.3, 8.0


def localize(pairs: Pairs, query: View, candidate: Candidate, params: VerifierParams) -> Pose | None:
    """Return map_T_camera. Each keyframe gives an opinion, and their scatter shows how good the map's poses are."""
    views = (candidate.view, *candidate.neighbours)
    opinions: list[Pose] = []
    for view in views:
        if (
            len(opinions) < OPINIONS
            and view.map_T_camera is not None
            and (pose := pairs.metric_pose(query, view, views, params))
        ):
            opinions.append(between(view.map_T_camera, pose, np.eye(4)))
    agreeing = max(([other for other in opinions if _agree(one, other)] for one in opinions), key=len, default=[])
    return _fuse(agreeing) if 2 * len(agreeing) > len(opinions) else None


def _agree(one: Pose, other: Pose) -> bool:
    difference = inverse(one.matrix) @ other.matrix
    return distance_m(difference) < AGREE_M and angle_deg(difference) < AGREE_DEG


def _fuse(opinions: list[Pose]) -> Pose:
    errors = np.array([pose_error(opinions[0].matrix, opinion.matrix) for opinion in opinions])
    # Three opinions cannot fill a covariance, so their scatter counts as the same along every axis.
    scatter = errors.var(axis=0, ddof=min(len(errors) - 1, 1)).reshape(2, 3).mean(axis=1).repeat(3)
    # What the opinions' own covariances explain is not counted twice.
    scatter = np.maximum(scatter - np.mean([np.diag(opinion.covariance) for opinion in opinions], axis=0), 0)
    weights = [np.linalg.inv(opinion.covariance + np.diag(scatter)) for opinion in opinions]
    combined = np.linalg.inv(np.sum(weights, axis=0))
    mean = combined @ np.sum([weight @ error for weight, error in zip(weights, errors, strict=True)], axis=0)
    # All of them rest on the one query picture, so together they are no surer than each.
    inliers = max(opinion.inliers for opinion in opinions)
    return Pose(nudged(opinions[0].matrix, mean), len(opinions) * combined, PoseKind.METRIC, inliers)
