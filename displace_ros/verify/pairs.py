"""Keypoints and matches of the keyframes in play, each computed when first needed."""

from collections import OrderedDict

import numpy as np

from displace_ros.params import VerifierParams
from displace_ros.results import Candidate, Candidates, Pose
from displace_ros.retrieve.rerank import Patches, match_patches
from displace_ros.verify.evidence import MAX_PATCH_SCORE, Measurement
from displace_ros.verify.keypoints import Keypoints
from displace_ros.verify.matching import Matches, match_keypoints
from displace_ros.verify.pose import direction_pose, scaled_pose
from displace_ros.view import View

KEPT_PICTURES = 12


class Pairs:
    def __init__(self) -> None:
        self._keypoints: OrderedDict[tuple[bytes, bytes, bytes], Keypoints] = OrderedDict()
        self._matches: dict[tuple[int, int], Matches] = {}
        self._stand_in: Candidate | None = None

    def next_query(self, found: Candidates) -> None:
        self._matches.clear()
        self._stand_in = next(iter(found.candidates), None)

    def keypoints(self, view: View) -> Keypoints:
        """Kept by content, because the next query often has the same match, and ids mean nothing across maps."""
        key = view.content.jpeg, view.content.tokens.tobytes(), view.fixed.tobytes()
        self._keypoints[key] = found = self._keypoints.pop(key, None) or Keypoints.of(view)
        if len(self._keypoints) > KEPT_PICTURES:
            self._keypoints.popitem(last=False)
        return found.of_same_picture(view)

    def matches(self, query: View, match: View, warp: np.ndarray | None = None) -> Matches:
        key = id(query), id(match)
        if key not in self._matches:
            warp = self._warp(query, match) if warp is None else warp
            self._matches[key] = match_keypoints(self.keypoints(query), self.keypoints(match), warp)
        return self._matches[key]

    def _warp(self, query: View, match: View) -> np.ndarray:
        if not query.content.tokens.size and (via := self._stand_in):  # The gate's match has tokens, and its layout.
            return np.asarray(self._warp(via.view, match) @ np.vstack([via.warp, [0, 0, 1]]))
        return match_patches(*(Patches.of(view.content.tokens, view.fixed) for view in (query, match))).warp()

    def measure(self, query: View, candidate: Candidate) -> Measurement:
        matches = self.matches(query, candidate.view, candidate.warp)
        counts = len(matches), matches.support, matches.texture
        # With no tokens to tell, the layout is taken to be so alike that it breeds the most inliers by chance.
        layout = candidate.patch_score if query.content.tokens.size else max(candidate.patch_score, MAX_PATCH_SCORE)
        return Measurement(candidate.standing, layout, *counts, matches.partial)

    def metric_pose(self, query: View, match: View, others: tuple[View, ...], params: VerifierParams) -> Pose | None:
        """Return match_T_query. `others` are posed keyframes to triangulate with."""
        neighbours = [view for view in others if view is not match]
        return scaled_pose(
            self.matches(query, match), lambda: [self.matches(view, match) for view in neighbours], params
        )

    def best_pose(self, query: View, candidate: Candidate, params: VerifierParams) -> Pose | None:
        if query.camera is None or candidate.view.camera is None:
            return None
        metric = self.metric_pose(query, candidate.view, candidate.neighbours, params)
        if metric or candidate.view.content.depth_png:  # What depth cannot confirm, a looser model should not claim.
            return metric
        return direction_pose(self.matches(query, candidate.view), params)
