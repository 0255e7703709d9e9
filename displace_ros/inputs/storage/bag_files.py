"""The files that make up a bag. What each is comes from its bytes, so metadata.yaml is never needed."""

import errno
import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from zstandard import FRAME_HEADER, ZstdDecompressor, ZstdError

from displace_ros.errors import InputError
from displace_ros.inputs.pictures import files_in
from displace_ros.inputs.storage.blocks import Channel, Entry, Storage
from displace_ros.inputs.storage.db3 import Db3
from displace_ros.inputs.storage.mcap import Mcap
from displace_ros.inputs.storage.ros1 import Ros1Bag
from displace_ros.inputs.text import read_yaml

log = logging.getLogger(__name__)
_BAG_NAME = re.compile(r"\.(mcap|db3|bag)(\.zstd?|\.active)?$", re.IGNORECASE)


def is_bag_file(path: Path) -> bool:
    return bool(_BAG_NAME.search(path.name))


class BagFiles:
    def __init__(self, path: Path) -> None:
        self.counts: Counter[Channel] = Counter()
        self._parts: list[tuple[Path, Storage]] = []
        faults = []
        for part in _parts_in(path) if path.is_dir() else [path]:
            try:
                self._parts.append((part, _survey(part)))
                self.counts += self._parts[-1][1].counts
            except InputError as error:  # A crash just after a split leaves an empty last file.
                faults.append(error)
        if not self._parts:
            raise faults[0]
        for fault in faults:
            log.warning("%s; reading the other files", fault)

    def read(self, topics: Collection[str]) -> Iterator[Entry]:
        for part, storage in self._parts:
            with _unpacked(part) as path:
                yield from storage.read(path, topics)


def _survey(part: Path) -> Storage:
    with _unpacked(part) as path:
        start = _start_of(path)
        kind = next((kind for kind in (Mcap, Db3, Ros1Bag) if start.startswith(kind.MAGIC)), None)
        if kind is None:
            why = "it is not MCAP, SQLite or a ROS 1 bag of version 2.0" if start else "it is empty"
            raise InputError(f"cannot read the bag {part}: {why}")
        storage = kind(str(part))
        storage.survey(path)
        return storage


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


@contextmanager
def _unpacked(part: Path) -> Iterator[Path]:
    """The file itself or, if it was compressed as a whole, a passing copy: indexes need random access."""
    try:
        if not _start_of(part).startswith(FRAME_HEADER):
            yield part
            return
        with TemporaryDirectory(prefix="displace-") as folder:
            with part.open("rb") as packed, Path(folder, "bag").open("wb") as copy:
                ZstdDecompressor().copy_stream(packed, copy)
            yield Path(copy.name)
    except (OSError, ZstdError, sqlite3.Error) as error:
        hint = "; set TMPDIR to a folder with room to unpack it" if getattr(error, "errno", 0) == errno.ENOSPC else ""
        raise InputError(f"cannot read the bag {part}: {error}{hint}") from error


def _parts_in(folder: Path) -> list[Path]:
    """In order. The parts of a split bag have names that differ only in their numbers."""
    found = {path.name: path for path in files_in(folder) if is_bag_file(path)}
    # Playing a compressed bag leaves an unpacked copy beside each file.
    parts = [path for path in found.values() if path.stem not in found]
    listed = _listed_in(folder / "metadata.yaml")
    if listed:
        parts = [path for path in parts if _family(path.name) in map(_family, listed)] or parts
    if not parts:
        raise InputError(f"{folder} has a metadata.yaml, but no .mcap or .db3 file")
    if len({_family(path.name) for path in parts}) > 1 and not listed:
        names = ", ".join(path.name for path in parts[:8])
        raise InputError(f"{folder} holds several bags: {names}; name the files that you want")
    present = {_BAG_NAME.sub("", name) for name in found}
    if missing := [name for name in listed if _BAG_NAME.sub("", name) not in present]:
        log.warning("%s lacks %s, which its metadata.yaml lists", folder, ", ".join(missing[:8]))
    return parts


def _listed_in(metadata: Path) -> list[str]:
    with suppress(InputError, KeyError, TypeError):
        return [Path(name).name for name in read_yaml(metadata)["rosbag2_bagfile_information"]["relative_file_paths"]]
    return []


def _family(name: str) -> str:
    return re.sub(r"\d+", "", _BAG_NAME.sub("", name))
