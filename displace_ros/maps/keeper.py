"""What becomes of a keyframe in each mode, when it is taken and when its verdict applies."""

from dataclasses import replace

import numpy as np

from displace_ros.keyframe import Fix
from displace_ros.maps.curator import Curator
from displace_ros.maps.place_map import PlaceMap
from displace_ros.maps.reference_tables import Reference
from displace_ros.params import RecognizerParams
from displace_ros.results import Loop, PoseKind
from displace_ros.view import AREA_STEPS, View

HELD = 32


class Keeper:
    """Mapping stores every keyframe. Updating stores only a localized one, and only if its place gains by it."""

    def __init__(self, place_map: PlaceMap) -> None:
        self._map, self.curator = place_map, Curator(place_map)
        self._held: dict[int, tuple[View, Fix | None, Reference]] = {}
        self._last_loop: dict[int, View] = {}
        self._matched: set[int] = set()

    def take(self, view: View, fix: Fix | None, reference: Reference | None, params: RecognizerParams) -> None:
        if params.mode == "mapping":
            self._map.add(view, fix, reference)
        elif reference:
            self._held[view.id] = view, fix, reference
            if len(self._held) > HELD:
                del self._held[next(iter(self._held))]

    def settle(self, loop: Loop, params: RecognizerParams) -> None:
        if loop.match >= loop.query or self._map.file.keyframe(loop.match) is None:
            return
        if params.mode == "mapping":
            self._map.close_loop(loop)
            for id_ in [*self._bridge(loop), loop.query]:
                self.curator.review(id_, params)
        elif loop.query in self._held and loop.query > self._map.file.last_keyframe():  # Ids are stored in order.
            self._update(loop, params, *self._held.pop(loop.query))

    def _bridge(self, loop: Loop) -> list[int]:
        """Keyframes missed between two loops along one stretch get its places, and are returned.

        Otherwise each dark visit would leave new places for good, which later look like twins of the old.
        """
        file, end = self._map.file, self._map.keyframe(loop.query)
        start, self._last_loop[end.session] = self._last_loop.get(end.session, end), end
        self._matched.add(loop.match)
        steps = end.step - start.step
        # After a side trip the robot is back where it left, not further along.
        if not (1 < steps <= AREA_STEPS and steps / 2 <= abs(end.place - start.place) <= 2 * steps):
            return []
        first, last = sorted((start.place, end.place))
        rows, _ = self._map.catalogue.find(np.array(file.references_in(range(first - steps, last + steps + 1))))
        stretch = self._map.catalogue.rows[rows]
        older, missed = stretch[stretch["id"] < start.id], []
        for view in file.keyframes_of([end.session], start.id + 1):
            if view.id < end.id and view.place == view.spot and view.id not in self._matched and len(older):
                expected = start.place + round((end.place - start.place) * (view.step - start.step) / steps)
                nearest = older[abs(older["place"] - expected).argmin()]
                if abs(nearest["place"] - expected) <= steps:
                    self._map.adopt(view, self._map.keyframe(int(nearest["id"])))
                    missed.append(view.id)
        return missed

    def _update(self, loop: Loop, params: RecognizerParams, view: View, fix: Fix | None, reference: Reference) -> None:
        match, pose = self._map.keyframe(loop.match), loop.match_T_query
        if (
            pose is None
            or pose.kind is not PoseKind.METRIC
            or match.map_T_camera is None
            or match.map_frame != view.map_frame
        ):
            return
        self._map.add(replace(view, map_T_camera=match.map_T_camera @ pose.matrix), fix, reference)
        self._map.close_loop(loop)
        if view.id in self.curator.review(view.id, params):
            self._map.file.delete_keyframe(view.id)  # It was never a match, so nothing refers to it.
