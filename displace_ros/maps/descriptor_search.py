"""The map's search by descriptor. It starts exact, and becomes compressed by itself as the map grows."""

import numpy as np

from displace_ros.maps.index_builder import IndexBuilder, stored_index
from displace_ros.maps.map_file import MapFile
from displace_ros.maps.reference_tables import batches
from displace_ros.retrieve.area import Area
from displace_ros.retrieve.catalogue import Catalogue
from displace_ros.retrieve.index import Index, as_float32
from displace_ros.retrieve.ranking import Ranking

MAX_EXACT = 8000
"""References that an exact search gets through in about 5 ms."""
MAX_UNSAVED = 20_000
"""The index is trained again once this many references have come or gone, or half of the map has. Opening encodes
the new ones."""
RANKED = 1000


class DescriptorSearch:
    """Follows the catalogue: call `add` and `remove` with each of its changes."""

    def __init__(self, file: MapFile, catalogue: Catalogue) -> None:
        self._file, self._catalogue, self._exact = file, catalogue, Index()
        self._builder: IndexBuilder | None = None
        self._compressed, below = stored_index(file.database) if len(catalogue.ids) >= MAX_EXACT else (None, 0)
        self._unsaved = self._catch_up(below)
        if self._compressed is not None:  # References that are gone crowd its answers, so they count as changes.
            self._unsaved += len(self._compressed) - len(catalogue.ids)

    @property
    def is_exact(self) -> bool:
        return self._compressed is None

    def add(self, ids: np.ndarray, descriptors: np.ndarray) -> None:
        self._unsaved += len(ids)
        self._index(ids, descriptors)

    def _index(self, ids: np.ndarray, descriptors: np.ndarray) -> None:
        if self._compressed is None:
            self._exact.add(descriptors)
        else:
            self._compressed.add(ids, as_float32(descriptors))

    def _catch_up(self, below: int) -> int:
        """Index the references from that id on, and return their number."""
        ids = self._catalogue.ids[np.searchsorted(self._catalogue.ids, below) :]
        for batch in batches(ids):
            self._index(batch, self._file.descriptors(batch))
        return len(ids)

    def remove(self, row: int) -> None:
        if self._compressed is None:
            self._exact.remove(row)
        else:
            self._unsaved += 1

    def rank(self, descriptor: np.ndarray, also: Area | None = None, only: np.ndarray | None = None) -> Ranking:
        """Rank the references `only`, or else the map. Those of `also` are in any case among the rows."""
        self.tend()
        rows = self._catalogue.rows
        if only is not None:
            ids, rough = only, np.full(len(only), np.nan)
        elif self._compressed is not None:
            ids, rough = self._compressed.search(descriptor, RANKED)
        else:
            return Ranking(rows, self._exact.similarities(descriptor))
        extra = np.array(also.references(self._file) if also else [], np.int64)
        ids, first = np.unique(np.concatenate([ids, extra]), return_index=True)
        found, held = self._catalogue.find(ids)
        rough = np.concatenate([rough, np.full(len(extra), np.nan)])[first][held]
        if self._compressed is None:
            return Ranking(rows[found], self._exact.similarities(descriptor, found))
        query = descriptor.astype(np.float32)
        return Ranking(rows[found], rough, lambda ids: as_float32(self._file.descriptors(ids)) @ query)

    def tend(self, wait: bool = False) -> None:
        """Start training if it is due, and take over an index that is ready."""
        count = len(self._catalogue.ids)
        if (
            self._builder is None
            and self._unsaved >= np.clip(count // 2, MAX_EXACT, MAX_UNSAVED)
            and count >= MAX_EXACT
        ):
            self._builder, self._unsaved = IndexBuilder(self._file.database, self._catalogue.ids.copy()), 0
            self._builder.start()
        if self._builder and wait:
            self._builder.join()
        if self._builder and not self._builder.is_alive():
            built, self._builder = self._builder, None
            if built.index is not None:
                self._compressed, self._exact = built.index, Index()
                self._catch_up(built.below)

    def close(self) -> None:
        if self._builder:
            self._builder.stop()
