"""ROS 1 bags of version 2.0."""

import io
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import IO, NamedTuple

from displace_ros.inputs.pictures import MAX_BYTES
from displace_ros.inputs.storage.blocks import Channel, Entry, inflate, read_exactly, read_up_to
from displace_ros.inputs.storage.records import RecordFile


class _Op(IntEnum):
    MESSAGE = 2
    CHUNK = 5
    CHUNK_INFO = 6
    CONNECTION = 7


class _Record(NamedTuple):
    fields: dict[bytes, bytes]
    data: bytes

    def number(self, name: bytes) -> int:
        return int.from_bytes(self.fields[name], "little")

    def time_ns(self, name: bytes) -> int:
        seconds, nanoseconds = struct.unpack("<II", self.fields[name])
        return int(seconds * 10**9 + nanoseconds)


class Ros1Bag(RecordFile[_Record]):
    MAGIC = b"#ROSBAG V2.0\n"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._channels: dict[int, Channel] = {}

    def _next(self, stream: IO[bytes]) -> _Record | None:
        if not (head := stream.read(4)):
            return None
        fields, size = _fields(read_exactly(stream, int.from_bytes(head, "little"))), _size(stream)
        if fields[b"op"][0] == _Op.CHUNK:  # The recorder fills in a chunk's size only when it ends the chunk.
            return _Record(fields, read_up_to(stream, size or MAX_BYTES))
        return _Record(fields, read_exactly(stream, size))

    def _entries(self, record: _Record) -> Iterator[Entry]:
        op = record.number(b"op")
        if op == _Op.MESSAGE:
            yield Entry(self._channels[record.number(b"conn")], record.time_ns(b"time"), record.data)
        elif op == _Op.CHUNK:
            yield from self._entries_in(inflate(record.data, record.fields[b"compression"].decode()))
        elif op == _Op.CONNECTION:
            self._learn(record)

    def _learn(self, connection: _Record) -> None:
        topic, kind = connection.fields[b"topic"].decode(), _fields(connection.data)[b"type"].decode()
        self._channels[connection.number(b"conn")] = Channel(topic, kind, ros1=True)

    def _read_index(self, file: IO[bytes]) -> None:
        file.seek(len(self.MAGIC))
        if not (header := self._next(file)) or not header.number(b"index_pos"):
            raise EOFError("it has no index")
        file.seek(header.number(b"index_pos"))
        chunks = 0
        while record := self._next(file):
            if record.number(b"op") == _Op.CONNECTION:
                self._learn(record)
            elif record.number(b"op") == _Op.CHUNK_INFO:
                chunks += 1
                self._add_chunk(record.time_ns(b"start_time"), record.number(b"chunk_pos"))
                for connection, count in struct.iter_unpack("<II", record.data):
                    self.counts[self._channels[connection]] += count
        if chunks != header.number(b"chunk_count"):
            raise EOFError("its end is missing")


def _size(stream: IO[bytes]) -> int:
    return int.from_bytes(read_exactly(stream, 4), "little")


def _fields(header: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(header), {}
    while stream.tell() < len(header):
        name, _, fields[name] = read_exactly(stream, _size(stream)).partition(b"=")
    return fields
