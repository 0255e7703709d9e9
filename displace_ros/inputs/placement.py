"""Where a camera was when it took a picture: on its robot, in the odometry's frame, and in a surveyed map."""

from dataclasses import dataclass

import numpy as np

from displace_ros.geometry import from_xyz_quaternion, inverse
from displace_ros.inputs.messages import frame_of, stamp_ns
from displace_ros.inputs.notices import Notices
from displace_ros.inputs.pairing import Bundle, Topic
from displace_ros.inputs.transforms import Transforms
from displace_ros.params import RecognizerParams


@dataclass(frozen=True)
class Placement:
    """All that TF says about one picture. It is looked up at once, because TF forgets."""

    base_T_camera: np.ndarray | None
    odom_T_camera: np.ndarray | None
    mounted: bool
    anchor_T_camera: np.ndarray | None
    camera_T_depth: np.ndarray | None
    camera_T_landmarks: np.ndarray | None


class Placer:
    def __init__(self, params: RecognizerParams, transforms: Transforms, notices: Notices) -> None:
        self.anchor = params.survey_frame.lstrip("/")
        self.body_T_camera = self._mounting = (
            from_xyz_quaternion(params.base_T_camera) if params.base_T_camera else None
        )
        """The latest mounting on the body whose odometry arrives."""
        self.mounting_moves = False
        self._base, self._several = params.base_frame.lstrip("/"), len(params.cameras) > 1
        self._tf, self._notices = transforms, notices

    def newest_ns(self, bundle: Bundle) -> list[int]:
        """Return the latest stamps of the moving TF links that this picture needs."""
        camera, base = frame_of(bundle.picture), self._base_of(bundle)
        pairs = [(base, camera), (bundle.body_frame, camera)]
        pairs += [(self.anchor, frame) for frame in (base, camera, bundle.odom_frame) if self.anchor]
        return [then_ns for pair in pairs for then_ns in self._tf.newest_ns(*pair)]

    def place(self, bundle: Bundle) -> Placement:
        camera, now_ns = frame_of(bundle.picture), stamp_ns(bundle.picture)
        base_T_camera = self._mounted_on(self._base_of(bundle), bundle)
        odom_T_camera, mounted = self._odometry(bundle)
        exact = odom_T_camera if mounted else None

        def camera_T(topic: Topic) -> np.ndarray | None:
            frame = frame_of(bundle.messages[topic]) if topic in bundle.messages else ""
            if frame in ("", camera):
                return np.eye(4)
            if frame == bundle.odom_frame and exact is not None:
                return inverse(exact)
            return self._tf.lookup(camera, frame, now_ns)

        anchor_T_camera = self._surveyed(bundle, base_T_camera, exact) if self.anchor else None
        return Placement(
            base_T_camera, odom_T_camera, mounted, anchor_T_camera, camera_T(Topic.DEPTH), camera_T(Topic.LANDMARKS)
        )

    def _base_of(self, bundle: Bundle) -> str:
        """Of several robots, each has its own."""
        named = bundle.body_frame if self._several and bundle.body_frame != Bundle.CAMERA else ""
        return self._tf.above(frame_of(bundle.picture), self._base) or named or self._base

    def _mounted_on(self, body: str, bundle: Bundle) -> np.ndarray | None:
        camera, now_ns = frame_of(bundle.picture), stamp_ns(bundle.picture)
        # One parameter cannot describe a front and a rear camera, so for several TF comes first.
        if self._mounting is None or ((body == camera or self._several) and self._tf.joins(body, camera)):
            return self._tf.lookup(body, camera, now_ns)
        base = self._base_of(bundle)
        body_T_base = self._tf.lookup(body, base, now_ns) if self._tf.joins(body, base) else np.eye(4)
        return None if body_T_base is None else body_T_base @ self._mounting

    def _odometry(self, bundle: Bundle) -> tuple[np.ndarray | None, bool]:
        """Return the camera's pose and True, or only its body's and False."""
        if bundle.odom_T_body is None:
            return None, True
        body, camera = bundle.body_frame, frame_of(bundle.picture)
        body_T_camera = np.eye(4) if body == Bundle.CAMERA else self._mounted_on(body, bundle)
        if body_T_camera is not None:
            if self.body_T_camera is not None and self._tf.newest_ns(body, camera):
                self.mounting_moves |= not np.allclose(self.body_T_camera, body_T_camera, atol=1e-3)
            self.body_T_camera = body_T_camera
            return bundle.odom_T_body @ body_T_camera, True
        if self._tf.joins(body, camera):  # The body's pose among the camera's would look like a sudden turn.
            self._notices.without("odometry for some pictures", f"TF has no {body!r} to {camera!r} at their stamps")
            return None, True
        self._notices.without(
            "the camera's mounting",
            f"TF does not join {body!r} to {camera!r}, so keyframes get no map pose; set base_T_camera",
        )
        return bundle.odom_T_body, False

    def _surveyed(
        self, bundle: Bundle, base_T_camera: np.ndarray | None, odom_T_camera: np.ndarray | None
    ) -> np.ndarray | None:
        camera = frame_of(bundle.picture)
        ways = (self._base_of(bundle), base_T_camera), (camera, np.eye(4)), (bundle.odom_frame, odom_T_camera)
        for frame, frame_T_camera in ways:
            if frame_T_camera is not None and self._tf.joins(self.anchor, frame):
                if (anchor_T_frame := self._tf.lookup(self.anchor, frame, stamp_ns(bundle.picture))) is not None:
                    return np.asarray(anchor_T_frame @ frame_T_camera)
                break
        self._notices.without(
            "a surveyed pose for some pictures",
            f"TF has no {self.anchor!r} to {camera!r} at their stamps; is the robot localized?",
        )
        return None
