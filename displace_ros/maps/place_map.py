"""The map at work: the file, with the catalogue and the searches kept in step with it."""

from dataclasses import replace

import numpy as np

from displace_ros.errors import MapError
from displace_ros.keyframe import Fix
from displace_ros.maps.descriptor_search import DescriptorSearch
from displace_ros.maps.frames import Frames
from displace_ros.maps.map_file import MapFile, Session
from displace_ros.maps.reference_tables import Reference
from displace_ros.maps.word_search import WordSearch
from displace_ros.results import Loop
from displace_ros.retrieve.catalogue import Catalogue
from displace_ros.retrieve.index import as_float32
from displace_ros.retrieve.place_models import Mean, References
from displace_ros.retrieve.places import RERANKED, Places
from displace_ros.retrieve.ranking import Ranking
from displace_ros.view import View


class PlaceMap:
    """Every change goes to the file first, so a failed write leaves the two alike."""

    def __init__(self, file: MapFile, words_file: str = "") -> None:
        if file.database.is_small:
            file.check_references()
        self.file, self.sessions, self.names = file, file.sessions(), file.names()
        self.catalogue = Catalogue(file.count_references(), file.catalogue_rows())
        self.frames = Frames(file, self.catalogue, self.sessions)
        self.by_descriptor = DescriptorSearch(file, self.catalogue)
        self.by_words = WordSearch(file, self.catalogue, words_file)
        self._model: Mean | None = None
        self._places: Places | None = None
        self._fitted_places: np.ndarray | None = None

    def close(self) -> None:
        self.by_descriptor.close()
        self.file.close()

    def fixed(self, session: int) -> np.ndarray:
        return self.sessions[session].fixed

    def keyframe(self, id_: int) -> View:
        """Without its payload."""
        if (view := self.file.keyframe(id_)) is None:
            raise MapError(f"{self.file.name} has no keyframe {id_}")
        return view

    def view(self, id_: int) -> View:
        """A reference with its payload, and the latest that is known of its camera's fixed region."""
        view = self.keyframe(id_)
        return replace(view, payload=self.file.payload(id_), fixed=self.fixed(view.session))

    def start_session(self, source: str, name: str, map_frame: int | None = None, anchor: str = "") -> Session:
        session = self.file.add_session(source, name, map_frame or self.frames.anchored_to(anchor), anchor)
        self.sessions[session.id] = session
        return session

    def references(self, ids: np.ndarray | None = None) -> References:
        """Those with these ids, which ascend, or all."""
        members = self.file.members(self.catalogue.ids if ids is None else ids)
        listed = (np.ascontiguousarray(members[name]) for name in ("place", "quality", "occlusion"))
        return References(as_float32(self.file.descriptors(members["id"])), *listed)

    def score_with(self, model: Mean, fitted_places: np.ndarray | None = None) -> None:
        """From now on `retrieve` ranks places by this model, not by their best reference."""
        self._model, self._fitted_places = model, fitted_places
        self._places = Places(model, self.references()) if self.by_descriptor.is_exact else None

    def retrieve(self, ranking: Ranking, descriptor: np.ndarray, among: np.ndarray, count: int) -> list[int]:
        """Return the likeliest of the ranking's rows, best first."""
        if self._model is None:
            return ranking.nearest(among, count)
        places = ranking.rows["place"]
        # In a large map only the places of the nearest references are scored.
        scored = self._places or Places(self._model, self._references_in(places[ranking.nearest(among, RERANKED)]))
        best = scored.search(descriptor, places[among], count)
        rows = [row for place in best for row in ranking.nearest(among & (places == place), 1)]
        if self._fitted_places is not None:  # A projection may have dropped just what tells a later place apart.
            rows += ranking.nearest(among & ~np.isin(places, self._fitted_places), count)
        return rows

    def _references_in(self, places: np.ndarray) -> References:
        return self.references(np.array(self.file.references_in(places.tolist()), np.int64))

    def add(
        self,
        view: View,
        fix: Fix | None,
        reference: Reference | None,
        place_of: int | None = None,
        place_name: str | None = None,
    ) -> None:
        """With a reference, the keyframe can be matched. The last two are for a place that the user supplies."""
        reference = reference and replace(reference, corners=self.by_words.label_for_storing(reference.corners))
        self.file.add_keyframe(view, fix, reference, place_of, place_name)
        self.frames.note(view)
        if place_name:
            self.names[view.id] = place_name
        if reference:
            self.catalogue.add(view, fix)
            self.by_descriptor.add(np.array([view.id]), reference.descriptor.astype(np.float16)[None])
            self.by_words.add(view.id, reference.corners)
            self.sessions[view.session] = replace(self.sessions[view.session], fixed=view.fixed)
            self._refresh(view.place)

    def _refresh(self, *places: int) -> None:
        if self._places:
            for place in places:
                self._places.update(place, self._references_in(np.array([place])))

    def evict(self, id_: int) -> None:
        """Drop a keyframe's reference, and keep the keyframe."""
        self.file.delete_reference(id_)
        row = self.catalogue.row_of(id_)
        place = int(self.catalogue.rows["place"][row])
        self.by_descriptor.remove(row)
        self.catalogue.remove(row)
        self._refresh(place)

    def adopt(self, view: View, by: View) -> None:
        """Put a keyframe that has no loop into the place of an older one."""
        self.file.set_place_of(view.id, by)
        self._rehome(view, by.place)

    def close_loop(self, loop: Loop) -> None:
        """The query joins the match's place; a metric loop between two origins makes them one."""
        query, match = self.keyframe(loop.query), self.keyframe(loop.match)
        self.file.add_loop(loop, match.place)
        self._rehome(query, match.place)
        self.frames.join(query, match, loop.match_T_query)

    def _rehome(self, view: View, place: int) -> None:
        self.catalogue.update(replace(view, place=place))
        self._refresh(view.place, place)
