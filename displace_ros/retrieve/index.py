"""Nearest descriptors, by FAISS."""

import faiss
import numpy as np


class Index:
    """An exact inner-product index. Rows are numbered in the order in which they were added."""

    def __init__(self) -> None:
        self._faiss: faiss.IndexScalarQuantizer | None = None

    def add(self, descriptor: np.ndarray) -> None:
        if self._faiss is None:
            half = faiss.ScalarQuantizer.QT_fp16
            self._faiss = faiss.IndexScalarQuantizer(len(descriptor), half, faiss.METRIC_INNER_PRODUCT)
        self._faiss.add_sa_codes(np.ascontiguousarray(descriptor, np.float16).view(np.uint8)[None])

    def search(self, descriptor: np.ndarray, among: np.ndarray, count: int) -> dict[int, float]:
        """Return row -> similarity, best first. Rows where `among` is false are never compared."""
        if self._faiss is None or not among.any():
            return {}
        bits = np.packbits(among, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        query = descriptor.astype(np.float32)[None]
        similarities, rows = self._faiss.search(query, count, params=faiss.SearchParameters(sel=selector))
        return {int(row): float(value) for row, value in zip(rows[0], similarities[0], strict=True) if row >= 0}

    def remove(self, row: int) -> None:
        """Later rows move up by one."""
        assert self._faiss is not None
        self._faiss.remove_ids(faiss.IDSelectorRange(row, row + 1))

    def descriptors(self, rows: np.ndarray) -> np.ndarray:
        return np.empty((0, 0), np.float32) if self._faiss is None else np.asarray(self._faiss.reconstruct_batch(rows))
