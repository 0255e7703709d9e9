"""Choose the settings for a precision on a recording's first part, and hold them against the rest."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np

from displace_ros.errors import InputError
from displace_ros.evaluation.metrics import CONFIDENCE, Tally, loops_needed
from displace_ros.evaluation.protocol import Protocol
from displace_ros.evaluation.tables import Cell, Table
from displace_ros.params import VerifierParams

SCORES = (0.5, 0.75, 0.9, 0.97, 0.99, 0.997, 0.999, 0.9999, 0.99999, 0.9999999)
MORE_INLIERS = (2, 4, 8)
MAX_INLIERS = 1000
TUNED = ("min_score", "min_inliers")


@dataclass(frozen=True)
class Trial:
    params: VerifierParams
    choosing: Tally
    held_out: Tally

    def reaches(self, precision: float) -> bool:
        return self.choosing.precision >= precision


class Tuner:
    def __init__(self, protocol: Protocol, loops_of: Callable[[VerifierParams], np.ndarray]) -> None:
        """`loops_of` gives the query and the match of each loop, in its first two columns."""
        revisits = np.flatnonzero(protocol.revisit)
        if len(revisits) < 2:
            raise InputError(f"tuning needs loops to choose on and to report on; the truth has {len(revisits)}")
        self._protocol, self._loops_of = protocol, loops_of
        # A cut in time: neighbouring keyframes are near copies, and nothing later can affect an earlier answer.
        self._cut = int(revisits[len(revisits) // 2])
        self._tried: dict[VerifierParams, Trial] = {}

    def choose(self, own: VerifierParams, precision: float) -> Trial | None:
        """The most true loops at that precision. On a tie, the settings nearest to the run's own."""
        # Every score is tried, so that the cache can answer another precision, or another truth, at once.
        for score in (own.min_score, *SCORES):
            self._try(own.model_copy(update={"min_score": score}))
        best = None
        for inliers in sorted({min(own.min_inliers * times, MAX_INLIERS) for times in (1, *MORE_INLIERS)}):
            safe = self._walk(own.model_copy(update={"min_inliers": inliers}), precision)
            best = max([best, *safe] if best else safe, key=lambda trial: trial.choosing.true, default=None)
            # Asking for more inliers can only save loops that a lower score found.
            found = [trial.choosing.true for params, trial in self._tried.items() if params.min_inliers == inliers]
            if best and max(found) <= best.choosing.true:
                break
        return best

    def _walk(self, start: VerifierParams, precision: float) -> list[Trial]:
        """Lower the score while the precision holds, or raise it until it does. Return the trials that are safe."""

        def at(scores: Iterable[float]) -> Iterator[Trial]:
            return (self._try(start.model_copy(update={"min_score": score})) for score in scores)

        first = self._try(start)
        if not first.reaches(precision):
            stricter = at(score for score in SCORES if score > start.min_score)
            return list(islice((trial for trial in stricter if trial.reaches(precision)), 1))
        looser = at(score for score in reversed(SCORES) if score < start.min_score)
        # The loosest that passes stands at the edge by construction, so loosening stops a step short of it.
        return [first, *list(takewhile(lambda trial: trial.reaches(precision), looser))[:-1]]

    def _try(self, params: VerifierParams) -> Trial:
        if params not in self._tried:
            outcomes = self._protocol.judge_loops(*self._loops_of(params)[:, :2].astype(int).T)
            parts = slice(self._cut), slice(self._cut, None)
            self._tried[params] = Trial(params, *(self._protocol.tally(outcomes, part) for part in parts))
        return self._tried[params]

    def tables(self, own: VerifierParams, chosen: Trial | None) -> list[Table]:
        """The held-out part is shown for two settings only: to pick from a list would be to choose on it."""
        frame, rules = self._protocol.timeline.ids[self._cut], self._protocol.describe()
        ordered = sorted(self._tried.values(), key=lambda trial: (trial.params.min_inliers, trial.params.min_score))
        rows = [_row(trial.params, trial.choosing) for trial in ordered]
        tables = [Table(f"Choosing, on the frames before {frame}", rows, rules)]
        if chosen:
            shown = {"the run's": self._tried[own], "tuned": chosen}
            rows = [{"settings": name, **_row(trial.params, trial.held_out)} for name, trial in shown.items()]
            tables.append(Table(f"Held out: the frames from {frame} on", rows, rules))
        return tables


def _row(params: VerifierParams, tally: Tally) -> dict[str, Cell]:
    return {
        "min_score": str(params.min_score),
        "min_inliers": params.min_inliers,
        "true": tally.true,
        "false": tally.false,
        "precision %": 100 * tally.precision,
        "recall %": 100 * tally.recall,
    }


def claim(held_out: Tally, precision: float) -> str:
    """What the held-out loops support, if they are taken as independent."""
    loops, wanted = held_out.true + held_out.false, f"{100 * precision:g}%"
    bound = f"a precision of at least {int(1000 * held_out.least_precision) / 10}% at {CONFIDENCE:.0%} confidence"
    if held_out.precision < precision:
        return f"The held-out part misses {wanted}: {held_out.false} of its {loops} loops are false."
    if held_out.least_precision >= precision:
        return f"The {loops} held-out loops support {wanted}: they show {bound}."
    needed = f"that takes at least {loops_needed(precision)}" if precision < 1 else "no number of loops can"
    return f"Too few loops to support {wanted} ({needed}): the {loops} held out show {bound}."
