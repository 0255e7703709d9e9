"""The references that one query is compared with: in a small map all, in a large one the likeliest."""

from collections.abc import Callable

import numpy as np

RECHECKED = 48
"""Beyond those that are asked for, this many rough similarities are made exact."""


class Ranking:
    """`rows` are the catalogue's, in the order of their ids. With `exact`, which gives the similarities of some
    ids, `similarities` are only rough, and may be NaN."""

    def __init__(
        self, rows: np.ndarray, similarities: np.ndarray, exact: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        self.rows, self._exact, self._rough = rows, exact, similarities
        self._similarities = np.full(len(rows), np.nan) if exact else similarities

    def nearest(self, among: np.ndarray, count: int) -> list[int]:
        """Return indices into `rows`, best first."""
        chosen = np.flatnonzero(among)
        if self._exact and count:
            ranked = chosen[np.argsort(-self._rough[chosen])]  # NaN comes last.
            unranked = np.isnan(self._rough[ranked])
            chosen = ranked[unranked | (np.arange(len(ranked)) < count + RECHECKED)]
            if len(unknown := np.sort(chosen[np.isnan(self._similarities[chosen])])):
                self._similarities[unknown] = self._exact(self.rows["id"][unknown])
        if len(chosen) > count > 0:
            chosen = np.sort(chosen[np.argpartition(-self._similarities[chosen], count - 1)[:count]])
        return [int(row) for row in chosen[np.argsort(-self._similarities[chosen], kind="stable")[:count]]]
