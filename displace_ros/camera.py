"""A camera's intrinsics: pixels to rays and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from displace_ros.errors import CalibrationError

_COEFFICIENTS = {"plumb_bob": (0, 4, 5, 8), "rational_polynomial": (0, 5, 8, 12, 14), "equidistant": (4,)}
_MODEL_NAMES = {
    **dict.fromkeys(("", "none", "radtan", "radial-tangential", "brown_conrady"), "plumb_bob"),
    **dict.fromkeys(("equi", "fisheye", "kannala_brandt"), "equidistant"),
}
"""What drivers and calibration tools call ROS's models."""
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)


def same_aspect(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return abs(shape[1] * other[0] / (shape[0] * other[1]) - 1) < 0.02


@dataclass(frozen=True)
class Camera:
    """Pixel (0, 0) is the centre of the top left pixel, as in ROS and OpenCV."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not np.isfinite(numbers).all() or min(self.width, self.height, self.fx, self.fy) <= 0:
            raise CalibrationError("the calibration's size and focal lengths must be positive, and its numbers finite")
        if self.model not in _COEFFICIENTS:
            raise CalibrationError(f"distortion model {self.model!r} is none of {', '.join(_COEFFICIENTS)}")
        if len(self.distortion) not in _COEFFICIENTS[self.model]:
            raise CalibrationError(f"distortion model {self.model} cannot have {len(self.distortion)} coefficients")

    @classmethod
    def from_matrix(
        cls, size: tuple[int, int], matrix: Sequence[float], model: str = "", distortion: Sequence[float] = ()
    ) -> "Camera":
        """From ROS's row-major K (9 numbers) or P (12)."""
        if len(matrix) not in (9, 12):
            raise CalibrationError(f"a camera matrix has 9 numbers, or 12 for a projection; this has {len(matrix)}")
        (fx, _, cx), (_, fy, cy), last_row = np.reshape(matrix, (3, -1))[:, :3].tolist()
        if any(last_row[:2]):
            raise CalibrationError("a camera matrix is written row by row, and its last row starts with 0, 0")
        model = model.strip().lower()
        model, coefficients = _MODEL_NAMES.get(model, model), tuple(map(float, distortion))
        if model == "equidistant" and not any(coefficients[4:]):  # Some drivers always send five.
            coefficients = coefficients[:4]
        return cls(*size, fx, fy, cx, cy, model, coefficients)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def resized(self, width: int, height: int) -> "Camera":
        """The same camera, for its pictures scaled to this size."""
        x, y = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Camera":
        return replace(self, width=int(width), height=int(height), cx=self.cx - int(left), cy=self.cy - int(top))

    def for_picture(self, image: np.ndarray) -> "Camera":
        """Follow a picture that was scaled as a whole; refuse one that was cropped."""
        height, width = image.shape[:2]
        if not same_aspect(image.shape, (self.height, self.width)):
            raise CalibrationError(
                f"the calibration is for {self.width}x{self.height}, but the picture is {width}x{height}"
            )
        return self.resized(width, height)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 2) pixels -> (n, 3) points on the plane z = 1."""
        if not len(pixels):
            return np.empty((0, 3))
        arguments = np.asarray(pixels, float).reshape(-1, 1, 2), self.matrix, np.array(self.distortion, float)
        if self.model == "equidistant":
            flat = cv2.fisheye.undistortPoints(*arguments)
        else:  # OpenCV 5 has merged the two functions.
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
            flat = undistort(*arguments, R=None, P=None, criteria=_UNTIL_EXACT)
        return np.column_stack([flat.reshape(-1, 2), np.ones(len(pixels))])

    def project(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) points in front of the camera -> (n, 2) pixels."""
        if not len(points):
            return np.empty((0, 2))
        project = cv2.fisheye.projectPoints if self.model == "equidistant" else cv2.projectPoints
        points = np.ascontiguousarray(points, float).reshape(-1, 1, 3)
        pixels = project(points, np.zeros(3), np.zeros(3), self.matrix, np.array(self.distortion, float))[0]
        return np.asarray(pixels).reshape(-1, 2)

    def visible(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels and the indices of the points that fall inside the picture."""
        # Far outside the picture a distortion polynomial folds back into it.
        rim = np.array([[0, self.cy], [self.width, self.cy], [self.cx, 0], [self.cx, self.height]])
        reach = np.inf if self.model == "equidistant" else 1.2 * np.abs(self.rays(rim)[:, :2]).max(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ahead = np.flatnonzero((points[:, 2] > 0) & (np.abs(points[:, :2] / points[:, 2:]) < reach).all(axis=1))
        pixels = self.project(points[ahead])
        inside = ((pixels > -0.5) & (pixels < [self.width - 0.5, self.height - 0.5])).all(axis=1)
        return pixels[inside], ahead[inside]
