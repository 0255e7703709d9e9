"""A file of records, some of them chunks of records, with an index at its end unless the recorder crashed."""

import io
from abc import abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Generic, TypeVar

from displace_ros.inputs.storage.blocks import Entry, Storage

Record = TypeVar("Record")


class RecordFile(Storage, Generic[Record]):
    MAGIC: bytes

    @abstractmethod
    def _next(self, stream: IO[bytes]) -> Record | None:
        """Read one record; None where the messages end. Only a chunk is returned if it is cut short."""

    @abstractmethod
    def _entries(self, record: Record) -> Iterator[Entry]:
        """Yield a record's messages, and learn its channels."""

    @abstractmethod
    def _read_index(self, file: IO[bytes]) -> None: ...

    def survey(self, path: Path) -> None:
        with path.open("rb") as file:
            with self._despite_damage():
                self._read_index(file)
            if self._damaged or not (self._blocks and 0 < self.counts.total() < path.stat().st_size):
                self.counts.clear()
                del self._blocks[:]
                self._scan(file)

    def _scan(self, file: IO[bytes]) -> None:
        begin = file.seek(len(self.MAGIC))
        with self._despite_damage():
            while record := self._next(file):
                times_ns, size = [], 0
                with self._despite_damage():  # The records after a bad one may be fine.
                    for channel, time_ns, data in self._entries(record):
                        self.counts[channel] += 1
                        times_ns.append(time_ns)
                        size += len(data)
                if times_ns:
                    self._add_to_block(min(times_ns), begin, file.tell(), size)
                begin = file.tell()

    def _block(self, path: Path, begin: int, end: int, topics: Collection[str]) -> Iterator[Entry]:
        with path.open("rb") as file:
            file.seek(begin)
            while file.tell() < end and (record := self._next(file)):
                with self._despite_damage():
                    yield from (entry for entry in self._entries(record) if entry.channel.topic in topics)

    def _add_chunk(self, start_ns: int, offset: int) -> None:
        self._blocks.extend((start_ns, offset, offset + 1))

    def _entries_in(self, chunk: bytes) -> Iterator[Entry]:
        stream = io.BytesIO(chunk)
        while stream.tell() < len(chunk) and (record := self._next(stream)):
            yield from self._entries(record)
