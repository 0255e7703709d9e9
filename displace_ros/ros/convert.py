"""Results as ROS messages, and back."""

from array import array
from collections.abc import Sequence
from math import prod

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseWithCovariance, PoseWithCovarianceStamped, Quaternion
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from displace_ros import msg, results
from displace_ros.camera import Camera
from displace_ros.errors import FrameError, InputError
from displace_ros.geometry import to_xyz_quaternion
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.results import (
    UNKNOWN_VARIANCE,
    Candidate,
    Candidates,
    FoundBy,
    Judgement,
    Loop,
    PoseKind,
    Purpose,
    Reason,
    Verdict,
)
from displace_ros.view import Payload, View

_POSE_KINDS = {
    PoseKind.ROTATION: msg.LoopClosure.POSE_ROTATION,
    PoseKind.DIRECTION: msg.LoopClosure.POSE_DIRECTION,
    PoseKind.METRIC: msg.LoopClosure.POSE_METRIC,
}


def header(stamp: int, frame_id: str) -> Header:
    seconds, nanoseconds = divmod(stamp, 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def pose_message(a_T_b: np.ndarray) -> Pose:
    x, y, z, qx, qy, qz, qw = to_xyz_quaternion(a_T_b)
    return Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw))


def image_message(pixels: np.ndarray, stamped: Header) -> Image:
    """From grey, BGR, or float32 depth."""
    encoding = "32FC1" if pixels.dtype == np.float32 else "mono8" if pixels.ndim == 2 else "bgr8"
    message = Image(header=stamped, height=len(pixels), width=pixels.shape[1], encoding=encoding, step=pixels[0].nbytes)
    message.data = array("B", pixels.tobytes())  # Any other type is checked byte by byte, in Python.
    return message


def camera_message(camera: Camera, stamped: Header) -> CameraInfo:
    k, p = camera.matrix.ravel(), np.column_stack([camera.matrix, np.zeros(3)]).ravel()
    return CameraInfo(
        header=stamped,
        width=camera.width,
        height=camera.height,
        distortion_model=camera.model,
        d=list(camera.distortion),
        k=k,
        p=p,
    )


def _optional_pose(a_T_b: np.ndarray | None) -> list[Pose]:
    return [] if a_T_b is None else [pose_message(a_T_b)]


def _optional_matrix(poses: Sequence[Pose]) -> np.ndarray | None:
    return decode_pose(poses[0]) if poses else None


def _id_message(view: View) -> msg.KeyframeId:
    return msg.KeyframeId(
        header=header(view.stamp_ns, view.frame_id),
        id=view.id if view.host_id is None else view.host_id,
        from_host=view.host_id is not None,
        number=view.id,
        session=view.session,
        source=view.source,
    )


def _view_message(view: View) -> msg.View:
    message = msg.View(
        keyframe=_id_message(view),
        step=view.step,
        place=view.place,
        camera=[camera_message(view.camera, Header())] if view.camera else [],
        odom_t_camera=_optional_pose(view.odom_T_camera),
        travelled_m=view.travelled_m,
        map_t_camera=_optional_pose(view.map_T_camera),
        map_frame=view.map_frame,
        fixed_rows=len(view.fixed),
    )
    message.fixed = array("B", view.fixed.tobytes())
    if payload := view.payload:
        message.jpeg, message.depth_png = array("B", payload.jpeg), array("B", payload.depth_png)
        message.tokens, message.landmarks = (
            array("b", payload.tokens.tobytes()),
            array("f", payload.landmarks.tobytes()),
        )
        message.token_rows, message.token_columns = payload.tokens.shape[:2]
    return message


