"""Which references a place keeps. Those of its first visit always stay; the others must earn their space."""

import logging
from typing import NamedTuple

import numpy as np

from displace_ros.geometry import angle_deg, inverse
from displace_ros.inputs.quality import BRIGHTNESS, worth
from displace_ros.maps.place_map import PlaceMap
from displace_ros.params import RecognizerParams
from displace_ros.retrieve.index import as_float32

log = logging.getLogger(__name__)

REDUNDANT = 0.75
"""A revisit this like a reference that the place has already adds nothing."""
SAME_LIGHT = 1.3
"""Pictures within this ratio of brightness were taken in about the same light."""
OUTDONE = 0.75
MAX_MISSES = 5
VIEWPOINT_DEG, VIEWPOINTS = 6.0, 4
WEIGHED_PLACES = 200
"""Over budget, only this many are weighed for each keyframe, in turn."""


class _Later(NamedTuple):
    likeness: float
    """To the place's most similar other reference."""
    value: float
    """Its quality, times how unlike the others it is."""


class Curator:
    def __init__(self, place_map: PlaceMap) -> None:
        self._map, self._warned, self._turn = place_map, False, 0

    def review(self, id_: int, params: RecognizerParams, asked_for: bool = False) -> list[int]:
        """A keyframe has joined a place. Return the references that had to go, which may include its own."""
        if not self._map.catalogue.holds(id_):
            return []
        place, gone = self._map.keyframe(id_).place, []
        for retired in [] if asked_for else self._count_misses(id_, place):
            self._map.evict(retired)
            gone.append(retired)
        while values := self._later(place):
            rivals = [other for other in values if self._same_viewpoint(other, id_)]
            if not asked_for and id_ in values and values[id_].likeness > REDUNDANT:
                rivals = [id_]
            elif len(rivals) < params.max_references:
                if len(values) < VIEWPOINTS * params.max_references:
                    break
                rivals = list(values)
            gone.append(min(rivals, key=lambda other: (values[other].value, other)))
            self._map.evict(gone[-1])
        return gone + self.keep_budget(params)

    def _same_viewpoint(self, one: int, other: int) -> bool:
        """A pose needs a reference that faces the same way, so those that face different ways do not compete."""
        first, second = (self._map.keyframe(id_) for id_ in (one, other))
        if first.map_T_camera is None or second.map_T_camera is None or first.map_frame != second.map_frame:
            return True
        return angle_deg(inverse(first.map_T_camera) @ second.map_T_camera) < VIEWPOINT_DEG

    def keep_budget(self, params: RecognizerParams) -> list[int]:
        """Evict the least valuable later references of any place until the map fits."""
        gone: list[int] = []
        if not self._over_budget(params):
            return gone
        rows = self._map.catalogue.rows
        places = np.unique(rows["place"][rows["place"] != rows["spot"]])
        self._turn += WEIGHED_PLACES
        weighed = np.roll(places, -self._turn)[:WEIGHED_PLACES].tolist()
        values = {id_: later.value for place in weighed for id_, later in self._later(place).items()}
        for id_ in sorted(values, key=lambda other: (values[other], other)):
            if not self._over_budget(params):
                return gone
            self._map.evict(id_)
            gone.append(id_)
        if self._over_budget(params) and len(places) <= WEIGHED_PLACES and not self._warned:
            self._warned = True
            log.warning("the map's first visits alone are over max_map_mb; they are never evicted")
        return gone

    def _over_budget(self, params: RecognizerParams) -> bool:
        return bool(params.max_map_mb) and self._map.file.used_bytes > 1e6 * params.max_map_mb

    def _members(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        """A place's references, and how alike each two are; -1 to itself."""
        rows = self._map.file.members_of(place)
        descriptors = as_float32(self._map.file.descriptors(rows["id"]))
        return rows, descriptors @ descriptors.T - 2 * np.eye(len(rows))

    def _later(self, place: int) -> dict[int, _Later]:
        """The references that may be evicted."""
        rows, alike = self._members(place)
        return {
            int(row["id"]): _Later(float(likeness), float(worth(row["quality"]) * (1 - likeness)))
            for row, likeness in zip(rows, alike.max(axis=1, initial=-1), strict=True)
            if row["place"] != row["spot"]
        }

    def _count_misses(self, id_: int, place: int) -> list[int]:
        """A reference fails when the place is seen in its light, and another is far more like what is seen.

        So a night view is not judged by day. Return those that have failed too often in a row.
        """
        rows, pairs = self._members(place)
        new = rows["id"] == id_
        alike = pairs[new][0]
        light = (rows["quality"][:, BRIGHTNESS] + 0.02) / (rows["quality"][new, BRIGHTNESS] + 0.02)
        tried = ~new & (rows["place"] != rows["spot"]) & (abs(np.log(light)) < np.log(SAME_LIGHT))
        misses = np.where(alike < OUTDONE * alike.max(), rows["misses"] + 1, 0)
        changed = tried & (misses != rows["misses"])
        self._map.file.set_misses(dict(zip(rows["id"][changed].tolist(), misses[changed].tolist(), strict=True)))
        return [int(one) for one in rows["id"][tried & (misses >= MAX_MISSES)]]
