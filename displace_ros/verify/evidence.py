"""How sure a match is: what one pair of pictures says, and what the keyframes before it add. All in log-odds."""

import math
from dataclasses import dataclass

from displace_ros.view import View

SURE = math.log(99)
MAX_STANDING = 2.5
MAX_PATCH_SCORE = 80
"""Beyond it the layout is simply the same, and chance breeds no further inliers."""
INLIERS_BY_LAYOUT = 2.5
"""Times the patch score: as many inliers as a look-alike gives. More count even where blur leaves no firm corner."""
TRACK_STEPS = 5


@dataclass(frozen=True)
class Measurement:
    """One pair of pictures, in numbers."""

    standing: float
    patch_score: float
    inliers: int
    support: int
    """Cells of the picture that hold an inlier on a firm corner."""
    texture: int
    """Cells that hold any firm corner."""
    partial: bool
    """One thing matches very well, and the scene around it does not."""

    @property
    def features(self) -> tuple[float, ...]:
        values = (
            min(self.standing, MAX_STANDING),
            self.support + 3,
            min(self.patch_score, MAX_PATCH_SCORE),
            self.texture + 10,
        )
        return (*map(math.log, values), math.log(max(self.inliers / (INLIERS_BY_LAYOUT * self.patch_score), 1)))


@dataclass(frozen=True)
class Rule:
    """The decision's constants. benchmarks/decision.py chooses them anew with each environment left out."""

    weights: tuple[float, ...] = (6.8, 5.0, -4.0, -1.5, 4.0)
    """Of `Measurement.features`. The third and fourth are negative because a like layout and a busy picture breed
    inliers by chance, so that only the support beyond that counts."""
    bias: float = 3.6
    unknown: float = -1.0
    """The prior of a match that continues nothing."""
    discount: float = 2.0
    """Taken off an unconfirmed track at each step: a look-alike's frames err together, so weak ones never add up."""
    trust: float = 8.0
    """The highest prior that a confirmed track gives: the routes may part at any step."""
    recovery: float = 1.5
    """Regained at each confirmed step, so that a run of chance matches drains a track."""
    fade: float = 0.5
    """Lost for each step without a match."""

    def before_geometry(self, prior: float, standing: float) -> float:
        return prior + self.weights[0] * math.log(standing)

    def evidence(self, measured: Measurement) -> float:
        return self.bias + sum(weight * value for weight, value in zip(self.weights, measured.features, strict=True))


@dataclass(frozen=True)
class _Sighting:
    query_spot: int
    match_spot: int
    match_place: int
    evidence: float
    log_odds: float


class Tracks:
    """One source's latest sightings. A match near one of them continues its track, in either direction."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._sightings: list[_Sighting] = []

    def prior(self, query: View, match: View) -> float:
        rule, best = self._rule, self._rule.unknown
        for seen in self._sightings:
            steps = query.spot - seen.query_spot
            if not 0 <= steps <= TRACK_STEPS:
                continue
            jump = min(abs(match.spot - seen.match_spot), abs(match.place - seen.match_place))
            doubt = max(jump - max(steps, 1) - 1, 0) + rule.fade * max(steps - 1, 0)
            if seen.log_odds >= SURE:
                # Where matching has been easy, a weak match means that the routes have parted, not that it is dark.
                trust = rule.trust - min(max(seen.evidence - SURE, 0), SURE) / 2
                best = max(best, min(seen.log_odds + rule.recovery, trust) - doubt)
            elif steps and match.spot != seen.match_spot:  # Only a new view of a new place is new evidence.
                best = max(best, seen.log_odds - rule.discount - doubt)
        return best

    def add(self, query: View, match: View, evidence: float, log_odds: float) -> None:
        recent = [seen for seen in self._sightings[-200:] if query.spot - seen.query_spot <= TRACK_STEPS]
        if log_odds >= SURE:  # The robot is in one place: where it may have been before no longer counts.
            recent = []
        self._sightings = [*recent, _Sighting(query.spot, match.spot, match.place, evidence, log_odds)]


def confidence(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
