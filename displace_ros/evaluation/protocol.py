"""The rules by which answers are scored: which queries count, which pairs may be a loop, and what is forgiven."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from displace_ros.errors import InputError
from displace_ros.evaluation.metrics import Tally
from displace_ros.evaluation.timeline import Timeline
from displace_ros.evaluation.truth import Truth


class Outcome(IntEnum):
    UNSCORED = 0
    """No answer, one inside the gap, or one of which the truth says nothing."""
    TRUE = 1
    FALSE = 2
    FORGIVEN = 3


@dataclass(frozen=True)
class Gap:
    """A keyframe of the same session is too recent to be a loop if it is within any of these."""

    keyframes: int = 0
    seconds: float = 0.0
    metres: float = 0.0

    def __str__(self) -> str:
        parts = (self.keyframes, "keyframes"), (self.seconds, "s"), (self.metres, "m")
        return " and ".join(f"{amount:.10g} {unit}" for amount, unit in parts if amount) or "0 keyframes"


class Protocol:
    """Queries and matches are the timeline's rows, and -1 is no answer."""

    def __init__(
        self, timeline: Timeline, truth: Truth, gap: Gap, forgive: int = 0, shared: np.ndarray | None = None
    ) -> None:
        """`shared` marks the rows that every compared run has as a keyframe."""
        self.timeline, self.truth, self.gap, self.forgive = timeline, truth, gap, forgive
        self._sessions = np.ascontiguousarray(timeline.rows["session"])
        self._recent_from = self._recent_pasts()
        self._candidates = timeline.rows["own"] if shared is None else timeline.rows["own"] & shared
        self.scored = self._candidates & truth.known
        self.revisit = np.zeros(len(timeline), bool)
        for row in np.flatnonzero(self.scored).tolist():
            self.revisit[row] = len(self.true_matches(row)) > 0

    def _recent_pasts(self) -> np.ndarray:
        """For each row, the first row of its session's recent past."""
        first = np.zeros(len(self.timeline), int)
        for session in np.unique(self._sessions):
            rows = np.flatnonzero(self._sessions == session)
            starts = np.maximum(np.arange(len(rows)) - self.gap.keyframes, 0)
            if self.gap.seconds:
                stamps_ns = np.maximum.accumulate(self.timeline.rows["stamp_ns"][rows])
                starts = np.minimum(starts, np.searchsorted(stamps_ns, stamps_ns - round(1e9 * self.gap.seconds)))
            if self.gap.metres and rows[-1] >= self.timeline.first_own:
                travelled_m = self._travelled_m(rows)
                starts = np.minimum(starts, np.searchsorted(travelled_m, travelled_m - self.gap.metres))
            first[rows] = rows[starts]
        return first

    def _travelled_m(self, rows: np.ndarray) -> np.ndarray:
        """By odometry, as the detector counts it; without that, along the truth."""
        if self.timeline.rows["travelled_m"].any():
            return np.asarray(self.timeline.rows["travelled_m"][rows])
        if self.truth.positions is None:
            raise InputError("a gap in metres needs odometry in the run, or --poses or --gps as truth")
        known, steps_m = self.truth.known[rows], np.zeros(len(rows))
        steps_m[np.flatnonzero(known)[1:]] = np.linalg.norm(np.diff(self.truth.positions[rows[known]], axis=0), axis=1)
        return np.cumsum(steps_m)

    def allows(self, queries: np.ndarray | int, matches: np.ndarray) -> np.ndarray:
        """Whether a pair could be a loop, by the order of time and the gap. The arguments broadcast."""
        recent = (self._sessions[matches] == self._sessions[queries]) & (matches >= self._recent_from[queries])
        earlier = (matches >= 0) & (matches < np.minimum(queries, self.timeline.references))
        return np.asarray(earlier & ~recent & self.truth.known[matches])

    def true_matches(self, query: int) -> np.ndarray:
        partners = self.truth.partners(query)
        return np.asarray(partners[self.allows(query, partners)])

    def judge(self, queries: np.ndarray, matches: np.ndarray) -> np.ndarray:
        """Return the Outcome of each of `matches`, which has a row of answers for each query."""
        counted = self.allows(queries[:, None], matches) & self.scored[queries, None]
        outcomes = np.where(counted, Outcome.FALSE, Outcome.UNSCORED)
        for index in np.flatnonzero(counted.any(axis=1)):
            query, answers = queries[index], matches[index]
            if self.revisit[query]:
                true = (answers[:, None] == self.truth.partners(query)).any(axis=1)
                outcomes[index, true & counted[index]] = Outcome.TRUE
            # Only a query's first answer can be a loop, so only that one can need forgiving.
            if self.forgive and outcomes[index, 0] == Outcome.FALSE and self._is_near_miss(query, answers[0]):
                outcomes[index, 0] = Outcome.FORGIVEN
        return outcomes

    def _is_near_miss(self, query: int, match: int) -> bool:
        """Whether moving one end by up to `forgive` frames makes the pair true."""
        ids, first = self.timeline.ids, self.timeline.first_own
        if (abs(ids[self.true_matches(query)] - ids[match]) <= self.forgive).any():
            return True
        around = first + np.searchsorted(ids[first:], [ids[query] - self.forgive, ids[query] + self.forgive + 1])
        return any(match in self.true_matches(other) for other in range(*around))

    def tally(self, loops: np.ndarray, part: slice = slice(None)) -> Tally:
        """Count a part of the timeline, given the Outcome of each row's loop."""
        true, false = (int(np.sum(loops[part] == outcome)) for outcome in (Outcome.TRUE, Outcome.FALSE))
        return Tally(true, false, int(self.revisit[part].sum()))

    def judge_loops(self, query_ids: np.ndarray, match_ids: np.ndarray) -> np.ndarray:
        """From frame numbers, the Outcome of each row's loop."""
        outcomes, queries = np.zeros(len(self.timeline), int), self.timeline.query_rows(query_ids)
        outcomes[queries] = self.judge(queries, self.timeline.reference_rows(match_ids)[:, None])[:, 0]
        return outcomes

    def describe(self) -> list[str]:
        left_out = {
            "that not every run took as a keyframe": self.timeline.rows["own"] & ~self._candidates,
            "that the truth does not cover": self._candidates & ~self.scored,
        }
        queries = f"{self.scored.sum()} keyframes, of which {self.revisit.sum()} have a true loop; one answer each"
        queries += "".join(f"; left out: {rows.sum()} {why}" for why, rows in left_out.items() if rows.any())
        gap = f"not the last {self.gap} of the same session"
        forgiven = f"within {self.forgive} frames of a true pair they are not false, and earn no recall"
        return [
            f"Truth: {self.truth.text}",
            f"Queries: {queries}",
            f"Matches: {'the keyframes of the map' if self.timeline.localizing else f'earlier keyframes, but {gap}'}",
            f"Near misses: {forgiven if self.forgive else 'count as false'}",
        ]
