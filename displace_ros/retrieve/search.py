"""One query's search: shortlist, rerank, and weigh the best against the rest of the map."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from displace_ros.keyframe import Fix
from displace_ros.maps.place_map import PlaceMap
from displace_ros.params import RecognizerParams
from displace_ros.results import MIN_STANDING_ON_TRACK, UNRIVALLED, Candidate, Purpose
from displace_ros.retrieve import catalogue
from displace_ros.retrieve.area import Area
from displace_ros.retrieve.ranking import Ranking
from displace_ros.retrieve.rerank import PatchMatch
from displace_ros.retrieve.reranker import Matcher
from displace_ros.view import AREA_STEPS, View

MAX_CANDIDATES = 3
MAX_NEIGHBOURS = 3
RIVALS, MIN_BACKGROUND = 4, 12
MIN_PATCH_SCORE = 8.0
FOLLOWED_APPEAL = 1.2
REVISIT_APPEAL = 0.6
"""A loop to a place's first visit cancels the most drift, so a later one must match clearly better."""


@dataclass(frozen=True)
class Scope:
    """A query, and what is known of where it may be."""

    query: View
    purpose: Purpose
    params: RecognizerParams
    older: Callable[[np.ndarray], np.ndarray]
    """Which of the catalogue's rows lie before the query's recent past."""
    fix: Fix | None = None
    followed: Area | None = None