def _view(message: msg.View) -> View:
    payload, keyframe = None, message.keyframe
    if message.jpeg:
        grid = message.token_rows, message.token_columns
        tokens = np.frombuffer(message.tokens, np.int8).reshape(*grid, len(message.tokens) // max(prod(grid), 1))
        payload = Payload(
            bytes(message.jpeg),
            tokens,
            bytes(message.depth_png),
            np.array(message.landmarks, np.float32).reshape(-1, 3),
        )
    return View(
        id=keyframe.number,
        session=keyframe.session,
        step=message.step,
        place=message.place,
        stamp_ns=stamp_ns(keyframe),
        source=keyframe.source,
        frame_id=keyframe.header.frame_id,
        host_id=keyframe.id if keyframe.from_host else None,
        camera=next(
            (Camera.from_matrix((c.width, c.height), c.k, c.distortion_model, c.d) for c in message.camera), None
        ),
        odom_T_camera=_optional_matrix(message.odom_t_camera),
        travelled_m=message.travelled_m,
        map_T_camera=_optional_matrix(message.map_t_camera),
        map_frame=message.map_frame,
        payload=payload,
        fixed=np.frombuffer(message.fixed, np.uint8).reshape(message.fixed_rows, -1) > 0,
    )


def candidates_message(found: Candidates) -> msg.LoopCandidates:
    candidates = [
        msg.LoopCandidate(
            view=_view_message(candidate.view),
            patch_score=candidate.patch_score,
            background=candidate.background,
            warp=candidate.warp.ravel(),
            neighbours=list(map(_view_message, candidate.neighbours)),
            found_by=candidate.found_by.value,
        )
        for candidate in found.candidates
    ]
    return msg.LoopCandidates(
        query=_view_message(found.query),
        candidates=candidates,
        purpose=found.purpose.value,
        reason=found.reason.value,
        map_frame=found.map_frame,
        at_rest=found.at_rest,
        base_t_camera=_optional_pose(found.base_T_camera),
        anchor=found.anchor,
        odom_frame=found.odom_frame,
    )


def candidates_from(message: msg.LoopCandidates) -> Candidates:
    try:
        candidates = tuple(
            Candidate(
                _view(one.view),
                one.patch_score,
                one.background,
                np.reshape(one.warp, (2, 3)),
                tuple(map(_view, one.neighbours)),
                FoundBy(one.found_by or FoundBy.NETWORK),
            )
            for one in message.candidates
        )
        context = Purpose(message.purpose), Reason(message.reason), message.map_frame, message.at_rest
        frames = _optional_matrix(message.base_t_camera), message.anchor, message.odom_frame
        return Candidates(_view(message.query), candidates, *context, *frames)
    except ValueError as error:
        raise FrameError(f"a LoopCandidates message is malformed: {error}") from error


def _with_covariance(pose: results.Pose) -> PoseWithCovariance:
    return PoseWithCovariance(pose=pose_message(pose.matrix), covariance=pose.covariance.ravel())


def _loop_message(query: View, loop: Judgement) -> msg.LoopClosure:
    pose = loop.match_T_query
    return msg.LoopClosure(
        query=_id_message(query),
        match=_id_message(loop.match),
        score=loop.score,
        inliers=loop.inliers,
        pose_kind=_POSE_KINDS[pose.kind] if pose else msg.LoopClosure.POSE_NONE,
        match_t_query=_with_covariance(pose or results.Pose(np.eye(4), UNKNOWN_VARIANCE * np.eye(6))),
        pose_inliers=pose.inliers if pose else 0,
    )


def verdict_message(verdict: Verdict, found: Candidates, map_frame: str) -> msg.Verdict:
    def stamped(pose: results.Pose | None) -> list[PoseWithCovarianceStamped]:
        return (
            [PoseWithCovarianceStamped(header=header(verdict.query.stamp_ns, map_frame), pose=_with_covariance(pose))]
            if pose
            else []
        )

    return msg.Verdict(
        query=_id_message(verdict.query),
        purpose=found.purpose.value,
        reason=verdict.reason.value,
        judgements=[
            msg.Judgement(match=_id_message(one.match), reason=one.reason.value, score=one.score, inliers=one.inliers)
            for one in verdict.judgements
        ],
        loop=[_loop_message(verdict.query, verdict.loop)] if verdict.loop else [],
        map_t_camera=stamped(verdict.map_T_camera),
        map_t_base=stamped(verdict.map_T_base),
        odom_t_camera=_optional_pose(found.query.odom_T_camera if found.query.map_T_camera is not None else None),
        odom_frame=found.odom_frame,
        base_t_camera=_optional_pose(found.base_T_camera),
        anchor=found.anchor,
    )


def loop_from(message: msg.LoopClosure) -> Loop:
    kind = next((kind for kind, code in _POSE_KINDS.items() if code == message.pose_kind), None)
    matrix, covariance = decode_pose(message.match_t_query.pose), np.reshape(message.match_t_query.covariance, (6, 6))
    pose = results.Pose(matrix, covariance, kind, message.pose_inliers) if kind and matrix is not None else None
    return Loop(message.query.number, message.match.number, message.score, message.inliers, pose)


def corrections_from(message: msg.Corrections) -> dict[int, np.ndarray]:
    """Return map_T_camera by keyframe number. The poses fit only together, so one bad one spoils them all."""
    if len(message.numbers) != len(message.map_t_cameras):
        raise InputError(f"it has {len(message.numbers)} numbers, but {len(message.map_t_cameras)} poses")
    corrections = {}
    for number, pose in zip(message.numbers, message.map_t_cameras, strict=True):
        if (map_T_camera := decode_pose(pose)) is None:
            raise InputError(f"the pose of keyframe {number} is not finite, or its quaternion is not of length 1")
        corrections[number] = map_T_camera
    return corrections
