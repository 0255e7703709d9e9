"""The files that users write or export: calibration, trajectory, mask."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from ruamel.yaml import YAML, YAMLError

from displace_ros.camera import Camera
from displace_ros.errors import InputError
from displace_ros.geometry import from_xyz_quaternion
from displace_ros.inputs.pictures import read_picture
from displace_ros.retrieve.fixed_region import SIZE
from displace_ros.trajectory import Trajectory
from displace_ros.view import to_grey


def read_text(path: Path) -> str:
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        content = YAML(typ="safe", pure=True).load(read_text(path))
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "not YAML"
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''}: {problem}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no `name: value` lines")
    return content


def read_table(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield ("file, line n", fields) for each line that is not blank or a comment."""
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        line = line.partition("#")[0]
        # A semicolon separates where the comma is the decimal mark; otherwise any of comma and space does.
        fields = line.replace(",", ".").replace(";", " ").split() if ";" in line else line.replace(",", " ").split()
        if fields := [field.strip('"') for field in fields if field.strip('"')]:
            yield f"{path}, line {number}", fields


def parse_stamp_ns(seconds: str) -> int:
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", seconds) or Decimal(seconds) >= 2**32:
        raise ValueError(f"the stamp {seconds} is not a time in seconds")
    return round(Decimal(seconds) * 10**9)


def read_trajectory(path: Path) -> Trajectory:
    """Read a TUM trajectory. A header line may name its columns."""
    poses: dict[int, np.ndarray] = {}
    for where, fields in read_table(path):
        if not poses and len(fields) == 8 and not any(character.isdigit() for character in "".join(fields)):
            if [name[-1].lower() for name in fields[1:]] != list("xyzxyzw") or "q" in fields[1].lower():
                raise InputError(f"{where}: the columns must be `stamp tx ty tz qx qy qz qw`, in that order")
            continue
        try:
            if len(fields) != 8:
                raise ValueError(f"expected the 8 numbers `stamp tx ty tz qx qy qz qw`, and found {len(fields)} fields")
            stamp_ns, pose = parse_stamp_ns(fields[0]), from_xyz_quaternion([float(field) for field in fields[1:]])
            if not np.allclose(poses.setdefault(stamp_ns, pose), pose, atol=0.01):
                raise ValueError(f"an earlier line has another pose for the stamp {fields[0]}")
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error
    if not poses:
        raise InputError(f"{path} holds no poses")
    return Trajectory(poses.items())


def read_camera(path: Path, rectified: bool = False) -> Camera:
    """Read a ROS calibration file."""
    content = read_yaml(path)

    def numbers(name: str) -> list[float]:
        entry = content[name]
        return [float(value) for value in np.ravel(entry["data"] if isinstance(entry, dict) else entry)]

    try:
        size = int(content["image_width"]), int(content["image_height"])
        if rectified:
            return Camera.from_matrix(size, numbers("projection_matrix"))
        model, distortion = content.get("distortion_model", "plumb_bob"), numbers("distortion_coefficients")
        return Camera.from_matrix(size, numbers("camera_matrix"), model, distortion)
    except KeyError as error:
        raise InputError(f"{path} is not a ROS calibration: it has no {error}") from error
    except (InputError, TypeError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error


def read_mask(path: Path) -> np.ndarray:
    """Return true for each coarse cell that the picture's black touches."""
    grey = to_grey(read_picture(path.expanduser()))
    hidden = cv2.resize((grey <= grey.max() // 2).astype(np.float32), SIZE, interpolation=cv2.INTER_AREA) > 0.01
    if hidden.mean() > 0.9:
        raise InputError(f"{path} hides nearly everything; a mask is white where the camera should look")
    return np.asarray(hidden)
