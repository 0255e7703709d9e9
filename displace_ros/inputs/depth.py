"""Depth for a picture, from a stereo pair or from another camera."""

import cv2
import numpy as np

from displace_ros.camera import Camera
from displace_ros.geometry import transform
from displace_ros.keyframe import Stereo
from displace_ros.view import DEPTH_PIXELS, shrink, to_grey

MIN_DISPARITY_PX = 2.0


def stereo_depth(left: np.ndarray, stereo: Stereo, camera: Camera) -> np.ndarray:
    """Depth at the size of `left`, whose intrinsics `camera` gives; 0 where there is no texture to match."""
    right = cv2.resize(to_grey(stereo.right), left.shape[1::-1], interpolation=cv2.INTER_AREA)
    matcher = cv2.StereoBM.create(numDisparities=16 * max(min(left.shape[1] // 96, 8), 1), blockSize=11)
    matcher.setSpeckleWindowSize(60)
    matcher.setSpeckleRange(16)
    disparity = matcher.compute(to_grey(left), right).astype(np.float32) / 16
    return np.where(disparity > MIN_DISPARITY_PX, camera.fx * stereo.baseline_m / np.maximum(disparity, 1), 0)


def register(depth_m: np.ndarray, depth_camera: Camera, camera_T_depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Return what `camera` would measure of a depth image that another camera took."""
    depth_m = shrink(depth_m, 2 * DEPTH_PIXELS, cv2.INTER_NEAREST_EXACT)
    depth_camera = depth_camera.for_picture(depth_m)
    rows, columns = np.nonzero(np.isfinite(depth_m) & (depth_m > 0))
    points = transform(
        camera_T_depth, depth_camera.rays(np.column_stack([columns, rows])) * depth_m[rows, columns, None]
    )
    # Pixels a little larger than the source's leave no holes between the points.
    scale = 0.8 * depth_camera.fx / camera.fx
    target = camera.resized(max(round(camera.width * scale), 1), max(round(camera.height * scale), 1))
    pixels, visible = target.visible(points)
    registered = np.full((target.height, target.width), np.inf, np.float32)
    x, y = np.rint(pixels).astype(int).T
    np.minimum.at(registered, (y, x), points[visible, 2].astype(np.float32))
    return np.where(np.isfinite(registered), registered, 0)
