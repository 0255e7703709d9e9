"""What the two stages answer."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from displace_ros.view import View

UNKNOWN_VARIANCE = 1e6
UNRIVALLED = 1.6
"""The standing of a candidate that has no rival: neither for it nor against it."""
MIN_STANDING, MIN_STANDING_ON_TRACK = 1.15, 0.9
"""Below these a candidate does not deserve keypoints."""


class Reason(str, Enum):
    """The stage that refused, in the order in which the stages run."""

    ACCEPTED = "accepted"
    UNUSABLE = "unusable_picture"
    EMPTY_MAP = "empty_map"
    RETRIEVAL = "retrieval"
    ODOMETRY = "odometry"
    BACKGROUND = "background"
    SUPERSEDED = "superseded"
    GEOMETRY = "geometry"
    PARTIAL = "partial_match"
    AMBIGUOUS = "ambiguous"
    EVIDENCE = "evidence"
    POSE = "no_metric_pose"
    UNJOINED = "unjoined_session"


class Purpose(str, Enum):
    MAPPING = "mapping"
    LOCALIZING = "localizing"
    ONE_PICTURE = "one_picture"
    """As localizing, but no track is read or changed."""


class FoundBy(str, Enum):
    """The path on which the recognizer found a candidate."""

    NETWORK = "network"
    """The descriptor was searched in the whole map."""
    SHORTLIST = "shortlist"
    """It was searched among the keyframes that the bag of words chose."""
    WORDS = "words"
    """The bag of words answered alone, and the network did not run."""


class PoseKind(str, Enum):
    ROTATION = "rotation"
    """The cameras are too near each other to give a direction; the translation is 0."""
    DIRECTION = "direction"
    """The translation has length 1."""
    METRIC = "metric"


@dataclass(frozen=True)
class Pose:
    """A transform `a_T_b` and its uncertainty."""

    matrix: np.ndarray
    covariance: np.ndarray = field(repr=False)
    """6x6, as in ROS: of b's position (x, y, z) and of a small rotation of b, both along a's axes."""
    kind: PoseKind = PoseKind.METRIC
    inliers: int = 0


@dataclass(frozen=True)
class Candidate:
    """A keyframe of the map that may show the query's place."""

    view: View
    patch_score: float
    """The summed similarity of the patches that agree on one layout."""
    background: float
    """The patch score of the best other places in the map."""
    warp: np.ndarray = field(repr=False)
    """2x3: roughly takes the query's patch grid to this keyframe's."""
    neighbours: tuple[View, ...] = ()
    """Posed keyframes near this one, to take scale and a second opinion from."""
    found_by: FoundBy = FoundBy.NETWORK

    @property
    def standing(self) -> float:
        """The patch score over the background. Near 1, other places look as much like the query."""
        return self.patch_score / max(self.background, 1.0)


@dataclass(frozen=True)
class Candidates:
    """All that the verifier needs for one query."""

    query: View
    candidates: tuple[Candidate, ...] = ()
    purpose: Purpose = Purpose.MAPPING
    reason: Reason = Reason.RETRIEVAL
    """Why there are no candidates, if there are none."""
    map_frame: int = 0
    """The origin in which poses are reported."""
    at_rest: bool = False
    base_T_camera: np.ndarray | None = field(default=None, repr=False)
    anchor: str = ""
    """The TF frame that `map_frame` was surveyed in, if it was."""
    odom_frame: str = ""
    descriptor: np.ndarray | None = field(default=None, repr=False)
    """The query's, if the network ran. Like the next, it is not sent to the verifier's node."""
    stage_s: dict[str, float] = field(default_factory=dict, repr=False)
    """The time that each of the recognizer's stages took."""


@dataclass(frozen=True)
class Judgement:
    """The verifier's answer on one candidate."""

    match: View
    reason: Reason
    score: float = 0.0
    """The confidence that this is the query's place, from 0 to 1."""
    inliers: int = 0
    match_T_query: Pose | None = None
    """The query's optical frame in the match's."""
    found_by: FoundBy = FoundBy.NETWORK

    @property
    def accepted(self) -> bool:
        return self.reason is Reason.ACCEPTED


@dataclass(frozen=True)
class Verdict:
    """The verifier's answer on one query. At most one candidate is accepted."""

    query: View
    reason: Reason
    judgements: tuple[Judgement, ...] = ()
    map_T_camera: Pose | None = None
    """Set when localizing has succeeded."""
    map_T_base: Pose | None = None
    """Likewise, if the camera's mounting is known."""

    @property
    def loop(self) -> Judgement | None:
        return next((judgement for judgement in self.judgements if judgement.accepted), None)


@dataclass(frozen=True)
class Loop:
    """An accepted loop, as the map keeps it."""

    query: int
    match: int
    score: float
    inliers: int
    match_T_query: Pose | None = None

    @classmethod
    def of(cls, verdict: Verdict) -> "Loop | None":
        found = verdict.loop
        return cls(verdict.query.id, found.match.id, found.score, found.inliers, found.match_T_query) if found else None
