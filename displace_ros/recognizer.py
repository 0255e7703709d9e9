"""The first stage: keyframes in, loop candidates out. It owns the map."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from displace_ros.describe.describer import Describer
from displace_ros.errors import DisplaceError, InputError, MapError
from displace_ros.inputs.files import read_mask
from displace_ros.keyframe import Fix, Keyframe
from displace_ros.maps.database import Access
from displace_ros.maps.editor import Added, Editor
from displace_ros.maps.feedback import Feedback
from displace_ros.maps.keeper import Keeper
from displace_ros.maps.map_file import MapFile
from displace_ros.maps.place_map import PlaceMap
from displace_ros.maps.reference_tables import Reference
from displace_ros.params import RecognizerParams
from displace_ros.results import Candidate, Candidates, FoundBy, Loop, Purpose, Reason
from displace_ros.retrieve.area import FOLLOW_STEPS, Area
from displace_ros.retrieve.gate import ask_gate
from displace_ros.retrieve.reranker import Reranker
from displace_ros.retrieve.scoring import choose_scoring
from displace_ros.retrieve.search import Scope, Search
from displace_ros.retrieve.source import Source
from displace_ros.sight import Sight
from displace_ros.trajectory import Trajectory
from displace_ros.view import View, spot

log = logging.getLogger(__name__)
_ACCESS: dict[str, Access] = {"mapping": "create", "update": "write", "localization": "read"}


class PlaceRecognizer:
    """Not thread-safe. `params` may be replaced between calls."""

    source_type = Source

    def __init__(
        self,
        params: RecognizerParams | None = None,
        describer: Describer | None = None,
        reranker: Reranker | None = None,
    ) -> None:
        self.params = p = params or RecognizerParams()
        self.mapping, self._writes = p.mode == "mapping", p.mode != "localization"
        if not self.mapping and not p.map_file:
            raise MapError(f"{p.mode} needs a map; set map_file")
        self._user_mask = read_mask(Path(p.mask_file)) if p.mask_file else None
        self.describer, self._reranker = describer or Describer.from_params(p), reranker or Reranker()
        log.info("describing with %s", self.describer.runtime.name)
        file = MapFile(Path(p.map_file) if p.map_file else None, _ACCESS[p.mode], self.describer.model_id)
        try:
            self.map = PlaceMap(file, p.words_file)
            choose_scoring(self.map, p)
        except DisplaceError:
            file.close()
            raise
        self.counts: Counter[str] = Counter()
        self.repeatable = False
        """Whether to wait for a large map's index to be trained, so that no answer depends on when that ends."""
        self._keeper, self._feedback = Keeper(self.map), Feedback(self._settle, self.counts)
        self._sources: dict[str, Source] = {}
        self._session_names: dict[str, str] = {}
        self._unstored_session = max(self.map.sessions, default=0) + 1
        self.next_id = file.next_keyframe if self._writes else 0

    def add(self, keyframe: Keyframe | Sight) -> Candidates:
        """Return the places that this keyframe may show, then remember it."""
        sight = keyframe if isinstance(keyframe, Sight) else Sight.of(keyframe)
        keyframe, watch = sight.keyframe, sight.watch
        with watch("map"):
            self._feedback.apply_due()
            self.map.by_descriptor.tend(wait=self.repeatable and self.mapping)
            source = self._source(keyframe)
            source.drive(self.next_id, keyframe)
        with watch("gate"):
            scope = self._scope(sight, source, Purpose.MAPPING if self.mapping else Purpose.LOCALIZING)
            sure = ask_gate(self.map, self._reranker, scope, sight.corners, source)
        if sure and self.params.gate == "cascade":
            found = self._by_words(sight, source, scope, sure.candidate)
        else:
            found = self._by_network(sight, source, scope, sure.shortlist if sure else None)
        with watch("map"):
            if self._writes:
                new = None if found.at_rest else found.descriptor
                reference = None if new is None else Reference(new, sight.quality, corners=sight.corners)
                self._keeper.take(found.query, scope.fix, reference, self.params)
            self._feedback.expect(self.next_id)
        source.pursue(found.candidates)
        self.counts.update(keyframes=1, unusable=int(sight.payload is None))
        self.next_id += 1
        return replace(found, stage_s=watch.seconds)

    def query(self, keyframe: Keyframe) -> Candidates:
        """Return the places that one picture may show, with no history, and remember nothing."""
        sight, source = Sight.of(replace(keyframe, odom_T_camera=None, anchor="")), Source(0, self._user_mask)
        return replace(self._by_network(sight, source, self._scope(sight, source, Purpose.ONE_PICTURE)), at_rest=False)

    def add_reference(self, keyframe: Keyframe, place: str | int, occlusion: int = 0) -> Added:
        """Add a picture to a named place, or to that of the keyframe whose id is `place`."""
        self._require_writing()
        added = Editor(self.map, self.describer, self._keeper.curator).add(
            self.next_id, keyframe, place, occlusion, self.params
        )
        self.next_id += added.id == self.next_id
        return added

    def delete_reference(self, id_: int) -> None:
        self._require_writing()
        self.map.evict(id_)

    def _require_writing(self) -> None:
        if not self._writes:
            raise InputError("in localization mode the map is not changed; use mode update")

    def skip(self) -> None:
        """Use up the number of a frame that is no keyframe."""
        self.next_id += 1

    def feed_back(self, query_id: int, loop: Loop | None) -> None:
        """Take the verdict on a keyframe: loops group keyframes into places, and join sessions."""
        self._feedback.receive(query_id, loop)

    def new_session(self, name: str = "", source: str = "") -> None:
        """The source's next keyframe has no recent past, and a new origin."""
        self._sources.pop(source, None)
        self._session_names[source] = name

    def follow(self, host_T_camera: Trajectory, source: str = "") -> None:
        """Move the keyframes of the source's session onto the host's optimised trajectory of the optical frame."""
        if self.mapping and source in self._sources:
            self.map.frames.follow(self._sources[source].session, host_T_camera)

    def correct(self, map_T_cameras: Mapping[int, np.ndarray]) -> None:
        """Store a pose graph's poses, by keyframe number. Later keyframes of a session move with its last."""
        if self._writes:
            self.map.frames.correct(map_T_cameras)

    def close(self) -> None:
        try:
            if self._writes:
                self._feedback.apply_all()
                self.map.file.reserve_ids_below(self.next_id)
        finally:
            self.map.close()

    def _settle(self, loop: Loop) -> None:
        if source := next((one for one in self._sources.values() if one.has_just_taken(loop.query)), None):
            source.confirm(loop.query)
            match = self.map.file.keyframe(loop.match) if len(self._sources) > 1 else None
            for other in self._sources.values():
                if match and other.has_just_passed(match) and source.may_ride_with(other):
                    source.accompany(other)
                    other.accompany(source)
        if self._writes:
            self._keeper.settle(loop, self.params)

    def _source(self, keyframe: Keyframe) -> Source:
        if (name := keyframe.source) not in self._sources:
            self._unstored_session += 1
            label = self._session_names.get(name, "")
            origin = (None, keyframe.anchor) if self.mapping else (self.map.frames.main, "")
            session = self.map.start_session(name, label, *origin).id if self._writes else self._unstored_session
            self._sources[name] = self.source_type(session, self._user_mask)
        return self._sources[name]

    def _scope(self, sight: Sight, source: Source, purpose: Purpose) -> Scope:
        keyframe, catalogue, session = sight.keyframe, self.map.catalogue, self.map.sessions.get(source.session)
        query = View(
            id=0 if purpose is Purpose.ONE_PICTURE else self.next_id,
            session=source.session,
            step=source.step,
            place=spot(source.session, source.step),
            stamp_ns=keyframe.stamp_ns,
            source=keyframe.source,
            frame_id=keyframe.frame_id,
            host_id=keyframe.host_id,
            camera=sight.camera,
            odom_T_camera=keyframe.odom_T_camera,
            travelled_m=source.travelled_m,
            map_T_camera=self._map_pose(keyframe, source.session),
            map_frame=session.map_frame if session else source.session,
            payload=sight.payload,
            fixed=source.fixed,
        )
        followed = None
        if source.follow and len(catalogue.rows):
            centre = catalogue.rows[catalogue.row_of(source.follow.id)].copy()
            followed = Area.around(centre, self.map.file, FOLLOW_STEPS)
        return Scope(query, purpose, self.params, source.older(self.params), self._fix(keyframe), followed)

    def _map_pose(self, keyframe: Keyframe, session: int) -> np.ndarray | None:
        if self.mapping and keyframe.anchor and keyframe.anchor_T_camera is not None:
            return keyframe.anchor_T_camera
        if keyframe.odom_T_camera is None or not keyframe.mounted:
            return None
        map_T_odom = self.map.frames.map_T_odom(session)
        return None if map_T_odom is None else map_T_odom @ keyframe.odom_T_camera

    def _fix(self, keyframe: Keyframe) -> Fix | None:
        return keyframe.fix if keyframe.fix and keyframe.fix.sigma_m <= self.params.max_fix_sigma_m else None

    def _by_words(self, sight: Sight, source: Source, scope: Scope, match: Candidate) -> Candidates:
        self.counts["spared"] += 1
        with sight.watch("gate"):
            moved = source.glance(sight.thumbnail, match.view.place)
            scope = self._after_looking(scope, source, match.view.content.tokens[:, :, :0])
        return replace(self._answer(sight, scope), candidates=(match,), at_rest=not moved)

    def _by_network(self, sight: Sight, source: Source, scope: Scope, only: np.ndarray | None = None) -> Candidates:
        if (seen := sight.describe(self.describer)) is None:
            return replace(self._answer(sight, scope), reason=Reason.UNUSABLE, at_rest=True)
        with sight.watch("search"):
            moved = source.look(sight.thumbnail, seen.tokens)
            scope, followed = self._after_looking(scope, source, seen.tokens), scope.followed
            found = replace(self._answer(sight, scope), at_rest=not moved, descriptor=seen.descriptor)
            sought = source.smoothed(seen, self.params.query_smoothing).descriptor
            if not len(self.map.catalogue.rows):
                return replace(found, reason=Reason.EMPTY_MAP)
            ranking = self.map.by_descriptor.rank(sought, followed, only)
            search = Search(self.map, ranking, scope, self._reranker.by_patches(scope.query, self.map.file))
            path = FoundBy.NETWORK if only is None else FoundBy.SHORTLIST
            candidates = (replace(search.with_neighbours(one), found_by=path) for one in search.candidates(sought))
            return replace(found, candidates=tuple(candidates))

    def _after_looking(self, scope: Scope, source: Source, tokens: np.ndarray) -> Scope:
        """The picture may have begun a step, and taught something of the fixed region."""
        payload, place = replace(scope.query.content, tokens=tokens), spot(source.session, source.step)
        query = replace(scope.query, step=source.step, place=place, payload=payload, fixed=source.fixed)
        return replace(scope, query=query, older=source.older(self.params))

    def _answer(self, sight: Sight, scope: Scope) -> Candidates:
        frame = self.map.frames.main
        return Candidates(
            scope.query,
            purpose=scope.purpose,
            map_frame=frame,
            base_T_camera=sight.keyframe.base_T_camera,
            anchor=self.map.frames.anchor_of(frame),
            odom_frame=sight.keyframe.odom_frame,
        )
