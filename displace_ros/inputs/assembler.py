"""Turn a picture and its companions into a keyframe. A companion that is unusable is named and left out."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from displace_ros.camera import same_aspect
from displace_ros.errors import InputError
from displace_ros.geometry import from_xyz_quaternion, inverse, transform
from displace_ros.inputs import messages
from displace_ros.inputs.depth import register
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.messages import Message, frame_of
from displace_ros.inputs.pairing import Bundle, Topic
from displace_ros.inputs.static_frames import StaticFrames
from displace_ros.keyframe import Keyframe, Stereo
from displace_ros.params import RecognizerParams
from displace_ros.trajectory import Trajectory

log = logging.getLogger(__name__)


class Assembler:
    def __init__(self, params: RecognizerParams, image_topic: str) -> None:
        self.static = StaticFrames()
        self._params, self._named_rectified = (
            params,
            "rect" in image_topic.rpartition("image")[2] or "/rect" in image_topic,
        )
        self._mounting = from_xyz_quaternion(params.base_T_camera) if params.base_T_camera else None
        self._body_T_camera = self._mounting
        self._said: set[str] = set()

    def frame(self, bundle: Bundle) -> Frame:
        return Frame(
            messages.stamp_ns(bundle.messages[Topic.IMAGE]), lambda: self.keyframe(bundle), False, bundle.epoch
        )

    def keyframe(self, bundle: Bundle) -> Keyframe:
        found = bundle.messages
        picture = found[Topic.IMAGE]
        image, frame = messages.decode_picture(picture), frame_of(picture)
        fix = messages.decode_fix(found[Topic.FIX]) if Topic.FIX in found else None
        keyframe = Keyframe(
            image,
            messages.stamp_ns(picture),
            frame_id=frame,
            fix=fix,
            base_T_camera=self._mounted_on(self._params.base_frame, frame),
        )
        with self._leaving_out("the camera's mounting"):
            if bundle.odom_T_body is not None:
                keyframe = replace(keyframe, odom_T_camera=bundle.odom_T_body, mounted=False)
                keyframe = replace(keyframe, odom_T_camera=bundle.odom_T_body @ self._body(bundle, frame), mounted=True)
        with self._leaving_out("CameraInfo"):
            if Topic.CAMERA_INFO in found:
                keyframe = replace(
                    keyframe, camera=messages.decode_camera(found[Topic.CAMERA_INFO], image, self._is_rectified(bundle))
                )
        with self._leaving_out("depth"):
            if Topic.DEPTH in found:
                keyframe = replace(keyframe, depth_m=self._depth(found, keyframe))
        with self._leaving_out("the right picture"):
            if Topic.RIGHT_IMAGE in found:
                keyframe = replace(keyframe, stereo=_stereo(found, image))
        with self._leaving_out("the landmarks"):
            if Topic.LANDMARKS in found:
                keyframe = replace(keyframe, landmarks=self._landmarks(bundle, keyframe))
        return keyframe

    def camera_path(self, path: Message) -> Trajectory:
        """Return the camera's poses along a Path of the body whose odometry arrives."""
        if self._body_T_camera is None:
            self._say_once("going on without the host's path: the camera's mounting is unknown; set base_T_camera")
            return Trajectory([])
        poses = ((messages.stamp_ns(stamped), messages.decode_pose(stamped.pose)) for stamped in path.poses)
        return Trajectory((stamp_ns, pose @ self._body_T_camera) for stamp_ns, pose in poses if pose is not None)

    def _is_rectified(self, bundle: Bundle) -> bool:
        if self._params.pictures == "auto":
            return self._named_rectified or Topic.RIGHT_CAMERA_INFO in bundle.messages
        return self._params.pictures == "rectified"

    def _mounted_on(self, body: str, frame: str) -> np.ndarray | None:
        return self._mounting if self._mounting is not None and body != frame else self.static.lookup(body, frame)

    def _body(self, bundle: Bundle, frame: str) -> np.ndarray:
        body_T_camera = np.eye(4) if bundle.body_frame == Bundle.CAMERA else self._mounted_on(bundle.body_frame, frame)
        if body_T_camera is None:
            raise InputError(
                f"/tf_static does not join {bundle.body_frame!r} to {frame!r}, "
                "so keyframes get no map pose; set base_T_camera"
            )
        self._body_T_camera = body_T_camera
        return body_T_camera

    def _depth(self, found: dict[Topic, Message], keyframe: Keyframe) -> np.ndarray:
        depth_m, frame = messages.decode_depth(found[Topic.DEPTH]), frame_of(found[Topic.DEPTH])
        if frame in ("", keyframe.frame_id):
            if not same_aspect(depth_m.shape, keyframe.image.shape):
                raise InputError(f"at {depth_m.shape[1]}x{len(depth_m)} it cannot cover the picture's field of view")
            return depth_m
        camera_T_depth, info = self.static.lookup(keyframe.frame_id, frame), found.get(Topic.DEPTH_CAMERA_INFO)
        depth_camera = info and messages.decode_camera(info, depth_m, rectified=False)
        if camera_T_depth is None or depth_camera is None or keyframe.camera is None:
            raise InputError(
                f"it is in the frame {frame!r}, and the picture in {keyframe.frame_id!r}; "
                "use aligned depth, or supply both CameraInfo topics and /tf_static"
            )
        return register(depth_m, depth_camera, camera_T_depth, keyframe.camera)

    def _landmarks(self, bundle: Bundle, keyframe: Keyframe) -> np.ndarray:
        cloud = bundle.messages[Topic.LANDMARKS]
        camera_T_cloud = self.static.lookup(keyframe.frame_id, frame_of(cloud)) if frame_of(cloud) else np.eye(4)
        if (
            camera_T_cloud is None
            and frame_of(cloud) == bundle.odom_frame
            and keyframe.mounted
            and keyframe.odom_T_camera is not None
        ):
            camera_T_cloud = inverse(keyframe.odom_T_camera)
        if camera_T_cloud is None:
            raise InputError(f"their frame {frame_of(cloud)!r} is neither the odometry's nor fixed to the camera")
        return transform(camera_T_cloud, messages.decode_points(cloud))

    @contextmanager
    def _leaving_out(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._say_once(f"going on without {what}: {error}", what)

    def _say_once(self, text: str, key: str = "") -> None:
        if key not in self._said:
            self._said.add(key)
            log.warning("%s", text)


def _stereo(found: dict[Topic, Message], left: np.ndarray) -> Stereo:
    right, info = messages.decode_picture(found[Topic.RIGHT_IMAGE]), found.get(Topic.RIGHT_CAMERA_INFO)
    if info is None or not (baseline_m := messages.decode_baseline_m(info)) > 0 or right.shape[:2] != left.shape[:2]:
        raise InputError("it needs the left one's size, and a CameraInfo whose P[3] is -fx * baseline")
    return Stereo(right, baseline_m)
