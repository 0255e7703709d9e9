"""One query's search: shortlist, rerank, and weigh the best against the rest of the map."""

from dataclasses import replace

import numpy as np

from displace_ros.describe.describer import Description
from displace_ros.maps.place_map import PlaceMap
from displace_ros.results import UNRIVALLED, Candidate
from displace_ros.retrieve.catalogue import AREA_STEPS
from displace_ros.retrieve.rerank import Patches, PatchMatch, match_patches
from displace_ros.view import View

MAX_CANDIDATES = 3
MAX_NEIGHBOURS = 3
RIVALS = 4
FOLLOW_STEPS = 4
MIN_PATCH_SCORE = 8.0
FOLLOWED_APPEAL = 1.2
REVISIT_APPEAL = 0.6
"""A loop to a place's first visit cancels the most drift, so a later one must match clearly better."""


class Search:
    """The masks are the references that the recent past, odometry and the satellite fix each leave in play."""

    def __init__(
        self,
        place_map: PlaceMap,
        query: View,
        seen: Description,
        older: np.ndarray,
        reachable: np.ndarray,
        near: np.ndarray,
    ) -> None:
        self._map, self._catalogue, self._rows = place_map, place_map.catalogue, place_map.catalogue.rows
        self._query, self._descriptor = query, seen.descriptor
        self._patches = Patches.of(seen.tokens, query.fixed)
        self._older, self._reachable, self._near = older, reachable, near
        self._matches: dict[int, PatchMatch] = {}

    def candidates(self, size: int, follow: View | None) -> tuple[Candidate, ...]:
        """The best keyframe of each of the likeliest areas, and of the area around `follow`."""
        followed = self._followed(size, follow)
        shortlist = self._shortlist(size) | followed
        found: list[Candidate] = []
        taken = np.zeros(len(self._rows), bool)
        while len(found) < MAX_CANDIDATES:
            # Rivals join in once they have been matched, and the last seat is kept for the followed area.
            left = {
                row
                for row in shortlist | self._matches.keys()
                if not taken[row] and self._match(row).score >= MIN_PATCH_SCORE
            }
            if not left:
                break
            seated = (left & followed or left) if len(found) == MAX_CANDIDATES - 1 else left
            row = max(sorted(seated), key=lambda row: self._match(row).score)
            area = self._catalogue.area(row)
            row = max((other for other in sorted(left) if area[other]), key=lambda other: self._appeal(other, followed))
            match = self._match(row)
            taken |= area
            if self._near[row] and self._has_left(row):
                # One that an earlier candidate beats by far needs no rivals of its own.
                beaten_by = [
                    c.patch_score
                    for c in found
                    if c.view.session == self._rows["session"][row] and c.patch_score > 1.5 * match.score
                ]
                background = beaten_by[0] if beaten_by and self._reachable.all() else self._background(row, area)
                found.append(Candidate(self._view(row), match.score, background, match.warp()))
        return tuple(found)

    def _appeal(self, row: int, followed: set[int]) -> float:
        revisit = self._rows["place"][row] != self._rows["spot"][row]
        return (
            self._match(row).nearness * (REVISIT_APPEAL if revisit else 1) * (FOLLOWED_APPEAL if row in followed else 1)
        )

    def _shortlist(self, size: int) -> set[int]:
        allowed, own = self._older & self._reachable & self._near, self._rows["session"] == self._query.session
        # Keyframes in the query's own light look the most like it, and would crowd out those of another day.
        rows = {*self._nearest(allowed & ~own, size)}
        rows |= {*self._nearest(allowed & own, (size + 1) // 2 if rows else size)}
        return rows | {
            *self._nearest(self._older & ~self._reachable & self._near, 1)
        }  # So that odometry is seen to refuse.

    def _followed(self, size: int, follow: View | None) -> set[int]:
        if follow is None:
            return set()
        around = self._catalogue.area(self._catalogue.row_of(follow.id), FOLLOW_STEPS)
        return {*self._nearest(around & self._older & self._reachable & self._near, size)}

    def _has_left(self, row: int) -> bool:
        """False if the camera has only kept in sight what this keyframe shows, as down a straight street."""
        if not 0 <= self._query.spot - self._rows["spot"][row] < 4 * AREA_STEPS:
            return True
        since = (self._rows["session"] == self._query.session) & (np.arange(len(self._rows)) >= row)
        alike = self._nearest(since, int(since.sum()))
        return list(alike).index(row) <= 1 + len(alike) / 4

    def _background(self, row: int, area: np.ndarray) -> float:
        """The score of the best other places of the same session, which were seen in the same light."""
        others = self._older & ~area
        same_session = others & (self._rows["session"] == self._rows["session"][row])
        # Places of another session may lose only through their light, so they cannot vouch for a candidate.
        scores = [] if same_session.any() else [self._match(row).score / UNRIVALLED]
        for rival in self._spread_out(self._nearest(same_session if same_session.any() else others, 16 * RIVALS)):
            score = self._match(rival).score
            possible = self._reachable[rival] and self._near[rival]
            scores.append(score if possible else min(score, self._match(row).score / UNRIVALLED))
        return max(scores)

    def _spread_out(self, ranked: dict[int, float]) -> list[int]:
        rows: list[int] = []
        for row in ranked:
            if len(rows) < RIVALS and (abs(self._rows["place"][rows] - self._rows["place"][row]) > 1).all():
                rows.append(row)
        return rows

    def with_neighbours(self, candidate: Candidate) -> Candidate:
        """Attach the posed keyframes around a candidate that see the most of what the query sees."""
        row = self._catalogue.row_of(candidate.view.id)
        around = self._older & self._catalogue.area(row) & (self._rows["session"] == candidate.view.session)
        distances_m = self._catalogue.distances_m(row)
        around &= distances_m >= 0 if candidate.view.content.depth_png else distances_m > 0.1
        around[row] = False
        ranked = sorted(self._nearest(around, 2 * MAX_NEIGHBOURS), key=lambda other: -self._match(other).score)
        return replace(candidate, neighbours=tuple(map(self._view, ranked[:MAX_NEIGHBOURS])))

    def _nearest(self, among: np.ndarray, count: int) -> dict[int, float]:
        return self._map.index.search(self._descriptor, among, count)

    def _view(self, row: int) -> View:
        return self._map.view(int(self._rows["id"][row]))

    def _match(self, row: int) -> PatchMatch:
        if row not in self._matches:
            patches = Patches.of(
                self._map.file.tokens(int(self._rows["id"][row])), self._map.fixed(int(self._rows["session"][row]))
            )
            self._matches[row] = match_patches(self._patches, patches)
        return self._matches[row]
