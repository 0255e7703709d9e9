"""References that the user adds and deletes, in places that the user names."""

from dataclasses import dataclass, replace

from displace_ros.describe.describer import Describer
from displace_ros.errors import FrameError, InputError
from displace_ros.keyframe import Keyframe
from displace_ros.maps.curator import Curator
from displace_ros.maps.place_map import PlaceMap
from displace_ros.maps.reference_tables import Reference
from displace_ros.params import RecognizerParams
from displace_ros.sight import Sight
from displace_ros.view import AREA_STEPS, View, spot

SOURCE = "(supplied)"
MAX_NAME = 200
STEPS_BETWEEN = 10 * AREA_STEPS
"""Supplied pictures lie along no route, so none may fall in another's area."""


@dataclass(frozen=True)
class Added:
    id: int
    evicted: tuple[int, ...] = ()
    """What the place's bound then removed, which may be this reference itself."""


def place_key(name: str) -> str:
    """Names that differ only in case or spacing are one place."""
    return "".join(name.split()).casefold()


class Editor:
    def __init__(self, place_map: PlaceMap, describer: Describer, curator: Curator) -> None:
        self._map, self._describer, self._curator = place_map, describer, curator

    def add(self, id_: int, keyframe: Keyframe, place: str | int, occlusion: int, params: RecognizerParams) -> Added:
        """Add a picture, as keyframe `id_`, to a named place, or to that of the keyframe whose id is `place`."""
        first, sight = self._first_keyframe(place), Sight.of(keyframe)
        if sight.payload is None or (seen := sight.describe(self._describer)) is None:
            raise FrameError("the picture is blank, blurred or noise")
        payload = replace(sight.payload, tokens=seen.tokens)
        for other in self._map.file.references_in([first.place]) if first else []:
            if self._map.file.payload(other).jpeg == payload.jpeg:
                return Added(other)
        session = next(
            (one for one in self._map.sessions.values() if one.source == SOURCE), None
        ) or self._map.start_session(SOURCE, "")
        step = STEPS_BETWEEN * (self._map.file.count_keyframes(session.id) + 1)
        at = first.place if first else spot(session.id, step)
        view = View(id_, session.id, step, at, keyframe.stamp_ns, SOURCE, keyframe.frame_id, camera=sight.camera,
                    map_frame=session.map_frame, payload=payload, fixed=session.fixed)  # fmt: skip
        reference = Reference(seen.descriptor, sight.quality, occlusion, sight.corners)
        self._map.add(view, keyframe.fix, reference, first.id if first else None, None if first else str(place))
        return Added(id_, tuple(self._curator.review(id_, params, asked_for=True)))

    def _first_keyframe(self, place: str | int) -> View | None:
        if isinstance(place, int):
            if (view := self._map.file.keyframe(place)) is None:
                raise InputError(f"the map has no keyframe {place}")
            return view
        if not 0 < len(place_key(place)) <= MAX_NAME:
            raise InputError(f"a place's name must have 1 to {MAX_NAME} characters")
        named = next((id_ for id_, name in self._map.names.items() if place_key(name) == place_key(place)), None)
        return None if named is None else self._map.keyframe(named)
