"""Match one query with the map's references, by patches or by corners."""

from collections.abc import Callable

import numpy as np

from displace_ros.maps.map_file import MapFile
from displace_ros.retrieve.corners import match_corners, outside
from displace_ros.retrieve.rerank import Patches, PatchMatch, match_patches
from displace_ros.view import View

Matcher = Callable[[int, np.ndarray], PatchMatch]
"""Takes a reference's id and its fixed region."""


class Reranker:
    """A class, so that a caller who asks the same again can keep the answers."""

    def by_patches(self, query: View, file: MapFile) -> Matcher:
        patches = Patches.of(query.content.tokens, query.fixed)
        return lambda id_, fixed: match_patches(patches, Patches.of(file.tokens(id_), fixed))

    def by_corners(self, query: View, corners: np.ndarray, file: MapFile) -> Matcher:
        def match(id_: int, fixed: np.ndarray) -> PatchMatch:
            theirs, grid = file.corners(id_)
            return match_corners(corners, outside(theirs, fixed), grid)

        return match
