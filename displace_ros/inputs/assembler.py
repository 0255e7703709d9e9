"""Turn a picture and its companions into a keyframe. A companion that is unusable is named and left out."""

from dataclasses import replace
from functools import partial

import numpy as np

from displace_ros.camera import same_aspect
from displace_ros.errors import InputError
from displace_ros.geometry import transform
from displace_ros.inputs import messages
from displace_ros.inputs.depth import register
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.messages import Message, frame_of
from displace_ros.inputs.notices import Notices
from displace_ros.inputs.pairing import Bundle, Topic
from displace_ros.inputs.placement import Placement, Placer
from displace_ros.inputs.transforms import Transforms
from displace_ros.keyframe import Keyframe, Stereo
from displace_ros.params import RecognizerParams
from displace_ros.trajectory import Trajectory


class Assembler:
    def __init__(
        self, params: RecognizerParams, image_topic: str, transforms: Transforms, notices: Notices | None = None
    ) -> None:
        self.notices = notices or Notices()
        self.source, self._pictures = self.notices.source, params.pictures
        self._named_rectified = "rect" in image_topic.rpartition("image")[2] or "/rect" in image_topic
        self.placer = Placer(params, transforms, self.notices)

    def frame(self, bundle: Bundle) -> Frame:
        """For a stream's picture, which is decoded only if it is wanted."""
        load = partial(self._decode, bundle, self.placer.place(bundle))
        return Frame(messages.stamp_ns(bundle.picture), load, False, bundle.epoch, self.source)

    def keyframe(self, bundle: Bundle) -> Keyframe:
        """For a picture on its own."""
        return self._decode(bundle, self.placer.place(bundle))

    def camera_path(self, path: Message) -> Trajectory:
        """Return the camera's poses along a Path of the body whose odometry arrives."""
        body_T_camera = self.placer.body_T_camera
        if body_T_camera is None or self.placer.mounting_moves:
            why = "is unknown; set base_T_camera" if body_T_camera is None else "moves, and the path is the body's"
            self.notices.without("the host's path", f"the camera's mounting {why}")
            return Trajectory([])
        poses = ((messages.stamp_ns(stamped), messages.decode_pose(stamped.pose)) for stamped in path.poses)
        return Trajectory(
            ((stamp_ns, pose @ body_T_camera) for stamp_ns, pose in poses if pose is not None), self.source
        )

    def _decode(self, bundle: Bundle, placed: Placement) -> Keyframe:
        found, image = bundle.messages, messages.decode_picture(bundle.picture)
        keyframe = Keyframe(
            image,
            messages.stamp_ns(bundle.picture),
            odom_T_camera=placed.odom_T_camera,
            mounted=placed.mounted,
            base_T_camera=placed.base_T_camera,
            fix=messages.decode_fix(found[Topic.FIX]) if Topic.FIX in found else None,
            source=self.source,
            frame_id=frame_of(bundle.picture),
            odom_frame=bundle.odom_frame,
            anchor=self.placer.anchor,
            anchor_T_camera=placed.anchor_T_camera,
        )
        with self.notices.leaving_out("CameraInfo"):
            if Topic.CAMERA_INFO in found:
                camera = messages.decode_camera(found[Topic.CAMERA_INFO], image, self._is_rectified(bundle))
                keyframe = replace(keyframe, camera=camera)
        with self.notices.leaving_out("depth"):
            if Topic.DEPTH in found:
                keyframe = replace(keyframe, depth_m=_depth(found, keyframe, placed.camera_T_depth))
        with self.notices.leaving_out("the right picture"):
            if Topic.RIGHT_IMAGE in found:
                keyframe = replace(keyframe, stereo=_stereo(found, image))
        with self.notices.leaving_out("the landmarks"):
            if Topic.LANDMARKS in found:
                keyframe = replace(keyframe, landmarks=_landmarks(found[Topic.LANDMARKS], placed.camera_T_landmarks))
        return keyframe

    def _is_rectified(self, bundle: Bundle) -> bool:
        if self._pictures == "auto":
            return self._named_rectified or Topic.RIGHT_CAMERA_INFO in bundle.messages
        return self._pictures == "rectified"


def _depth(found: dict[Topic, Message], keyframe: Keyframe, camera_T_depth: np.ndarray | None) -> np.ndarray:
    depth_m, frame = messages.decode_depth(found[Topic.DEPTH]), frame_of(found[Topic.DEPTH])
    if frame in ("", keyframe.frame_id):
        if not same_aspect(depth_m.shape, keyframe.image.shape):
            raise InputError(f"at {depth_m.shape[1]}x{len(depth_m)} it cannot cover the picture's field of view")
        return depth_m
    info = found.get(Topic.DEPTH_CAMERA_INFO)
    if camera_T_depth is None or info is None or keyframe.camera is None:
        raise InputError(
            f"it is in the frame {frame!r}, and the picture in {keyframe.frame_id!r}; "
            "use aligned depth, or supply both CameraInfo topics and TF"
        )
    return register(depth_m, messages.decode_camera(info, depth_m, rectified=False), camera_T_depth, keyframe.camera)


def _stereo(found: dict[Topic, Message], left: np.ndarray) -> Stereo:
    right, info = messages.decode_picture(found[Topic.RIGHT_IMAGE]), found.get(Topic.RIGHT_CAMERA_INFO)
    if info is None or not (baseline_m := messages.decode_baseline_m(info)) > 0 or right.shape[:2] != left.shape[:2]:
        raise InputError("it needs the left one's size, and a CameraInfo whose P[3] is -fx * baseline")
    return Stereo(right, baseline_m)


def _landmarks(cloud: Message, camera_T_cloud: np.ndarray | None) -> np.ndarray:
    if camera_T_cloud is None:
        raise InputError(
            f"their frame {frame_of(cloud)!r} is not the odometry's, and TF does not join it to the camera"
        )
    return transform(camera_T_cloud, messages.decode_points(cloud))
