"""Trajectory files: TUM, any table whose header names the columns, and the ground truth of KITTI and EuRoC."""

import re
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from pathlib import Path

import numpy as np

from displace_ros.errors import InputError
from displace_ros.geometry import from_matrix, from_xyz_quaternion
from displace_ros.inputs.datasets import euroc_sensor, kitti_stamps
from displace_ros.inputs.text import (
    naming,
    parse_any_stamp_ns,
    parse_stamp_ns,
    read_table,
    read_text,
    split_fields,
    uncommented,
)

TUM = "`stamp tx ty tz qx qy qz qw`"
_STAMP_NAMES = "stamp", "time", "^(ts?|secs?|seconds)$"
_Row = tuple[str, list[str]]


def read_poses(path: Path) -> dict[int, np.ndarray]:
    """Return the optical frame's pose at each stamp."""
    rows = list(dropwhile(lambda row: not _is_data(row[1]), read_table(path)))
    if not rows:
        raise InputError(f"{path} holds no poses")
    names = _header(path, len(rows[0][1]))
    read = _named(path, names, rows) if names else _kitti(path, rows) if len(rows[0][1]) == 12 else _tum(rows)
    poses: dict[int, np.ndarray] = {}
    for where, stamp_ns, pose in read:
        if poses.setdefault(stamp_ns, pose) is not pose and not np.allclose(poses[stamp_ns], pose, atol=0.01):
            raise InputError(f"{where}: an earlier line has another pose for the stamp {stamp_ns / 1e9:.15g}")
    return poses


def _is_data(fields: list[str]) -> bool:
    """A title or a header is mostly words."""
    return 2 * sum(bool(re.match(r"[-+]?\.?\d|nan$", field, re.IGNORECASE)) for field in fields) > max(len(fields), 4)


def _header(path: Path, width: int) -> list[str]:
    """The names, without their units, in the last line above the data that names the axes, be it a comment."""
    lines = read_text(path).splitlines()
    for line in reversed(list(takewhile(lambda line: not _is_data(split_fields(uncommented(line))), lines))):
        names = split_fields(re.sub(r"\[.*?\]|\(.*?\)|[#%]", " ", line.lower()))
        if all(_along(axis, names) for axis in "xyz") and uncommented(line).strip():
            return names
        if columns := _columns(names):
            # A comment may have other words too, as in `# format: stamp x y z qx qy qz qw`.
            return names if len(names) == width or width > 8 else [names[index] for index in sorted(columns)]
    return []


def _along(axis: str, names: list[str]) -> list[int]:
    pattern = rf"(.*[^a-z])?([tpqr]|pos|position|trans|rot|quat|orientation)?{axis}"
    return [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]


def _columns(names: list[str]) -> list[int] | None:
    """Where stamp, x, y, z, qx, qy, qz and qw are. Of two columns that end alike, the second is the rotation's."""
    stamps = [index for word in _STAMP_NAMES for index, name in enumerate(names) if re.search(word, name)]
    position, rotation = [], []
    for axis in "xyzw":
        along = _along(axis, names)
        turns = [index for index in along if re.search("^[qr]|quat|orient|rot", names[index])]
        turns = turns or (along if axis == "w" else along[1:])
        position += [index for index in along if index not in turns][:1]
        rotation += turns[:1]
    return [stamps[0], *position[:3], *rotation] if stamps and len(position) >= 3 and len(rotation) == 4 else None


def _named(path: Path, names: list[str], rows: list[_Row]) -> Iterator[tuple[str, int, np.ndarray]]:
    if (columns := _columns(names)) is None:
        raise InputError(f"{path}: its header must name the columns {TUM}, in any order; it has `{' '.join(names)}`")
    stamp, *others = columns
    body_T_camera = np.eye(4)
    if "p_rs_r_x" in names:  # EuRoC's poses are the IMU's.
        sensor = path.resolve().parent.parent / "cam0" / "sensor.yaml"
        if not sensor.is_file():
            raise InputError(f"{path} holds EuRoC's poses of the IMU; the camera's place on it must be in {sensor}")
        body_T_camera = euroc_sensor(sensor)[1]
    for where, fields in rows:
        with naming(where):
            if len(fields) != len(names):
                raise ValueError(f"expected the {len(names)} fields that the header names, and found {len(fields)}")
            pose = from_xyz_quaternion([float(fields[index]) for index in others])
            yield where, parse_any_stamp_ns(fields[stamp]), pose @ body_T_camera


def _tum(rows: list[_Row]) -> Iterator[tuple[str, int, np.ndarray]]:
    for where, fields in rows:
        with naming(where):
            if len(fields) != 8:
                raise ValueError(f"expected the 8 numbers {TUM}, and found {len(fields)} fields")
            yield where, parse_stamp_ns(fields[0]), from_xyz_quaternion([float(field) for field in fields[1:]])


def _kitti(path: Path, rows: list[_Row]) -> Iterator[tuple[str, int, np.ndarray]]:
    folder = path.resolve().parent
    places = [folder.parent / "sequences" / path.stem / "times.txt", folder / "times.txt"]
    if (times := next(filter(Path.is_file, places), None)) is None:
        raise InputError(f"{path} has KITTI's 12 numbers a line, not {TUM}, so it needs {places[0]} or {places[1]}")
    stamps = kitti_stamps(times)
    if len(stamps) != len(rows):
        raise InputError(f"{path} has {len(rows)} poses, but {times} has {len(stamps)} stamps")
    for stamp_ns, (where, fields) in zip(stamps, rows, strict=True):
        with naming(where):
            yield where, stamp_ns, from_matrix([float(field) for field in fields])
