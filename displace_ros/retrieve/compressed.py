"""The index of a large map: IVF-PQ over a projection, in 200 bytes a reference."""

from collections.abc import Callable

import faiss
import numpy as np

WIDTH = 768
SAMPLE_VALUES = 2**26
"""Of the descriptors that training holds at once: 16,384 of the default's."""
MAX_CELLS = 256
SCANNED = 50_000
"""Codes that a search reads, about. They set its time, whatever the map's size."""


class CompressedIndex:
    """Gives rough similarities, by id. Nothing is removed from it: the caller ignores ids that are gone."""

    def __init__(self, index: faiss.IndexPreTransform) -> None:
        self._faiss, self._cells = index, faiss.extract_index_ivf(index)

    @classmethod
    def train(cls, sample: np.ndarray) -> "CompressedIndex":
        basis = _main_directions(sample, min(WIDTH, sample.shape[1] // 2 * 2, len(sample) // 2 * 2))
        projection = faiss.LinearTransform(*basis.shape)
        faiss.copy_array_to_vector(basis.T.ravel(), projection.A)
        projection.is_trained = True
        width, cells = basis.shape[1], min(MAX_CELLS, len(sample) // 64 + 1)
        codes = faiss.index_factory(width, f"IVF{cells},PQ{width // 2}x4fs", faiss.METRIC_INNER_PRODUCT)
        codes.train(sample @ basis)
        return cls(faiss.IndexPreTransform(projection, codes))

    @classmethod
    def read(cls, read: Callable[[int], bytes]) -> "CompressedIndex":
        return cls(faiss.read_index(faiss.PyCallbackIOReader(read)))

    def write(self, write: Callable[[bytes], int]) -> None:
        faiss.write_index(self._faiss, faiss.PyCallbackIOWriter(write))

    def __len__(self) -> int:
        return int(self._faiss.ntotal)

    def add(self, ids: np.ndarray, descriptors: np.ndarray) -> None:
        self._faiss.add_with_ids(descriptors, ids)

    def search(self, descriptor: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return ids and their rough similarities."""
        self._cells.nprobe = int(np.clip(self._cells.nlist * SCANNED // max(len(self), 1), 1, self._cells.nlist))
        similarities, ids = self._faiss.search(descriptor.astype(np.float32)[None], count)
        return ids[ids >= 0], similarities[ids >= 0]


def _main_directions(sample: np.ndarray, count: int) -> np.ndarray:
    """An orthonormal basis of about the leading principal directions, mixed so that each has a like variance.

    Two rounds of subspace iteration take a tenth of the time of the full eigenproblem.
    """
    random = np.random.default_rng(0)
    basis = random.standard_normal((sample.shape[1], count), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    return np.asarray(basis @ np.linalg.qr(random.standard_normal((count, count), np.float32))[0])
