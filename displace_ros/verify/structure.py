"""Metric 3D points that a picture shows: from depth, from the host's landmarks, or from posed neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from displace_ros.camera import Camera
from displace_ros.geometry import inverse, transform
from displace_ros.verify.alignment import follow_into_query
from displace_ros.verify.keypoints import Keypoints
from displace_ros.verify.matching import Matches

MEASURED_SIGMA = 0.005
"""Of a depth camera's or a landmark's distance, as a share of it."""
TRIANGULATED_SIGMA = 0.01
"""Of the odometry's baseline, likewise."""
MIN_PARALLAX_DEG = 1.5
MAX_EPIPOLAR_PX = 2.5


@dataclass(frozen=True)
class Structure:
    """Points in one keyframe's optical frame."""

    pixels: np.ndarray
    points: np.ndarray
    depth_sigma: np.ndarray
    """Of each point's distance, as a share of it."""
    scale_sigma: float = MEASURED_SIGMA
    """The same, of the error that they have in common."""


def measured_structure(keypoints: Keypoints, camera: Camera, pixels: np.ndarray) -> Structure | None:
    """The depth at `pixels`, or else the keyframe's landmarks, wherever they lie."""
    payload = keypoints.view.content
    if payload.depth_png:
        depth_m = _sample(payload.depth_m(), (pixels + 0.5) / [camera.width, camera.height])
        pixels, points = pixels[depth_m > 0], (camera.rays(pixels) * depth_m[:, None])[depth_m > 0]
    elif len(payload.landmarks):
        points = payload.landmarks.astype(float)
        pixels = camera.project(points)
    else:
        return None
    return Structure(pixels, points, np.full(len(points), MEASURED_SIGMA))


def _sample(depth_m: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Interpolate; 0 at an edge in depth, where a corner belongs to neither side."""
    at = shares * depth_m.shape[::-1] - 0.5
    x, y = np.clip(np.floor(at).astype(int), 0, np.subtract(depth_m.shape[::-1], 2)).T
    around = np.stack([depth_m[y, x], depth_m[y, x + 1], depth_m[y + 1, x], depth_m[y + 1, x + 1]])
    u, v = np.clip(at - np.column_stack([x, y]), 0, 1).T
    between = (around * [(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v]).sum(axis=0)
    return np.where(around.min(axis=0) > 0.92 * around.max(axis=0), between, 0)


def triangulated_structure(camera: Camera, pixels: np.ndarray, neighbours: Sequence[Matches]) -> Structure:
    """Triangulate `pixels` of the match that `neighbours` share, each with the neighbour of widest parallax."""
    rays = camera.rays(pixels)
    depth_m, widest = np.zeros(len(pixels)), np.full(len(pixels), np.radians(MIN_PARALLAX_DEG))
    for matches in neighbours:
        other, own = matches.query.view, matches.match.view
        if other.camera is None or other.map_T_camera is None or own.map_T_camera is None:
            continue
        found = follow_into_query(matches, pixels)
        seen = np.flatnonzero(np.isfinite(found[:, 0]))
        other_T_own, other_rays = inverse(other.map_T_camera) @ own.map_T_camera, other.camera.rays(found[seen])
        depths, parallax = triangulate(other_T_own, rays[seen], other_rays)
        there = transform(other_T_own, rays[seen] * depths[:, None])
        with np.errstate(divide="ignore", invalid="ignore"):
            error_px = other.camera.fx * np.linalg.norm(there / there[:, 2:] - other_rays, axis=1)
        better = (depths > 0) & (there[:, 2] > 0) & (error_px < MAX_EPIPOLAR_PX) & (parallax > widest[seen])
        depth_m[seen[better]], widest[seen[better]] = depths[better], parallax[better]
    known = depth_m > 0
    sigma = 0.3 / (camera.fx * widest[known])
    return Structure(
        pixels[known],
        (rays * depth_m[:, None])[known],
        sigma,
        TRIANGULATED_SIGMA + float(np.median(sigma) if known.any() else 0),
    )


def triangulate(other_T_own: np.ndarray, rays: np.ndarray, other_rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the depth along each ray at which it passes the other camera's, and the angle between the two."""
    turned = rays @ other_T_own[:3, :3].T
    normal = np.cross(other_rays, turned)
    depths = -(np.cross(other_rays, other_T_own[:3, 3]) * normal).sum(axis=1) / ((normal**2).sum(axis=1) + 1e-18)
    return depths, np.arctan2(np.linalg.norm(normal, axis=1), (turned * other_rays).sum(axis=1))