class Search:
    """The masks are the ranking's rows that the recent past, odometry and the satellite fix each leave in play."""

    def __init__(self, place_map: PlaceMap, ranking: Ranking, scope: Scope, matcher: Matcher) -> None:
        self._map, self._ranking, self._scope, self._matcher = place_map, ranking, scope, matcher
        self._rows, self._query, self._nearest = ranking.rows, scope.query, ranking.nearest
        self._older, self._near = scope.older(self._rows), catalogue.near(self._rows, scope.fix)
        self._reachable = catalogue.reachable(self._rows, scope.query, scope.params)
        self.allowed = self._older & self._reachable & self._near
        self._matches: dict[int, PatchMatch] = {}
        self._areas: dict[int, np.ndarray] = {}
        around = self.allowed & (scope.followed.holds(self._rows) if scope.followed else False)
        self._followed = {*self._nearest(around, scope.params.shortlist_size)}

    def followed(self, min_score: float) -> tuple[Candidate, PatchMatch] | None:
        """The followed area's best keyframe, if it scores that much."""
        rows = [row for row in sorted(self._followed) if self._match(row).score >= min_score]
        row = max(rows, key=self._appeal, default=None)
        return None if row is None or not self._has_left(row) else (self._candidate(row, {}), self._match(row))

    def candidates(self, descriptor: np.ndarray) -> tuple[Candidate, ...]:
        """The best keyframe of the two likeliest areas; then the backbone's best, the followed area's, or a third."""
        backbone = self._backbone()
        for row in self._shortlist(descriptor, backbone) | self._followed:
            self._match(row)
        found: dict[int, Candidate] = {}
        taken = np.zeros(len(self._rows), bool)
        while len(found) < MAX_CANDIDATES:
            last_seat = len(found) == MAX_CANDIDATES - 1
            left = self._matched(~taken)  # Rivals join in once they have been matched.
            if (last_seat or not left) and (owed := self._owed(backbone, found)) is not None:
                row, backbone = owed, np.zeros_like(backbone)
            elif left:
                seated = [row for row in left if row in self._followed and last_seat] or left
                area = self._area(max(seated, key=lambda row: self._match(row).score))
                row = max(self._matched(area & ~taken), key=self._appeal)
                taken |= area
            else:
                break
            if self._has_left(row):
                found[row] = self._candidate(row, found)
        return tuple(found.values())

    def _matched(self, among: np.ndarray) -> list[int]:
        return [
            row
            for row, match in sorted(self._matches.items())
            if among[row] and self._near[row] and match.score >= MIN_PATCH_SCORE
        ]

    def _backbone(self) -> np.ndarray:
        """The first visits of the session that has the most of them.

        Dark pictures all look alike to each other, and would crowd out a clear one that settles the matter.
        """
        first = self.allowed & (self._rows["place"] == self._rows["spot"])
        return np.asarray(
            first & (self._rows["session"] == np.bincount(self._rows["session"][first], minlength=1).argmax())
        )

    def _owed(self, backbone: np.ndarray, found: dict[int, Candidate]) -> int | None:
        """The backbone's best keyframe, unless one beside it is a candidate already."""
        best = max(self._matched(backbone), key=self._appeal, default=None)
        return None if best is None or (backbone & self._area(best))[list(found)].any() else best

    def _candidate(self, row: int, found: dict[int, Candidate]) -> Candidate:
        match, area, session = self._match(row), self._area(row), self._rows["session"]
        # One that an earlier candidate beats by far needs no rivals of its own.
        beaten_by = [
            earlier.patch_score
            for other, earlier in found.items()
            if session[other] == session[row]
            and self._reachable[other]
            and not area[other]
            and earlier.patch_score > 1.5 * match.score
        ]
        return Candidate(
            self._view(row), match.score, beaten_by[0] if beaten_by else self._background(row, area), match.warp()
        )

    def _appeal(self, row: int) -> float:
        revisit = REVISIT_APPEAL if self._rows["place"][row] != self._rows["spot"][row] else 1
        return self._match(row).nearness * revisit * (FOLLOWED_APPEAL if row in self._followed else 1)

    def _shortlist(self, descriptor: np.ndarray, backbone: np.ndarray) -> set[int]:
        # Keyframes in the query's own light look the most like it, so each group is searched on its own.
        own = self.allowed & ~backbone & (self._rows["session"] == self._query.session)
        size = self._scope.params.shortlist_size
        groups = (backbone, size), (own, (size + 1) // 2), (self.allowed & ~backbone & ~own, size)
        rows = {row for among, count in groups for row in self._map.retrieve(self._ranking, descriptor, among, count)}
        # One that odometry rules out goes along, so that the user sees it refused.
        return rows | {*self._nearest(self._older & ~self._reachable & self._near, 1)}

    def _has_left(self, row: int) -> bool:
        """False if the camera has only kept in sight what this keyframe shows, as down a straight street."""
        if not 0 <= self._query.spot - self._rows["spot"][row] < 4 * AREA_STEPS:
            return True
        since = (self._rows["session"] == self._query.session) & (np.arange(len(self._rows)) >= row)
        alike = self._nearest(since, int(since.sum()))
        return alike.index(row) <= 1 + len(alike) / 4

    def _background(self, row: int, area: np.ndarray) -> float:
        """The score of the best other places of the same session, which were seen in the same light."""
        others = self._older & ~area
        same_session = others & (self._rows["session"] == self._rows["session"][row])
        # A handful of places, or another session's, which may lose only through their light, cannot vouch for it.
        enough = same_session.sum() >= MIN_BACKGROUND
        scores = [] if enough else [self._match(row).score / UNRIVALLED]
        for rival in self._spread_out(self._nearest(same_session if enough else others, 16 * RIVALS)):
            score = self._match(rival).score
            possible = self._reachable[rival] and self._near[rival]
            scores.append(score if possible else min(score, self._match(row).score / UNRIVALLED))
        return max(scores)

    def _spread_out(self, ranked: list[int]) -> list[int]:
        rows: list[int] = []
        for row in ranked:
            if len(rows) < RIVALS and (abs(self._rows["place"][rows] - self._rows["place"][row]) > 1).all():
                rows.append(row)
        return rows

    def with_neighbours(self, candidate: Candidate) -> Candidate:
        """Attach the posed keyframes around a candidate that see the most of what the query sees.

        They give scale where there is no depth, and second opinions on a pose in the map.
        """
        needless = self._scope.purpose is Purpose.MAPPING and candidate.view.content.depth_png
        if needless or self._query.camera is None or candidate.standing < MIN_STANDING_ON_TRACK:
            return candidate
        row = catalogue.row_of(self._rows, candidate.view.id)
        around = self._older & self._area(row) & (self._rows["session"] == candidate.view.session)
        distances_m = catalogue.distances_m(self._rows, self._rows[row])
        around &= distances_m >= 0 if candidate.view.content.depth_png else distances_m > 0.1
        around[row] = False
        ranked = sorted(self._nearest(around, 2 * MAX_NEIGHBOURS), key=lambda other: -self._match(other).score)
        return replace(candidate, neighbours=tuple(map(self._view, ranked[:MAX_NEIGHBOURS])))

    def _area(self, row: int) -> np.ndarray:
        if row not in self._areas:
            self._areas[row] = Area.around(self._rows[row], self._map.file).holds(self._rows)
        return self._areas[row]

    def _view(self, row: int) -> View:
        return self._map.view(int(self._rows["id"][row]))

    def _match(self, row: int) -> PatchMatch:
        if row not in self._matches:
            id_, fixed = int(self._rows["id"][row]), self._map.fixed(int(self._rows["session"][row]))
            self._matches[row] = self._matcher(id_, fixed)
        return self._matches[row]
