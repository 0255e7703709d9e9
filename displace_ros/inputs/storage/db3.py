"""rosbag2's SQLite files."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from displace_ros.inputs.pictures import MAX_BYTES
from displace_ros.inputs.storage.blocks import Channel, Entry, Storage


class Db3(Storage):
    MAGIC = b"SQLite format 3\0"

    def survey(self, path: Path) -> None:
        with _connect(path) as database:
            topics = database.execute("SELECT id, name, type FROM topics")
            self._channels = {id_: Channel(name, kind) for id_, name, kind in topics}
            with self._despite_damage():
                for id_, topic_id, time_ns, size in database.execute(
                    "SELECT id, topic_id, timestamp, length(data) FROM messages ORDER BY id"
                ):
                    self.counts[self._channels[topic_id]] += 1
                    self._add_to_block(max(time_ns, 0), id_, id_ + 1, size)

    def _block(self, path: Path, begin: int, end: int, topics: Collection[str]) -> Iterator[Entry]:
        wanted = ", ".join(str(int(id_)) for id_, channel in self._channels.items() if channel.topic in topics)
        with _connect(path) as database:
            for topic_id, time_ns, data in database.execute(
                "SELECT topic_id, timestamp, iif(length(data) <= ?, data, x'') FROM messages "
                f"WHERE id >= ? AND id < ? AND topic_id IN ({wanted}) ORDER BY id",
                (MAX_BYTES, begin, end),
            ):
                yield Entry(self._channels[topic_id], time_ns, data)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    # After a crash the last messages lie in the write-ahead log. Otherwise `immutable` leaves no files beside the bag.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # SQLite's switch for reading a file that is cut short.
        yield database
