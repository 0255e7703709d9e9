"""Check a keyframe, and bring it into the form that the map stores."""

from dataclasses import dataclass

import numpy as np

from displace_ros.camera import Camera
from displace_ros.errors import FrameError
from displace_ros.inputs.depth import stereo_depth
from displace_ros.keyframe import Keyframe
from displace_ros.view import STORED_PIXELS, Payload, encode_depth, encode_picture, shrink

MAX_LANDMARKS = 1000
MAX_ASPECT = 12


@dataclass(frozen=True)
class Encoded:
    """A keyframe's picture at the stored size, with its intrinsics and its source of scale."""

    image: np.ndarray
    camera: Camera | None
    depth_png: bytes
    landmarks: np.ndarray

    @classmethod
    def of(cls, keyframe: Keyframe) -> "Encoded":
        _check(keyframe)
        image = shrink(keyframe.image, STORED_PIXELS)
        camera = keyframe.camera.for_picture(keyframe.image).resized(*image.shape[1::-1]) if keyframe.camera else None
        depth_m, landmarks = keyframe.depth_m, np.empty((0, 3), np.float32)
        if camera and depth_m is None and keyframe.stereo:
            depth_m = stereo_depth(image, keyframe.stereo, camera)
        if camera and keyframe.landmarks is not None:
            points = np.asarray(keyframe.landmarks, np.float32).reshape(-1, 3)
            points = points[camera.visible(points)[1]]
            landmarks = points[np.argsort(points[:, 2], kind="stable")[:MAX_LANDMARKS]]
        has_depth = depth_m is not None and bool((depth_m > 0).any())
        return cls(image, camera, encode_depth(depth_m) if depth_m is not None and has_depth else b"", landmarks)

    def payload(self, tokens: np.ndarray) -> Payload:
        return Payload(encode_picture(self.image), tokens, self.depth_png, self.landmarks)


def _check(keyframe: Keyframe) -> None:
    image, depth_m, pose = keyframe.image, keyframe.depth_m, keyframe.odom_T_camera
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise FrameError(f"a picture must be uint8, grey or BGR; this is {image.dtype} {image.shape}")
    if max(image.shape[:2]) > MAX_ASPECT * min(image.shape[:2]):
        raise FrameError(f"a picture may be {MAX_ASPECT} times as wide as high; this is {image.shape[1]}x{len(image)}")
    if depth_m is not None and (depth_m.ndim != 2 or depth_m.dtype.kind != "f"):
        raise FrameError(f"depth must be one channel of float metres; this is {depth_m.dtype} {depth_m.shape}")
    if keyframe.stereo and keyframe.stereo.right.shape[:2] != image.shape[:2]:
        raise FrameError("the two pictures of a stereo pair differ in size")
    if pose is not None and (pose.shape != (4, 4) or not np.isfinite(pose).all()):
        raise FrameError("odom_T_camera must be a finite 4x4 matrix")
