"""The first stage: keyframes in, loop candidates out. It owns the map."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from displace_ros.describe.describer import Describer, Description
from displace_ros.errors import DisplaceError, InputError, MapError
from displace_ros.inputs.files import read_mask
from displace_ros.keyframe import Fix, Keyframe
from displace_ros.maps.database import Access
from displace_ros.maps.editor import Added, Editor
from displace_ros.maps.feedback import Feedback
from displace_ros.maps.keeper import Keeper
from displace_ros.maps.map_file import MapFile, Reference
from displace_ros.maps.place_map import PlaceMap
from displace_ros.params import RecognizerParams
from displace_ros.results import Candidates, Loop, Purpose, Reason
from displace_ros.retrieve.rerank import Reranker
from displace_ros.retrieve.scoring import choose_scoring
from displace_ros.retrieve.search import Search
from displace_ros.retrieve.source import Source
from displace_ros.sight import Sight
from displace_ros.trajectory import Trajectory
from displace_ros.view import View, spot

log = logging.getLogger(__name__)
_ACCESS: dict[str, Access] = {"mapping": "create", "update": "write", "localization": "read"}


class PlaceRecognizer:
    """Not thread-safe. `params` may be replaced between calls."""

    def __init__(
        self,
        params: RecognizerParams | None = None,
        describer: Describer | None = None,
        reranker: Reranker | None = None,
    ) -> None:
        self._reranker = reranker or Reranker()
        self.params = p = params or RecognizerParams()
        self.mapping, self._writes = p.mode == "mapping", p.mode != "localization"
        if not self.mapping and not p.map_file:
            raise MapError(f"{p.mode} needs a map; set map_file")
        self._user_mask = read_mask(Path(p.mask_file)) if p.mask_file else None
        self.describer = describer or Describer.from_params(p)
        log.info("describing with %s", self.describer.runtime.name)
        file = MapFile(Path(p.map_file) if p.map_file else None, _ACCESS[p.mode], self.describer.model_id)
        try:
            self.map = PlaceMap(file)
            choose_scoring(self.map, p)
        except DisplaceError:
            file.close()
            raise
        self.counts: Counter[str] = Counter()
        self._keeper = Keeper(self.map)
        self._feedback = Feedback(lambda loop: self._keeper.settle(loop, self.params), self.counts)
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
        source, seen = self._source(keyframe.source), sight.describe(self.describer)
        moved = seen is not None and source.look(sight.thumbnail, seen.tokens)
        source.drive(keyframe.odom_T_camera)
        query = self._query(sight, source, self.next_id)
        older = source.older(self.map.catalogue.rows, query.id, self.params.min_loop_gap if self.mapping else None)
        sought = source.smoothed(seen, self.params.query_smoothing) if seen else None
        purpose = Purpose.MAPPING if self.mapping else Purpose.LOCALIZING
        with watch("search"):
            found = self._search(query, sought, keyframe, older, source.follow, purpose)
        if self._writes:
            reference = Reference(seen.descriptor, sight.quality) if seen and moved else None
            with watch("map"):
                self._keeper.take(query, self._fix(keyframe), reference, self.params)
            self._feedback.expect(query.id)
        source.pursue(found.candidates)
        self.counts.update(keyframes=1, unusable=int(seen is None))
        self.next_id += 1
        return replace(found, at_rest=not moved, descriptor=seen.descriptor if seen else None, stage_s=watch.seconds)

    def query(self, keyframe: Keyframe) -> Candidates:
        """Return the places that one picture may show, with no history, and remember nothing."""
        sight = Sight.of(replace(keyframe, odom_T_camera=None))
        seen = sight.describe(self.describer)
        query = self._query(sight, Source(0, self._user_mask), 0)
        return self._search(
            query, seen, keyframe, np.ones(len(self.map.catalogue.rows), bool), None, Purpose.ONE_PICTURE
        )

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
            self.map.follow(self._sources[source].session, host_T_camera)

    def correct(self, map_T_cameras: Mapping[int, np.ndarray]) -> None:
        """Store a pose graph's poses, by keyframe number. Later keyframes of a session move with its last."""
        if self._writes:
            self.map.correct(map_T_cameras)

    def close(self) -> None:
        try:
            if self._writes:
                self._feedback.apply_all()
                self.map.file.reserve_ids_below(self.next_id)
        finally:
            self.map.file.close()

    def _source(self, name: str) -> Source:
        if name not in self._sources:
            self._unstored_session += 1
            label, frame = self._session_names.get(name, ""), None if self.mapping else self.map.main_frame
            session = self.map.start_session(name, label, frame).id if self._writes else self._unstored_session
            self._sources[name] = Source(session, self._user_mask)
        return self._sources[name]

    def _query(self, sight: Sight, source: Source, id_: int) -> View:
        keyframe, seen = sight.keyframe, sight.description
        session, posed = self.map.sessions.get(source.session), keyframe.odom_T_camera if keyframe.mounted else None
        return View(
            id=id_,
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
            map_T_camera=None if posed is None else self.map.map_T_odom(source.session) @ posed,
            map_frame=session.map_frame if session else source.session,
            payload=replace(sight.payload, tokens=seen.tokens) if sight.payload and seen else sight.payload,
            fixed=source.fixed,
        )

    def _fix(self, keyframe: Keyframe) -> Fix | None:
        return keyframe.fix if keyframe.fix and keyframe.fix.sigma_m <= self.params.max_fix_sigma_m else None

    def _search(
        self,
        query: View,
        seen: Description | None,
        keyframe: Keyframe,
        older: np.ndarray,
        follow: View | None,
        purpose: Purpose,
    ) -> Candidates:
        found = Candidates(query, purpose=purpose, map_frame=self.map.main_frame, base_T_camera=keyframe.base_T_camera)
        found = replace(found, odom_frame=keyframe.odom_frame)
        if seen is None or not len(older):
            return replace(found, reason=Reason.EMPTY_MAP if seen else Reason.UNUSABLE)
        catalogue = self.map.catalogue
        possible = catalogue.reachable(query, self.params), catalogue.near(self._fix(keyframe))
        search = Search(self.map, self._reranker, query, seen, older, *possible)
        candidates = search.candidates(self.params.shortlist_size, follow)
        return replace(found, candidates=tuple(search.with_neighbours(one, purpose) for one in candidates))
