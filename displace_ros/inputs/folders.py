"""Folders of pictures, plain or in the TUM RGB-D layout."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from displace_ros.errors import FrameError, InputError
from displace_ros.inputs.files import parse_stamp_ns, read_table
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.pictures import read_picture, read_pixels
from displace_ros.keyframe import Keyframe
from displace_ros.trajectory import SAME_STAMP_NS

log = logging.getLogger(__name__)
PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}
TUM_UNITS_PER_M = 5000


@dataclass(frozen=True)
class _Entry:
    stamp_ns: int
    picture: Path
    depth: Path | None = None

    def load(self) -> Keyframe:
        return Keyframe(
            read_picture(self.picture), self.stamp_ns, depth_m=_read_depth(self.depth) if self.depth else None
        )


class Folder:
    """Every picture is a keyframe."""

    def __init__(self, path: Path) -> None:
        self.name = path.resolve().name
        self._entries = _tum_entries(path) if (path / "rgb.txt").is_file() else _plain_entries(path)
        if not self._entries:
            inner = sorted(child.name for child in path.iterdir() if child.is_dir() and not child.name.startswith("."))
            raise InputError(
                f"{path} holds no pictures and no bag" + (f"; its folders are {', '.join(inner[:8])}" if inner else "")
            )

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Frame]:
        return (Frame(entry.stamp_ns, entry.load) for entry in self._entries)


def pictures_in(folder: Path) -> list[Path]:
    """In natural order: 2.png before 10.png, in any letter case. Hidden files are left out."""

    def key(path: Path) -> tuple[list[str | int], str]:
        return [
            int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.stem.lower()))
        ], path.name

    return sorted(
        (
            path
            for path in folder.iterdir()
            if path.suffix.lower() in PICTURE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()
        ),
        key=key,
    )


def _plain_entries(folder: Path) -> list[_Entry]:
    """Names that are all numbers are stamps, in seconds or from 18 digits in ns. Else picture n is at n seconds."""
    paths = pictures_in(folder)
    try:
        stamps = [
            int(path.stem) if re.fullmatch(r"\d{18}|[1-4]\d{18}", path.stem) else parse_stamp_ns(path.stem)
            for path in paths
        ]
    except ValueError:
        stamps = [index * 10**9 for index in range(len(paths))]
    return sorted(map(_Entry, stamps, paths), key=lambda entry: entry.stamp_ns)


def _tum_entries(folder: Path) -> list[_Entry]:
    depths = _read_list(folder / "depth.txt") if (folder / "depth.txt").is_file() else []
    entries = []
    for stamp_ns, picture in _read_list(folder / "rgb.txt"):
        after = bisect_left(depths, stamp_ns, key=lambda pair: pair[0])
        near = [(abs(then_ns - stamp_ns), path) for then_ns, path in depths[max(after - 1, 0) : after + 1]]
        entries.append(_Entry(stamp_ns, picture, min(near)[1] if near and min(near)[0] <= SAME_STAMP_NS else None))
    return entries


def _read_list(path: Path) -> list[tuple[int, Path]]:
    listed = set()
    for where, fields in read_table(path):
        try:
            if len(fields) < 2:
                raise ValueError("expected `stamp file`")
            listed.add((parse_stamp_ns(fields[0]), path.parent / " ".join(fields[1:]).replace("\\", "/")))
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error
    return sorted(listed)


def _read_depth(path: Path) -> np.ndarray | None:
    try:
        pixels = read_pixels(path)
        if pixels.dtype != np.uint16 or pixels.ndim != 2:
            raise FrameError(f"{path} is not a 16-bit grey picture")
    except FrameError as error:
        log.warning("going on without depth: %s", error)
        return None
    return pixels / np.float32(TUM_UNITS_PER_M)
