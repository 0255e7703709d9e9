"""The map's search by descriptor. It starts exact, and becomes compressed by itself as the map grows."""

import numpy as np

from displace_ros.maps.index_builder import Built, IndexBuilder, stored_index
from displace_ros.maps.map_file import MapFile
from displace_ros.maps.reference_tables import batches
from displace_ros.retrieve.area import Area
from displace_ros.retrieve.catalogue import Catalogue
from displace_ros.retrieve.compressed import CompressedIndex
from displace_ros.retrieve.index import Index, as_float32
from displace_ros.retrieve.ranking import Ranking

MAX_EXACT = 8000
"""References that an exact search gets through in about 5 ms."""
MAX_UNSAVED = 5000
"""The stored index may lack this many references, which opening the map has to encode."""
RANKED = 1000


class DescriptorSearch:
    """Follows the catalogue: call `add` and `remove` with each of its changes."""

    def __init__(self, file: MapFile, catalogue: Catalogue) -> None:
        self._file, self._catalogue, self._exact = file, catalogue, Index()
        self._compressed: CompressedIndex | None = None
        self._builder: IndexBuilder | None = None
        self._trained_on, self._unsaved, self._failed = 0, 0, False
        self._take_over(stored_index(file.database) if len(catalogue.ids) >= MAX_EXACT else None)

    @property
    def is_exact(self) -> bool:
        return self._compressed is None

    def add(self, ids: np.ndarray, descriptors: np.ndarray) -> None:
        self._unsaved += len(ids)
        if self._compressed is None:
            self._exact.add(descriptors)
        else:
            self._compressed.add(ids, as_float32(descriptors))

    def _take_over(self, built: Built | None) -> None:
        """Switch to that index, if any, and add the references that it lacks."""
        if built:
            self._compressed, self._trained_on, self._exact = built.index, built.trained_on, Index()
        ids, self._unsaved = self._catalogue.ids, 0
        for batch in batches(ids[np.searchsorted(ids, built.below if built else 0) :]):
            self.add(batch, self._file.descriptors(batch))

    def remove(self, row: int) -> None:
        if self._compressed is None:
            self._exact.remove(row)

    def rank(self, descriptor: np.ndarray, also: Area | None = None, only: np.ndarray | None = None) -> Ranking:
        """Rank the references `only`, or else the map. Those of `also` are in any case among the rows."""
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
        """Start the background work that is due, and take over an index that is ready."""
        ids, lags = self._catalogue.ids, self._unsaved >= MAX_UNSAVED
        if self._builder is None and len(ids) >= MAX_EXACT and (lags or not self._failed):
            stale = self._changes() >= self._trained_on / 2
            if stale or (lags and self._file.database.keeps_changes):
                self._builder, self._unsaved = IndexBuilder(self._file.database, ids.copy(), anew=stale), 0
                self._builder.start()
        if self._builder and wait:
            self._builder.join()
        if self._builder and not self._builder.is_alive():
            built, self._builder = self._builder.built, None
            self._failed = built is None
            if built:
                self._take_over(built)

    def _changes(self) -> int:
        """The references that have come since the training, and those that have gone and crowd its answers."""
        held = 0 if self._compressed is None else len(self._compressed)
        return max(held - self._trained_on, 0) + max(held - len(self._catalogue.ids), 0)

    def close(self) -> None:
        if self._builder:
            self._builder.stop()
