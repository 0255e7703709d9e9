"""MCAP, with ROS 2 or ROS 1 messages."""

import io
import zlib
from collections.abc import Iterator
from typing import IO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from displace_ros.inputs.storage.blocks import Channel, Entry, inflate, read_exactly, read_up_to
from displace_ros.inputs.storage.records import RecordFile

_FOOTER_BYTES = 29


class Mcap(RecordFile[tuple[int, bytes]]):
    MAGIC = b"\x89MCAP0\r\n"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._schemas: dict[int, records.Schema] = {}
        self._channels: dict[int, Channel] = {}

    def _next(self, stream: IO[bytes]) -> tuple[int, bytes] | None:
        head = read_exactly(stream, 9)
        opcode, size = head[0], int.from_bytes(head[1:], "little")
        if not opcode:
            raise EOFError("its end was never written")
        if opcode in (Opcode.DATA_END, Opcode.FOOTER):
            return None
        return opcode, (read_up_to if opcode == Opcode.CHUNK else read_exactly)(stream, size)

    def _entries(self, record: tuple[int, bytes]) -> Iterator[Entry]:
        opcode, stream = record[0], ReadDataStream(io.BytesIO(record[1]))
        if opcode == Opcode.MESSAGE:
            message = records.Message.read(stream, len(record[1]))
            yield Entry(self._channels[message.channel_id], message.log_time, message.data)
        elif opcode == Opcode.CHUNK:
            chunk = records.Chunk.read(stream)
            data = inflate(chunk.data, chunk.compression)
            if (
                len(data) == chunk.uncompressed_size
                and chunk.uncompressed_crc
                and zlib.crc32(data) != chunk.uncompressed_crc
            ):
                raise ValueError("a chunk's checksum is wrong")
            yield from self._entries_in(data)
        else:
            self._learn(opcode, stream)

    def _learn(self, opcode: int, stream: ReadDataStream) -> None:
        if opcode == Opcode.SCHEMA:
            schema = records.Schema.read(stream)
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = records.Channel.read(stream)
            schema = self._schemas[channel.schema_id] if channel.schema_id else records.Schema(0, b"", "", "")
            # Some converters label ROS 1 payloads as CDR, and only the schema tells.
            ros1 = channel.message_encoding == "ros1" or schema.encoding == "ros1msg"
            readable = ros1 or channel.message_encoding == "cdr"
            kind = schema.name if readable else f"{schema.name} as {channel.message_encoding}"
            self._channels[channel.id] = Channel(channel.topic, kind, ros1)

    def _read_index(self, file: IO[bytes]) -> None:
        file.seek(max(file.seek(0, io.SEEK_END) - _FOOTER_BYTES - len(self.MAGIC), 0))
        footer = file.read()
        if not footer.endswith(self.MAGIC):
            raise EOFError("its end is missing")
        if not (summary_start := int.from_bytes(footer[9:17], "little")):
            return
        file.seek(summary_start)
        counts = {}
        while record := self._next(file):
            opcode, stream = record[0], ReadDataStream(io.BytesIO(record[1]))
            if opcode == Opcode.CHUNK_INDEX:
                index = records.ChunkIndex.read(stream)
                self._add_chunk(index.message_start_time, index.chunk_start_offset)
            elif opcode == Opcode.STATISTICS:
                counts = records.Statistics.read(stream).channel_message_counts
            else:
                self._learn(opcode, stream)
        for channel_id, count in counts.items():
            self.counts[self._channels[channel_id]] += count
