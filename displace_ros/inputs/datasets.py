"""The folder layouts of TUM RGB-D, KITTI odometry and EuRoC. Their ground truth is never opened here."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from displace_ros.camera import Camera
from displace_ros.errors import FrameError, InputError
from displace_ros.geometry import from_matrix, inverse
from displace_ros.inputs.calibrations import camera_from, numbers
from displace_ros.inputs.depth import RawStereo
from displace_ros.inputs.frames import Frame, picture_frame
from displace_ros.inputs.notices import Notices
from displace_ros.inputs.pictures import PICTURE_SUFFIXES, pictures_in, read_picture, read_pixels
from displace_ros.inputs.text import naming, parse_stamp_ns, read_table, read_yaml
from displace_ros.keyframe import Keyframe, Stereo
from displace_ros.trajectory import SAME_STAMP_NS

TUM_UNITS_PER_M = 5000


def dataset_frames(folder: Path) -> list[Frame] | None:
    """Return None if the folder has none of these layouts."""
    notices = Notices()
    if (folder / "rgb.txt").is_file():
        return _tum(folder, notices)
    for left in (0, 2):  # Grey first: the ground truth is of that camera.
        if (folder / "times.txt").is_file() and (folder / f"image_{left}").is_dir():
            return _kitti(folder, left, notices)
    for camera in (folder / "mav0" / "cam0", folder / "cam0", folder):
        if (camera / "data.csv").is_file() and (camera / "data").is_dir():
            return _euroc(camera.resolve(), notices)
    return None


def kitti_stamps(times: Path) -> list[int]:
    stamps = []
    for where, fields in read_table(times):
        with naming(where):
            stamps.append(parse_stamp_ns(" ".join(fields)))
    return stamps


def euroc_sensor(path: Path) -> tuple[Camera, np.ndarray]:
    """Return the camera, and its pose on the body."""
    content = read_yaml(path)
    with naming(path):
        return camera_from(content), from_matrix(numbers(content.get("T_BS", [])))


def _tum(folder: Path, notices: Notices) -> list[Frame]:
    def add_depth(path: Path, keyframe: Keyframe) -> Keyframe:
        with notices.leaving_out("depth"):
            pixels = read_pixels(path)
            if pixels.dtype != np.uint16 or pixels.ndim != 2:
                raise FrameError(f"{path} is not a 16-bit grey picture")
            keyframe = replace(keyframe, depth_m=pixels / np.float32(TUM_UNITS_PER_M))
        return keyframe

    depths = _read_list(folder / "depth.txt", folder, parse_stamp_ns) if (folder / "depth.txt").is_file() else []
    frames = []
    for stamp_ns, picture in _read_list(folder / "rgb.txt", folder, parse_stamp_ns):
        after = bisect_left(depths, stamp_ns, key=lambda pair: pair[0])
        near = [(abs(then_ns - stamp_ns), path) for then_ns, path in depths[max(after - 1, 0) : after + 1]]
        paired = near and min(near)[0] <= SAME_STAMP_NS
        frames.append(picture_frame(stamp_ns, picture, partial(add_depth, min(near)[1]) if paired else None))
    return frames


def _kitti(folder: Path, left: int, notices: Notices) -> list[Frame]:
    stamps, rights = kitti_stamps(folder / "times.txt"), folder / f"image_{left + 1}"
    projections = _kitti_projections(folder / "calib.txt") if (folder / "calib.txt").is_file() else {}
    left_p, right_p = projections.get(f"P{left}:"), projections.get(f"P{left + 1}:")

    def calibrate(name: str, keyframe: Keyframe) -> Keyframe:
        if left_p is None:
            notices.without("intrinsics", f"there is no P{left} in {folder / 'calib.txt'}")
            return keyframe
        keyframe = replace(keyframe, camera=Camera.from_matrix((keyframe.image.shape[1], len(keyframe.image)), left_p))
        if right_p is not None and rights.is_dir():
            with notices.leaving_out("the right picture"):
                right = _read_right(rights / name, keyframe)
                keyframe = replace(keyframe, stereo=Stereo(right, (left_p[3] - right_p[3]) / left_p[0]))
        return keyframe

    frames = []
    for picture in pictures_in(folder / f"image_{left}"):  # By its number, so that pictures may be missing.
        if not (picture.stem.isdecimal() and int(picture.stem) < len(stamps)):
            raise InputError(f"{folder / 'times.txt'} has {len(stamps)} stamps, and none for {picture.name}")
        frames.append(picture_frame(stamps[int(picture.stem)], picture, partial(calibrate, picture.name)))
    return frames


def _kitti_projections(path: Path) -> dict[str, list[float]]:
    projections = {}
    for where, (name, *fields) in read_table(path):
        if name.startswith("P"):
            with naming(where):
                projections[name] = [float(field) for field in fields]
                Camera.from_matrix((1, 1), projections[name])  # To refuse a bad one now, and by its line.
    return projections


def _euroc(folder: Path, notices: Notices) -> list[Frame]:
    """The pictures stay raw, as `cam0` saw them, so the right ones become depth here."""
    pictures, other = _read_list(folder / "data.csv", folder / "data", int), folder.with_name("cam1")
    if not (folder / "sensor.yaml").is_file():
        return [picture_frame(*pair) for pair in pictures]
    (camera, body_T_left), stereo = euroc_sensor(folder / "sensor.yaml"), None
    if other != folder and (other / "sensor.yaml").is_file() and (other / "data").is_dir():
        right_camera, body_T_right = euroc_sensor(other / "sensor.yaml")
        with notices.leaving_out("the right pictures"):
            stereo = RawStereo(camera, right_camera, inverse(body_T_left) @ body_T_right)

    def calibrate(name: str, keyframe: Keyframe) -> Keyframe:
        with notices.leaving_out("intrinsics"):
            keyframe = replace(keyframe, camera=camera.for_picture(keyframe.image))
        if stereo and keyframe.camera:
            with notices.leaving_out("the right picture"):
                right = _read_right(other / "data" / name, keyframe)
                keyframe = replace(keyframe, depth_m=stereo.depth_m(keyframe.image, right))
        return keyframe

    return [picture_frame(stamp_ns, picture, partial(calibrate, picture.name)) for stamp_ns, picture in pictures]


def _read_right(path: Path, left: Keyframe) -> np.ndarray:
    if (right := read_picture(path)).shape[:2] != left.image.shape[:2]:
        raise FrameError(f"{path} is not of the left picture's size")
    return right


def _read_list(path: Path, folder: Path, parse: Callable[[str], int]) -> list[tuple[int, Path]]:
    """Lines of `stamp file`, under any header."""
    listed: set[tuple[int, Path]] = set()
    for where, (stamp, *words) in read_table(path):
        if listed or stamp[0].isdigit() or (words and Path(words[-1]).suffix.lower() in PICTURE_SUFFIXES):
            with naming(where):
                if not words or not 0 <= parse(stamp) < 2**32 * 10**9:
                    raise ValueError("expected `stamp file`")
                listed.add((parse(stamp), folder / " ".join(words).replace("\\", "/")))
    return sorted(listed)
