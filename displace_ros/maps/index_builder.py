"""Train a map's compressed index on a thread of its own, and keep it in the map."""

import io
import logging
import threading
import zlib
from dataclasses import dataclass

import numpy as np

from displace_ros.errors import MapError
from displace_ros.maps.database import Database
from displace_ros.maps.reference_tables import batches, read_descriptors
from displace_ros.retrieve.compressed import SAMPLE_VALUES, CompressedIndex
from displace_ros.retrieve.index import as_float32

log = logging.getLogger(__name__)
PART_BYTES = 2**20
"""Of one commit, for which a keyframe may have to wait."""


@dataclass
class Built:
    index: CompressedIndex
    below: int
    """It holds the references with ids under this."""
    trained_on: int


class IndexBuilder(threading.Thread):
    """Indexes the references `ids`, `anew` or by extending the stored index.

    That one is replaced in one last commit, so a kill loses only this work.
    """

    def __init__(self, database: Database, ids: np.ndarray, anew: bool = True) -> None:
        super().__init__(daemon=True)
        self.built: Built | None = None
        self._ids, self._anew = ids, anew
        self._database, self._using, self._stopped = database.for_another_thread(), threading.Lock(), False

    def run(self) -> None:
        try:
            with self._using:
                built = None if self._anew else stored_index(self._database)
            built = built or Built(CompressedIndex.train(self._sample()), 0, len(self._ids))
            self._fill(built, self._ids[self._ids >= built.below])
            if self._database.keeps_changes:
                self._save(built)
            self._fill(built, self._newer(built.below))
            self.built = built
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

    def _newer(self, first: int) -> np.ndarray:
        with self._using:
            rows = self._database.select("SELECT keyframe FROM refs WHERE keyframe >= ? ORDER BY 1", first)
            return np.array([id_ for (id_,) in rows], np.int64)

    def _fill(self, built: Built, ids: np.ndarray) -> None:
        for found, descriptors in map(self._read, batches(ids)):
            if len(found):
                built.index.add(found, as_float32(descriptors))
                built.below = int(found[-1]) + 1

    def _save(self, built: Built) -> None:
        with self._using:
            old = self._database.value("SELECT index_generation FROM map")
        self._drop_parts_but(old)
        buffer = io.BytesIO()
        built.index.write(buffer.write)
        buffer.seek(0)
        while data := buffer.read(PART_BYTES):
            self._write("INSERT INTO index_parts VALUES (NULL, ?, ?, ?)", old + 1, zlib.crc32(data), data)
        switch = "UPDATE map SET index_generation = ?, indexed_below = ?, index_trained_on = ?"
        self._write(switch, old + 1, built.below, built.trained_on)
        self._drop_parts_but(old + 1)

    def _drop_parts_but(self, generation: int) -> None:
        query = "DELETE FROM index_parts WHERE id = (SELECT min(id) FROM index_parts WHERE generation != ?)"
        while self._write(query, generation):
            pass

    def _write(self, query: str, *values: object) -> int:
        with self._using, self._database.transaction() as sql:
            return sql.execute(query, values).rowcount


def stored_index(database: Database) -> Built | None:
    """Return the map's index, if it has a sound one."""
    buffer, counts = io.BytesIO(), None
    # One statement, so that it sees one generation while another process writes the next.
    for crc32, data, below, trained_on in database.select(
        """SELECT crc32, data, indexed_below, index_trained_on
           FROM index_parts CROSS JOIN map ON generation = index_generation ORDER BY id"""
    ):
        if zlib.crc32(data) != crc32:
            log.warning("the search index of %s is damaged, and will be built anew", database.name)
            return None
        buffer.write(data)
        counts = below, trained_on
    buffer.seek(0)
    return counts and Built(CompressedIndex.read(buffer.read), *counts)
