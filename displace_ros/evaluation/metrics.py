"""Precision and recall, where each query gives at most one answer."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Tally:
    true: int
    false: int
    revisits: int
    """Queries that have a true loop, whether or not it was found."""

    @property
    def precision(self) -> float:
        """NaN with no answers."""
        return self.true / (self.true + self.false) if self.true + self.false else math.nan

    @property
    def recall(self) -> float:
        return self.true / self.revisits if self.revisits else math.nan

    @property
    def least_precision(self) -> float:
        """The one-sided Clopper-Pearson bound, at CONFIDENCE."""
        return float(betaincinv(self.true, self.false + 1, 1 - CONFIDENCE)) if self.true else 0.0


def loops_needed(precision: float) -> int:
    """How many true loops, and no false one, it takes to bound the precision. It must be under 1."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(precision))


@dataclass(frozen=True)
class Curve:
    """One point for each distinct score, from the highest down. Answers with equal scores enter together."""

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, true: np.ndarray, revisits: int) -> "Curve":
        negated, groups, counts = np.unique(-scores, return_inverse=True, return_counts=True)
        found = np.cumsum(np.bincount(groups[true], minlength=len(negated)))
        return cls(-negated, found / np.cumsum(counts), found / (revisits or math.nan))

    @property
    def average_precision(self) -> float:
        """A revisit whose answer is wrong or missing is never recalled, so it lowers this."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    @property
    def recall_at_full_precision(self) -> float:
        return float(self.recall[self.precision == 1].max(initial=0))


def recall_at(true: np.ndarray, count: int, revisits: int) -> float:
    """`true` has a row for each query, and a column for each of its answers, the best first."""
    return Tally(int(true[:, :count].any(axis=1).sum()), 0, revisits).recall
