"""Train a map's compressed index on a thread of its own, and keep it in the map."""

import io
import logging
import threading
import zlib
from collections.abc import Iterator

import numpy as np

from displace_ros.errors import MapError
from displace_ros.maps.database import Database
from displace_ros.maps.reference_tables import batches, read_descriptors
from displace_ros.retrieve.compressed import SAMPLE_VALUES, CompressedIndex
from displace_ros.retrieve.index import as_float32

log = logging.getLogger(__name__)


class IndexBuilder(threading.Thread):
    """Indexes the references `ids`. The stored index changes in one last commit, so a kill loses only this work."""

    def __init__(self, database: Database, ids: np.ndarray) -> None:
        super().__init__(daemon=True)
        self.index: CompressedIndex | None = None
        """Set once it holds the references with ids under `below`."""
        self.below, self._ids = int(ids[-1]) + 1, ids
        self._database, self._using, self._stopped = database.for_another_thread(), threading.Lock(), False

    def run(self) -> None:
        try:
            index = CompressedIndex.train(self._sample())
            self._fill(index, self._ids)
            if self._database.keeps_changes:
                self._save(index)
            self._fill(index, self._newer())
            self.index = index
        except MapError as error:
            if not self._stopped:
                log.warning("the search index could not be rebuilt: %s", error)
        finally:
            self.stop()

    def stop(self) -> None:
        """Let go of the map at once. The thread ends when it next needs it."""
        with self._using:
            self._stopped = True
            self._database.close()

    def _read(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self._using:
            return read_descriptors(self._database, ids)

    def _sample(self) -> np.ndarray:
        """Spread evenly over the whole map."""
        width = self._read(self._ids[:1024])[1].shape[1]
        chosen = np.sort(np.random.default_rng(0).permutation(self._ids)[: max(SAMPLE_VALUES // width, 1024)])
        parts = (descriptors for found, descriptors in map(self._read, batches(chosen)) if len(found))
        return as_float32(np.concatenate(list(parts)))

    def _newer(self) -> np.ndarray:
        with self._using:
            rows = self._database.select("SELECT keyframe FROM refs WHERE keyframe >= ? ORDER BY 1", self.below)
            return np.array([id_ for (id_,) in rows], np.int64)

    def _fill(self, index: CompressedIndex, ids: np.ndarray) -> None:
        for found, descriptors in map(self._read, batches(ids)):
            if len(found):
                index.add(found, as_float32(descriptors))
                self.below = max(self.below, int(found[-1]) + 1)

    def _save(self, index: CompressedIndex) -> None:
        with self._using:
            stored = self._database.value("SELECT index_generation FROM map")
        self._drop_parts_but(stored)
        buffer = io.BytesIO()
        index.write(buffer.write)
        buffer.seek(0)
        while data := buffer.read(2**20):  # Small commits, so that no keyframe waits long for one.
            self._write("INSERT INTO index_parts VALUES (NULL, ?, ?, ?)", stored + 1, zlib.crc32(data), data)
        self._write("UPDATE map SET index_generation = ?, indexed_below = ?", stored + 1, self.below)
        self._drop_parts_but(stored + 1)

    def _drop_parts_but(self, generation: int) -> None:
        query = "DELETE FROM index_parts WHERE id = (SELECT min(id) FROM index_parts WHERE generation != ?)"
        while self._write(query, generation):
            pass

    def _write(self, query: str, *values: object) -> int:
        with self._using, self._database.transaction() as sql:
            return sql.execute(query, values).rowcount


def stored_index(database: Database) -> tuple[CompressedIndex | None, int]:
    """Return the map's index, if it has a sound one, and the first id that it does not hold."""
    parts = list(_stored_parts(database))
    if not parts:
        return None, 0
    if any(zlib.crc32(data) != crc32 for crc32, data, _ in parts):
        log.warning("the search index of %s is damaged, and will be built anew", database.name)
        return None, 0
    below, data = parts[0][2], io.BytesIO(b"".join(part[1] for part in parts))
    del parts
    return CompressedIndex.read(data.read), below


def _stored_parts(database: Database) -> Iterator[tuple[int, bytes, int]]:
    # One statement, so that it sees one generation while another process writes the next.
    return database.select(
        "SELECT crc32, data, indexed_below FROM index_parts JOIN map ON generation = index_generation ORDER BY id"
    )
