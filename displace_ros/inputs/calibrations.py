"""A camera from the content of a calibration file, as each tool writes it."""

from typing import Any

import numpy as np

from displace_ros.camera import Camera
from displace_ros.errors import CalibrationError


def camera_from(content: dict[Any, Any], rectified: bool = False) -> Camera:
    """From ROS or OpenCV, an echoed CameraInfo, Kalibr's first camera, or a EuRoC sensor.yaml."""
    try:
        content = {str(name).strip().lower(): value for name, value in content.get("cam0", content).items()}
        if "intrinsics" in content:
            return _from_kalibr(content, rectified)
        echoed = "k" in content
        width, height, k, d, p = ("width", "height", "k", "d", "p") if echoed else _ROS_NAMES
        size = _size([content[width], content[height]])
        if rectified:
            return Camera.from_matrix(size, numbers(content[p]))
        return Camera.from_matrix(size, numbers(content[k]), content.get("distortion_model") or "", numbers(content[d]))
    except KeyError as error:
        raise CalibrationError(f"it is not a ROS calibration: it has no {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise CalibrationError(f"a size or a matrix is not made of numbers ({error})") from error


_ROS_NAMES = "image_width", "image_height", "camera_matrix", "distortion_coefficients", "projection_matrix"


def numbers(matrix: Any) -> list[float]:
    """From a list, a list of rows, or `rows`, `cols` and `data`."""
    values = [float(value) for value in np.ravel(matrix["data"] if isinstance(matrix, dict) else matrix)]
    if (
        isinstance(matrix, dict)
        and {"rows", "cols"} <= matrix.keys()
        and len(values) > int(matrix["rows"]) * int(matrix["cols"])
    ):
        raise CalibrationError(
            f"a {matrix['rows']}x{matrix['cols']} matrix has {len(values)} numbers; the decimal mark is a point"
        )
    return values


def _size(pair: Any) -> tuple[int, int]:
    width, height = numbers(pair)
    if not (width.is_integer() and height.is_integer()):
        raise CalibrationError(f"the size {width}x{height} is not in whole pixels")
    return int(width), int(height)


def _from_kalibr(content: dict[str, Any], rectified: bool) -> Camera:
    if (model := content.get("camera_model", "pinhole")) != "pinhole":
        raise CalibrationError(f"its camera_model is {model!r}, and only pinhole is supported")
    if rectified:
        raise CalibrationError("it describes raw pictures, and the parameter `pictures` says rectified")
    fx, fy, cx, cy = numbers(content["intrinsics"])
    distortion = numbers(content["distortion_coeffs" if "distortion_coeffs" in content else "distortion_coefficients"])
    matrix = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    return Camera.from_matrix(_size(content["resolution"]), matrix, content["distortion_model"], distortion)
