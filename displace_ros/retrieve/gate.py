"""The bag-of-words gate. It is sure only of the followed stretch in the same light, and otherwise steps aside."""

from dataclasses import dataclass, replace

import numpy as np

from displace_ros.maps.place_map import PlaceMap
from displace_ros.results import UNRIVALLED, Candidate, FoundBy
from displace_ros.retrieve.corners import on_grid, outside
from displace_ros.retrieve.reranker import Reranker
from displace_ros.retrieve.search import Scope, Search
from displace_ros.retrieve.source import Source

MIN_CORNERS = 30
"""That agree on one layout. Unrelated pictures reach about half as many."""
MIN_COVERED = 0.5
"""Of the regions in which the query has corners, those with agreeing ones. The rest may show something new, which
needs a reference of its own."""
MIN_NEARNESS = 0.75
REGION_PATCHES = 3
SHORTLIST = 100
PATIENCE, RETRY = 8, 4
"""After so many keyframes in a row without it, the light has changed, and the gate is asked only now and then."""


@dataclass(frozen=True)
class Sure:
    candidate: Candidate
    shortlist: np.ndarray
    """The ids of the references whose words are most like the query's."""


def ask_gate(place_map: PlaceMap, reranker: Reranker, scope: Scope, corners: np.ndarray, source: Source) -> Sure | None:
    if scope.params.gate == "none" or scope.query.payload is None or not source.on_track:
        return None
    worth_asking = source.ungated < PATIENCE or source.ungated % RETRY == 0
    sure = _confirm(place_map, reranker, scope, corners) if worth_asking else None
    source.ungated = 0 if sure else source.ungated + 1
    return sure


def _confirm(place_map: PlaceMap, reranker: Reranker, scope: Scope, corners: np.ndarray) -> Sure | None:
    query, followed = scope.query, scope.followed
    corners = outside(corners, query.fixed)
    if followed is None or len(corners) < MIN_CORNERS:
        return None
    ranking = place_map.by_words.rank(corners, int(followed.centre["id"]))
    search = Search(place_map, ranking, scope, reranker.by_corners(query, corners, place_map.file))
    found = search.followed(MIN_CORNERS)
    if found is None:
        return None
    candidate, match = found
    grid = candidate.view.content.tokens.shape
    if (
        candidate.background > candidate.patch_score / UNRIVALLED
        or match.nearness < MIN_NEARNESS * match.score
        or _covered(on_grid(corners, grid), match.query_centres) < MIN_COVERED
    ):
        return None
    shortlist = ranking.rows["id"][ranking.nearest(search.allowed, SHORTLIST)]
    return Sure(replace(search.with_neighbours(candidate), found_by=FoundBy.WORDS), shortlist)


def _covered(corners: np.ndarray, agreeing: np.ndarray) -> float:
    regions, matched = ((points // REGION_PATCHES).astype(int) @ [1, 100] for points in (corners, agreeing))
    seen, counts = np.unique(regions, return_counts=True)
    return float(np.isin(seen[counts >= min(3, counts.max())], matched).mean())
