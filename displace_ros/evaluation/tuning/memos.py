"""The costly parts of the two stages, each computed once. None of them decides anything.

Their keys start with a `salt` that stands for the recording and the model, under which a frame's number stands for
all that it shows.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from hashlib import sha256

import numpy as np

from displace_ros.describe.describer import Describer, Description
from displace_ros.evaluation.tuning.cache import Cache, digest
from displace_ros.inputs.thumbnail import Thumbnail
from displace_ros.maps.map_file import MapFile
from displace_ros.params import VerifierParams
from displace_ros.results import Candidate, Candidates, Pose, PoseKind
from displace_ros.retrieve.rerank import PatchMatch
from displace_ros.retrieve.reranker import Matcher, Reranker
from displace_ros.verify.evidence import Measurement
from displace_ros.verify.matching import Matches
from displace_ros.verify.pairs import Pairs
from displace_ros.view import View

_KINDS = list(PoseKind)


def _mask_key(mask: np.ndarray) -> bytes:
    return _short(np.packbits(mask).tobytes())


@lru_cache(maxsize=64)
def _short(data: bytes) -> bytes:
    return sha256(data).digest()[:16]


def _view_key(view: View) -> tuple[object, ...]:
    return view.id, view.content.tokens.size, _mask_key(view.fixed)


class RememberingDescriber(Describer):
    def __init__(self, describer: Describer, cache: Cache, salt: bytes) -> None:
        super().__init__(describer.runtime, describer.model_id)
        self._describer, self._cache, self._salt = describer, cache, salt

    def describe_many(self, images: Sequence[np.ndarray]) -> list[Description]:
        return list(map(self.describe, images))

    def describe(self, image: np.ndarray) -> Description:
        def packed() -> bytes:
            seen = self._describer.describe(image)
            sizes = np.array([len(seen.descriptor), *seen.tokens.shape], "<i4")
            return sizes.tobytes() + seen.descriptor.astype("<f2").tobytes() + seen.tokens.tobytes()

        kept = self._cache.blob(digest(self._salt, image.shape, sha256(image.tobytes()).digest()), packed)
        length, *grid = np.frombuffer(kept, "<i4", 4).tolist()
        tokens = np.frombuffer(kept, np.int8, offset=16 + 2 * length)
        return Description(np.frombuffer(kept, "<f2", length, 16), tokens.reshape(grid))


class RememberingThumbnail(Thumbnail):
    def __init__(self, cache: Cache, thumbnail: Thumbnail) -> None:
        self.grey, self._cache, self.key = thumbnail.grey, cache, sha256(thumbnail.grey.tobytes()).digest()[:16]

    def stays_in(self, later: Thumbnail, shift: float) -> bool:
        assert isinstance(later, RememberingThumbnail)
        compute = super().stays_in
        return bool(self._cache.numbers(digest(self.key, later.key, shift), lambda: [compute(later, shift)])[0])


@dataclass(frozen=True)
class _KeptMatch(PatchMatch):
    kept: np.ndarray

    @classmethod
    def from_numbers(cls, kept: np.ndarray) -> "_KeptMatch":
        centres = kept[8:].reshape(2, -1, 2)
        return cls(float(kept[0]), centres[0], centres[1], kept)

    @staticmethod
    def to_numbers(match: PatchMatch) -> np.ndarray:
        scores = match.score, match.nearness if len(match.query_centres) else 0.0
        return np.concatenate([scores, match.warp(), match.query_centres, match.match_centres], axis=None)

    @property
    def nearness(self) -> float:
        return float(self.kept[1])

    def warp(self) -> np.ndarray:
        return self.kept[2:8].reshape(2, 3)


class RememberingReranker(Reranker):
    def __init__(self, cache: Cache, salt: bytes) -> None:
        self._cache, self._salt = cache, salt

    def by_patches(self, query: View, file: MapFile) -> Matcher:
        return self._remembered("patches", query, lambda: Reranker().by_patches(query, file))

    def by_corners(self, query: View, corners: np.ndarray, file: MapFile) -> Matcher:
        return self._remembered("corners", query, lambda: Reranker().by_corners(query, corners, file))

    def _remembered(self, kind: str, query: View, make_matcher: Callable[[], Matcher]) -> Matcher:
        prefix, matcher = digest(self._salt, kind, _view_key(query)), lru_cache(make_matcher)

        def match(id_: int, fixed: np.ndarray) -> PatchMatch:
            key = prefix + _mask_key(fixed) + id_.to_bytes(8, "little")
            return _KeptMatch.from_numbers(
                self._cache.numbers(key, lambda: _KeptMatch.to_numbers(matcher()(id_, fixed)))
            )

        return match


class RememberingPairs(Pairs):
    def __init__(self, cache: Cache, salt: bytes) -> None:
        super().__init__()
        self._cache, self._salt = cache, salt
        self._measured_with: dict[tuple[int, int], np.ndarray] = {}
        self._gate: object = None

    def next_query(self, found: Candidates) -> None:
        super().next_query(found)
        self._measured_with.clear()
        # A query without tokens is laid over other keyframes by way of the gate's match.
        by_gate = found.candidates and not found.query.content.tokens.size
        self._gate = by_gate and (_view_key(found.candidates[0].view), found.candidates[0].warp.tobytes())

    def matches(self, query: View, match: View, warp: np.ndarray | None = None) -> Matches:
        """A pose starts from the matches that were measured, also when the measurement came from the cache."""
        return super().matches(query, match, self._measured_with.get((id(query), id(match)), warp))

    def measure(self, query: View, candidate: Candidate) -> Measurement:
        self._measured_with.setdefault((id(query), id(candidate.view)), candidate.warp)
        key = digest(self._salt, "measure", self._pair_key(query, candidate.view), candidate.patch_score)
        kept = self._cache.numbers(key, lambda: astuple(Pairs.measure(self, query, candidate)))
        _, patch_score, inliers, support, texture, partial = kept.tolist()
        # The standing depends on the rest of the map, and costs nothing.
        return Measurement(candidate.standing, patch_score, int(inliers), int(support), int(texture), bool(partial))

    def metric_pose(self, query: View, match: View, others: tuple[View, ...], params: VerifierParams) -> Pose | None:
        placed = [(_view_key(view), view.map_frame, *map(_pose_key, _poses(view))) for view in (match, *others)]
        key = "metric", self._pair_key(query, match), others and placed
        return self._pose(key, params, lambda: Pairs.metric_pose(self, query, match, others, params))

    def best_pose(self, query: View, candidate: Candidate, params: VerifierParams) -> Pose | None:
        if query.camera is None or candidate.view.camera is None:
            return None
        # Only the metric pose depends on the neighbours, so that it alone is computed again when they change.
        if metric := self.metric_pose(query, candidate.view, candidate.neighbours, params):
            return metric
        key = "best", self._pair_key(query, candidate.view)
        return self._pose(key, params, lambda: Pairs.best_pose(self, query, candidate, params))

    def _pair_key(self, query: View, match: View) -> tuple[object, ...]:
        warp = self._measured_with.get((id(query), id(match)))
        return _view_key(query), _view_key(match), self._gate if warp is None else warp.tobytes()

    def _pose(self, key: object, params: VerifierParams, compute: Callable[[], Pose | None]) -> Pose | None:
        def numbers() -> list[float]:
            pose = compute()
            return [_KINDS.index(pose.kind), pose.inliers, *pose.matrix.flat, *pose.covariance.flat] if pose else []

        settings = params.model_dump(exclude={"min_score", "min_inliers"})
        if not len(kept := self._cache.numbers(digest(self._salt, key, settings), numbers)):
            return None
        return Pose(kept[2:18].reshape(4, 4), kept[18:].reshape(6, 6), _KINDS[int(kept[0])], int(kept[1]))


def _poses(view: View) -> tuple[np.ndarray | None, ...]:
    return view.odom_T_camera, view.map_T_camera


def _pose_key(pose: np.ndarray | None) -> bytes | None:
    return None if pose is None else pose.tobytes()
