"""Depth for a picture, from a stereo pair or from another camera."""

import cv2
import numpy as np

from displace_ros.camera import Camera
from displace_ros.errors import CalibrationError
from displace_ros.geometry import distance_m, transform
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


class RawStereo:
    """A pair that is not rectified. It gives depth for the left picture as that is."""

    def __init__(self, left: Camera, right: Camera, left_T_right: np.ndarray) -> None:
        self._baseline_m = distance_m(left_T_right)
        if not left_T_right[0, 3] > 0.9 * self._baseline_m:
            raise CalibrationError("the second camera is not to the right of the first")
        across = left_T_right[:3, 3] / self._baseline_m
        down = np.cross([0, 0, 1], across) / np.hypot(*across[:2])
        left_R_flat = np.column_stack([across, down, np.cross(across, down)])
        self._flat = Camera(left.width, left.height, left.fx, left.fx, left.cx, left.cy)
        rays = _all_rays(self._flat) @ left_R_flat.T
        self._to_flat = [
            _pixel_map(camera, seen, self._flat)
            for camera, seen in ((left, rays), (right, rays @ left_T_right[:3, :3]))
        ]
        self._sizes = [(camera.width, camera.height) for camera in (left, right)]
        small = left.for_picture(shrink(np.empty((left.height, left.width), np.uint8), DEPTH_PIXELS))
        rays = _all_rays(small) @ left_R_flat
        self._from_flat = _pixel_map(self._flat, rays, small)
        self._flat_z = rays[:, 2].reshape(small.height, small.width).astype(np.float32)

    def depth_m(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        left, right = (
            cv2.remap(cv2.resize(to_grey(picture), size), pixels, None, cv2.INTER_LINEAR)
            for picture, size, pixels in zip((left, right), self._sizes, self._to_flat, strict=True)
        )
        flat_m = stereo_depth(left, Stereo(right, self._baseline_m), self._flat).astype(np.float32)
        return np.asarray(cv2.remap(flat_m, self._from_flat, None, cv2.INTER_NEAREST) / self._flat_z)


def _all_rays(camera: Camera) -> np.ndarray:
    return camera.rays(np.indices((camera.height, camera.width))[::-1].reshape(2, -1).T)


def _pixel_map(seen_by: Camera, rays: np.ndarray, owner: Camera) -> np.ndarray:
    """For each pixel of `owner`, where the other camera sees its ray."""
    return seen_by.project(rays).reshape(owner.height, owner.width, 2).astype(np.float32)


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
