"""What the storage formats share: a file is a row of blocks, of about a megabyte, whose times may overlap."""

import heapq
import io
import logging
from abc import ABC, abstractmethod
from array import array
from bz2 import BZ2File
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from lz4.frame import LZ4FrameFile
from zstandard import ZstdDecompressor

from displace_ros.inputs.pictures import MAX_BYTES

log = logging.getLogger(__name__)
BLOCK_BYTES = 1 << 20
MAX_HELD_BYTES = 256 << 20
"""Of messages that wait for earlier ones in other blocks."""


class Channel(NamedTuple):
    topic: str
    type: str
    ros1: bool = False


class Entry(NamedTuple):
    channel: Channel
    time_ns: int
    """When it was recorded."""
    data: bytes


class Storage(ABC):
    """Keeps three numbers a block. It holds no file open, and is given the path anew, which may be a passing copy."""

    def __init__(self, name: str) -> None:
        self.counts: Counter[Channel] = Counter()
        self._name, self._damaged = name, False
        self._blocks, self._last_block_bytes = array("Q"), BLOCK_BYTES

    @abstractmethod
    def survey(self, path: Path) -> None:
        """Count the messages and find the blocks."""

    @abstractmethod
    def _block(self, path: Path, begin: int, end: int, topics: Collection[str]) -> Iterator[Entry]: ...

    def read(self, path: Path, topics: Collection[str]) -> Iterator[Entry]:
        """Yield in the order of recording. A converted bag may hold one topic after another."""
        held: list[tuple[int, int, Entry]] = []
        held_bytes, order, blocks = 0, count(), np.reshape(self._blocks, (-1, 3))
        for index in np.argsort(blocks[:, 0], kind="stable"):
            start_ns, begin, end = blocks[index].tolist()
            while held and (held[0][0] <= start_ns or held_bytes > MAX_HELD_BYTES):
                entry = heapq.heappop(held)[2]
                held_bytes -= len(entry.data)
                yield entry
            with self._despite_damage():
                for entry in self._block(path, begin, end, topics):
                    heapq.heappush(held, (entry.time_ns, next(order), entry))
                    held_bytes += len(entry.data)
        yield from (entry for *_, entry in sorted(held))

    def _add_to_block(self, time_ns: int, begin: int, end: int, size: int) -> None:
        if self._last_block_bytes >= BLOCK_BYTES:
            self._blocks.extend((time_ns, begin, end))
            self._last_block_bytes = 0
        self._blocks[-3], self._blocks[-1] = min(self._blocks[-3], time_ns), end
        self._last_block_bytes += size

    @contextmanager
    def _despite_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Bad bytes surface as whatever a parser or a decompressor trips on.
            if not self._damaged:
                log.warning("%s is cut short or damaged (%s); reading what is whole", self._name, error)
            self._damaged = True


def read_up_to(stream: IO[bytes], size: int) -> bytes:
    if size > MAX_BYTES:
        raise ValueError(f"a record has {size:,} bytes, and the limit is {MAX_BYTES:,}")
    return stream.read(size)


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    if len(data := read_up_to(stream, size)) < size:
        raise EOFError("its end is missing")
    return data


def inflate(data: bytes, compression: str) -> bytes:
    """Return as much as the data holds, even if it is cut short."""
    if compression in ("", "none"):
        return data
    stream, pieces, size = _DECOMPRESSORS[compression](io.BytesIO(data)), [], 0
    with suppress(EOFError):
        while piece := stream.read1(BLOCK_BYTES):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_BYTES:
                raise ValueError(f"a record unpacks to more than {MAX_BYTES:,} bytes")
    return b"".join(pieces)


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "zstd": lambda stream: ZstdDecompressor().stream_reader(stream, read_across_frames=True),
    "lz4": LZ4FrameFile,
    "bz2": BZ2File,
}
