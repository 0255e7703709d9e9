"""The second stage: loop candidates in, verdicts out. It has no map."""

from dataclasses import dataclass, replace

import numpy as np

from displace_ros import odometry
from displace_ros.geometry import distance_m, inverse
from displace_ros.params import VerifierParams
from displace_ros.results import (
    MIN_STANDING,
    MIN_STANDING_ON_TRACK,
    Candidate,
    Candidates,
    Judgement,
    Pose,
    Purpose,
    Reason,
    Verdict,
)
from displace_ros.verify.evidence import SURE, Measurement, Rule, Tracks, confidence
from displace_ros.verify.localization import localize
from displace_ros.verify.pairs import Pairs
from displace_ros.verify.uncertainty import between, mahalanobis_squared
from displace_ros.view import AREA_STEPS, SAME_SPOT_M, View

ALIKE_PATCH_SCORE = 60
"""A candidate this alike that does not stand out has a twin."""
TWIN_PATCH_SCORE, TWIN_SUPPORT = 0.35, 0.6
"""A twin has these shares of a candidate's; less than all, because its keyframes were taken at other spots."""
ON_TRACK = 3.0
"""A prior above this lets a match through that would not start a track."""
SAME_POSE_CHI2 = 22.5
"""99.9% of a six-dimensional error."""


@dataclass
class _History:
    """Of one source in one session."""

    session: int
    tracks: Tracks
    last_query: int = -1
    last_loop: tuple[View, View] | None = None
    last_pose: Pose | None = None


class GeometricVerifier:
    """Not thread-safe. `params` may be replaced between calls."""

    def __init__(
        self, params: VerifierParams | None = None, rule: Rule | None = None, pairs: Pairs | None = None
    ) -> None:
        self.params, self._rule, self._pairs = params or VerifierParams(), rule or Rule(), pairs or Pairs()
        self._histories: dict[str, _History] = {}

    def verify(self, found: Candidates) -> Verdict:
        """Judge the candidates, the likeliest first, until one is accepted."""
        query, history = found.query, self._history(found)
        self._pairs.next_query(found)
        priors = [(history.tracks.prior(query, candidate.view), candidate) for candidate in found.candidates]
        priors.sort(key=lambda pair: self._rule.before_geometry(pair[0], pair[1].standing), reverse=True)
        judgements: list[Judgement] = []
        map_T_camera = None
        for prior, candidate in priors:
            if any(judgement.accepted for judgement in judgements):
                judgement = Judgement(candidate.view, Reason.SUPERSEDED)
            elif not (judgement := self._judge(found, candidate, prior, history)).accepted:
                pass
            elif found.purpose is Purpose.MAPPING:
                history.last_loop = query, candidate.view
            else:
                judgement, map_T_camera = self._localize(found, candidate, judgement, history)
            judgements.append(replace(judgement, found_by=candidate.found_by))
        furthest = max(judgements, key=lambda judgement: (judgement.accepted, judgement.score), default=None)
        verdict = Verdict(query, furthest.reason if furthest else found.reason, tuple(judgements), map_T_camera)
        if map_T_camera is None or found.base_T_camera is None:
            return verdict
        return replace(verdict, map_T_base=between(np.eye(4), map_T_camera, inverse(found.base_T_camera)))

    def _history(self, found: Candidates) -> _History:
        query = found.query
        fresh = _History(query.session, Tracks(self._rule))
        if found.purpose is Purpose.ONE_PICTURE:
            return fresh
        history = self._histories.get(query.source, fresh)
        if history.session != query.session or history.last_query >= query.id:  # Also after the recognizer restarts.
            history = fresh
        history.last_query, self._histories[query.source] = query.id, history
        return history

    def _judge(self, found: Candidates, candidate: Candidate, prior: float, history: _History) -> Judgement:
        query, match, on_track = found.query, candidate.view, prior > ON_TRACK
        if odometry.contradicts(query, match, history.last_loop, self.params):
            return Judgement(match, Reason.ODOMETRY)
        if candidate.standing < (MIN_STANDING_ON_TRACK if on_track else MIN_STANDING):
            return Judgement(
                match, Reason.AMBIGUOUS if candidate.patch_score > ALIKE_PATCH_SCORE else Reason.BACKGROUND
            )

        measured = self._pairs.measure(query, candidate)
        if measured.inliers < self.params.min_inliers:
            return Judgement(match, Reason.GEOMETRY, inliers=measured.inliers)
        if measured.partial and not on_track:
            return Judgement(match, Reason.PARTIAL, inliers=measured.inliers)
        evidence = self._rule.evidence(measured)
        log_odds = prior + evidence
        sure = confidence(log_odds) >= self.params.min_score
        if (sure or log_odds >= SURE) and not on_track and self._has_twin(found, candidate, measured, history):
            return Judgement(match, Reason.AMBIGUOUS, inliers=measured.inliers)

        pose = self._pairs.best_pose(query, candidate, self.params) if sure else None
        if pose and odometry.contradicts_pose(query, match, pose, self.params):
            return Judgement(match, Reason.ODOMETRY, inliers=measured.inliers)
        history.tracks.add(query, match, evidence, log_odds)
        return Judgement(
            match, Reason.ACCEPTED if sure else Reason.EVIDENCE, confidence(log_odds), measured.inliers, pose
        )

    def _has_twin(self, found: Candidates, candidate: Candidate, measured: Measurement, history: _History) -> bool:
        """Whether keypoints confirm another place about as well. A session that is not joined may show the same one."""
        return any(
            _are_apart(other.view, candidate.view)
            and other.view.map_frame == candidate.view.map_frame
            and other.patch_score > TWIN_PATCH_SCORE * candidate.patch_score
            and not odometry.contradicts(found.query, other.view, history.last_loop, self.params)
            and self._pairs.measure(found.query, other).support > TWIN_SUPPORT * measured.support
            for other in found.candidates
        )

    def _localize(
        self, found: Candidates, candidate: Candidate, place: Judgement, history: _History
    ) -> tuple[Judgement, Pose | None]:
        if candidate.view.map_T_camera is not None and candidate.view.map_frame != found.map_frame:
            return replace(place, reason=Reason.UNJOINED), None
        pose = localize(self._pairs, found.query, candidate, self.params)
        if pose is None:
            return replace(place, reason=Reason.POSE), None
        # At rest, a new estimate differs from the last only by noise.
        if not (
            found.at_rest and history.last_pose and mahalanobis_squared(pose, history.last_pose.matrix) < SAME_POSE_CHI2
        ):
            history.last_pose = pose
        return place, history.last_pose


def _are_apart(one: View, other: View) -> bool:
    poses = [view.map_T_camera for view in (one, other) if view.map_T_camera is not None]
    together = len(poses) == 2 and distance_m(inverse(poses[0]) @ poses[1]) < SAME_SPOT_M
    return not together and min(abs(one.place - other.place), abs(one.spot - other.spot)) > AREA_STEPS
