"""Folders of pictures. Every picture is a keyframe."""

from collections.abc import Iterator
from pathlib import Path

from displace_ros.errors import InputError
from displace_ros.inputs.datasets import dataset_frames
from displace_ros.inputs.frames import Frame, picture_frame
from displace_ros.inputs.pictures import PICTURE_SUFFIXES, pictures_in
from displace_ros.inputs.text import parse_any_stamp_ns


def is_folder_input(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in PICTURE_SUFFIXES


class Folder:
    """Plain, or in a dataset's layout. A single picture is a folder of one."""

    def __init__(self, path: Path) -> None:
        self.name = path.resolve().name
        self._frames = dataset_frames(path) or _plain_frames(pictures_in(path) if path.is_dir() else [path])
        if not self._frames:
            inner = sorted(child.name for child in path.iterdir() if child.is_dir() and not child.name.startswith("."))
            raise InputError(
                f"{path} holds no pictures and no bag" + (f"; its folders are {', '.join(inner[:8])}" if inner else "")
            )

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Frame]:
        return iter(self._frames)


def _plain_frames(paths: list[Path]) -> list[Frame]:
    """Names that are all numbers are stamps, in seconds or from 18 digits in ns. Else picture n is at n seconds."""
    try:
        stamps = [parse_any_stamp_ns(path.stem) for path in paths]
    except ValueError:
        stamps = [index * 10**9 for index in range(len(paths))]
    return sorted(map(picture_frame, stamps, paths), key=lambda frame: frame.stamp_ns)
