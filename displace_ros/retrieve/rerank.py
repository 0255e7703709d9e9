"""Compare two pictures patch by patch."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from displace_ros.retrieve.fixed_region import mask_at

LAYOUT_TOLERANCE = 2.0
"""In patches. Loose, because parallax bends the layout."""


@dataclass(frozen=True)
class Patches:
    """A picture's tokens outside its fixed region."""

    tokens: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, tokens: np.ndarray, fixed: np.ndarray) -> "Patches":
        rows, columns = tokens.shape[:2]
        free, centres = _free_patches(fixed.tobytes(), len(fixed), rows, columns)
        return cls(tokens.reshape(rows * columns, -1).take(free, axis=0) / np.float32(127), centres)


@dataclass(frozen=True)
class PatchMatch:
    score: float
    query_centres: np.ndarray
    match_centres: np.ndarray

    @cached_property
    def nearness(self) -> float:
        """The score, less what a difference in zoom shows: one camera stands well behind the other."""
        spreads = self.query_centres.var(axis=0).sum(), self.match_centres.var(axis=0).sum()
        return float(self.score * (min(spreads) / max(*spreads, 1e-6)) ** 0.5)

    def warp(self) -> np.ndarray:
        """The shift, turn and scale that best take the query's grid to the match's."""
        if len(self.query_centres) < 2:
            return np.eye(2, 3)
        found = cv2.estimateAffinePartial2D(
            self.query_centres, self.match_centres, ransacReprojThreshold=2 * LAYOUT_TOLERANCE
        )[0]
        return np.eye(2, 3) if found is None else np.asarray(found)


@lru_cache(maxsize=16)
def _free_patches(fixed: bytes, fixed_rows: int, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of those outside a fixed region, and their centres."""
    free = np.flatnonzero(~mask_at(np.frombuffer(fixed, bool).reshape(fixed_rows, -1), rows, columns))
    return free, np.column_stack([free % columns, free // columns]).astype(np.float32) + 0.5


def mutual_nearest(similarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns that are each other's best."""
    if not similarity.size:
        return np.empty(0, int), np.empty(0, int)
    columns = similarity.argmax(axis=1)
    rows = np.flatnonzero(similarity[np.arange(len(columns)), columns] >= similarity.max(axis=0)[columns])
    return rows, columns[rows]


def match_patches(query: Patches, match: Patches) -> PatchMatch:
    """Score the mutually nearest patches that one affine layout explains."""
    similarity = query.tokens @ match.tokens.T
    rows, columns = mutual_nearest(similarity)
    here, there = query.centres[rows], match.centres[columns]
    agree = np.zeros(len(rows), bool)
    if len(rows) >= 4:
        inliers = cv2.estimateAffine2D(
            here, there, ransacReprojThreshold=LAYOUT_TOLERANCE, maxIters=200, refineIters=0
        )[1]
        agree = inliers.ravel() > 0
    return PatchMatch(float(similarity[rows, columns][agree].sum()), here[agree], there[agree])
