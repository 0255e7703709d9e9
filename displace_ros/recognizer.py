"""The first stage: keyframes in, loop candidates out. It owns the map."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from displace_ros.describe.describer import Describer, Description
from displace_ros.errors import MapError
from displace_ros.inputs.files import read_mask
from displace_ros.inputs.thumbnail import Thumbnail
from displace_ros.keyframe import Fix, Keyframe
from displace_ros.maps.feedback import Feedback
from displace_ros.maps.map_file import MapFile
from displace_ros.maps.payload import Encoded
from displace_ros.maps.place_map import PlaceMap
from displace_ros.params import RecognizerParams
from displace_ros.results import MIN_STANDING_ON_TRACK, Candidate, Candidates, Loop, Purpose, Reason
from displace_ros.retrieve.search import Search
from displace_ros.retrieve.source import Source
from displace_ros.trajectory import Trajectory
from displace_ros.view import View, spot

log = logging.getLogger(__name__)


class PlaceRecognizer:
    """Not thread-safe. `params` may be replaced between calls."""

    def __init__(self, params: RecognizerParams | None = None, describer: Describer | None = None) -> None:
        self.params = p = params or RecognizerParams()
        self.mapping = p.mode == "mapping"
        if not self.mapping and not p.map_file:
            raise MapError("localization needs a map; set map_file")
        self._user_mask = read_mask(Path(p.mask_file)) if p.mask_file else None
        self.describer = describer or Describer.load(p.device, p.precision, p.threads, p.weights_dir, p.vocabulary)
        log.info("describing with %s", self.describer.runtime.name)
        file = MapFile(
            Path(p.map_file) if p.map_file else None, "create" if self.mapping else "read", self.describer.model_id
        )
        try:
            self.map = PlaceMap(file)
        except MapError:
            file.close()
            raise
        self.counts: Counter[str] = Counter()
        self._feedback = Feedback(self.map, self.counts)
        self._sources: dict[str, Source] = {}
        self._session_names: dict[str, str] = {}
        self._unstored_session = max(self.map.sessions, default=0) + 1
        self.next_id = file.next_keyframe if self.mapping else 0

    def add(self, keyframe: Keyframe) -> Candidates:
        """Return the places that this keyframe may show, then remember it."""
        encoded = Encoded.of(keyframe)
        self._feedback.apply_due()
        source = self._source(keyframe.source)
        seen, moved = self._look(encoded, source)
        source.drive(keyframe.odom_T_camera)
        query = self._query(keyframe, encoded, seen, source, self.next_id)
        older = source.older(self.map.catalogue.rows, query.id, self.params.min_loop_gap)
        found = self._search(query, seen, self._fix(keyframe), older, source.follow)
        if self.mapping:
            self.map.add(query, self._fix(keyframe), seen.descriptor if seen and moved else None)
            self._feedback.expect(query.id)
        source.pursue(found.candidates)
        self.counts.update(keyframes=1, unusable=int(seen is None))
        self.next_id += 1
        purpose = Purpose.MAPPING if self.mapping else Purpose.LOCALIZING
        return replace(found, purpose=purpose, at_rest=not moved, base_T_camera=keyframe.base_T_camera)

    def query(self, keyframe: Keyframe) -> Candidates:
        """Return the places that one picture may show, with no history, and remember nothing."""
        encoded, source = Encoded.of(keyframe), Source(0, self._user_mask)
        seen, _ = self._look(encoded, source)
        query = self._query(replace(keyframe, odom_T_camera=None), encoded, seen, source, 0)
        everything = np.ones(len(self.map.catalogue.rows), bool)
        found = self._search(query, seen, self._fix(keyframe), everything, None)
        return replace(found, purpose=Purpose.ONE_PICTURE, base_T_camera=keyframe.base_T_camera)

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

    def close(self) -> None:
        try:
            if self.mapping:
                self._feedback.apply_all()
                self.map.file.reserve_ids_below(self.next_id)
        finally:
            self.map.file.close()

    def _source(self, name: str) -> Source:
        if name not in self._sources:
            self._unstored_session += 1
            label = self._session_names.get(name, "")
            session = self.map.start_session(name, label).id if self.mapping else self._unstored_session
            self._sources[name] = Source(session, self._user_mask)
        return self._sources[name]

    def _look(self, encoded: Encoded, source: Source) -> tuple[Description | None, bool]:
        """Return the description, unless the picture shows nothing, and whether the camera has moved."""
        thumbnail = Thumbnail(encoded.image)
        if not thumbnail.shows_something:
            return None, False
        seen = self.describer.describe(encoded.image)
        return seen, source.look(thumbnail, seen.tokens)

    def _query(self, keyframe: Keyframe, encoded: Encoded, seen: Description | None, source: Source, id_: int) -> View:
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
            camera=encoded.camera,
            odom_T_camera=keyframe.odom_T_camera,
            travelled_m=source.travelled_m,
            map_T_camera=None if posed is None else self.map.map_T_odom(source.session) @ posed,
            map_frame=session.map_frame if session else source.session,
            payload=encoded.payload(seen.tokens) if seen else None,
            fixed=source.fixed,
        )

    def _needs_neighbours(self, query: View, candidate: Candidate) -> bool:
        """They give scale where there is no depth, and second opinions on a pose in the map."""
        loop_with_depth = query.session in self.map.sessions and candidate.view.content.depth_png
        return query.camera is not None and candidate.standing >= MIN_STANDING_ON_TRACK and not loop_with_depth

    def _fix(self, keyframe: Keyframe) -> Fix | None:
        return keyframe.fix if keyframe.fix and keyframe.fix.sigma_m <= self.params.max_fix_sigma_m else None

    def _search(
        self, query: View, seen: Description | None, fix: Fix | None, older: np.ndarray, follow: View | None
    ) -> Candidates:
        if seen is None or not len(older):
            return Candidates(query, reason=Reason.EMPTY_MAP if seen else Reason.UNUSABLE)
        catalogue = self.map.catalogue
        search = Search(self.map, query, seen, older, catalogue.reachable(query, self.params), catalogue.near(fix))
        candidates = search.candidates(self.params.shortlist_size, follow)
        candidates = tuple(
            search.with_neighbours(one) if self._needs_neighbours(query, one) else one for one in candidates
        )
        return Candidates(query, candidates, map_frame=self.map.main_frame)
