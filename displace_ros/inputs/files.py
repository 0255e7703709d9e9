"""The files that users write or export: calibration, trajectory, mask."""

from pathlib import Path

import cv2
import numpy as np

from displace_ros.camera import Camera
from displace_ros.errors import InputError
from displace_ros.inputs.calibrations import camera_from
from displace_ros.inputs.pictures import read_picture
from displace_ros.inputs.pose_files import read_poses
from displace_ros.inputs.text import naming, read_yaml
from displace_ros.retrieve.fixed_region import SIZE
from displace_ros.trajectory import Trajectory
from displace_ros.view import to_grey


def read_trajectory(path: Path) -> Trajectory:
    return Trajectory(read_poses(path.expanduser()).items())


def read_camera(path: Path, rectified: bool = False) -> Camera:
    with naming(path):
        return camera_from(read_yaml(path), rectified)


def read_mask(path: Path) -> np.ndarray:
    """Return true for each coarse cell that the picture's black touches."""
    grey = to_grey(read_picture(path.expanduser()))
    hidden = cv2.resize((grey <= grey.max() // 2).astype(np.float32), SIZE, interpolation=cv2.INTER_AREA) > 0.01
    if hidden.mean() > 0.9:
        raise InputError(f"{path} hides nearly everything; a mask is white where the camera should look")
    return np.asarray(hidden)
