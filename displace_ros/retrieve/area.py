"""The references around one, on its own visit and on every visit that loops have tied to it."""

from dataclasses import dataclass

import numpy as np

from displace_ros.maps.map_file import MapFile
from displace_ros.retrieve.catalogue import distances_m
from displace_ros.view import AREA_STEPS, SAME_SPOT_M

FOLLOW_STEPS = 4


@dataclass(frozen=True)
class Area:
    centre: np.void
    steps: int
    beside: list[int]
    """What came just before and after on any visit belongs here too, though it has no loop, or one to the other
    end of a lap. These are its places, beyond those within `steps`."""

    @classmethod
    def around(cls, centre: np.void, file: MapFile, steps: int = AREA_STEPS) -> "Area":
        place, spot, inner = int(centre["place"]), int(centre["spot"]), steps // 2
        # A visit's references may be gone, so this asks every keyframe.
        spots = {*file.spots_of(place - inner, place + inner)}
        spots.update(at + offset for at in (spot, place) for offset in range(-inner, inner + 1))
        beside = file.places_at({at + offset for at in spots for offset in range(-3, 4)})
        return cls(centre, steps, [other for other in beside if abs(other - place) > steps])

    def references(self, file: MapFile) -> list[int]:
        """The ids of those that it holds by their place."""
        place = int(self.centre["place"])
        return file.references_in([*range(place - self.steps, place + self.steps + 1), *self.beside])

    def holds(self, rows: np.ndarray) -> np.ndarray:
        apart = np.minimum(abs(rows["place"] - self.centre["place"]), abs(rows["spot"] - self.centre["spot"]))
        held = apart <= self.steps
        if self.beside:
            held |= np.isin(rows["place"], self.beside)
        if not np.isnan(self.centre["map_xyz"][0]):
            held |= distances_m(rows, self.centre) < SAME_SPOT_M
        return np.asarray(held)
