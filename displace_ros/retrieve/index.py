"""Nearest descriptors, by FAISS."""

import faiss
import numpy as np

_HALF = faiss.ScalarQuantizer.QT_fp16


class Index:
    """An exact inner-product index. Rows are numbered in the order in which they were added."""

    def __init__(self) -> None:
        self._faiss: faiss.IndexScalarQuantizer | None = None

    def add(self, descriptors: np.ndarray) -> None:
        """One, or one a row."""
        rows = np.atleast_2d(np.ascontiguousarray(descriptors, np.float16))
        if self._faiss is None:
            self._faiss = faiss.IndexScalarQuantizer(rows.shape[1], _HALF, faiss.METRIC_INNER_PRODUCT)
        self._faiss.add_sa_codes(rows.view(np.uint8))

    def similarities(self, descriptor: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """To these rows, which ascend, or to all."""
        if self._faiss is None:
            return np.zeros(0, np.float32)
        chosen = None if rows is None else faiss.SearchParameters(sel=faiss.IDSelectorBatch(rows))
        _, similarities, found = self._faiss.range_search(descriptor.astype(np.float32)[None], -np.inf, params=chosen)
        return np.asarray(similarities[np.argsort(found, kind="stable")])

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


def as_float32(descriptors: np.ndarray) -> np.ndarray:
    """From float16, several times as fast as NumPy."""
    if not descriptors.size:
        return descriptors.astype(np.float32)
    return np.asarray(faiss.ScalarQuantizer(descriptors.shape[1], _HALF).decode(descriptors.view(np.uint8)))
