"""Pictures with rough positions, and which of them may show the same place."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from displace_ros.errors import InputError
from displace_ros.inputs.pictures import read_picture
from displace_ros.inputs.supplied_places import read_positions
from displace_ros.maps.database import is_map
from displace_ros.maps.map_file import MapFile
from displace_ros.view import spot

log = logging.getLogger(__name__)

RADIUS_M, RADIUS_KEYFRAMES = 10.0, 3.0
FAR = 2.5
"""In radii. Between near and far, a picture may or may not show the place."""
MIN_QUERIES = 10
PASS_GAP = 3
"""More pictures than this, taken elsewhere, end a pass."""


@dataclass(frozen=True)
class Site:
    """The pictures are in the order in which they were taken."""

    pictures: list[Callable[[], np.ndarray]]
    positions: np.ndarray
    origins: np.ndarray
    """Positions can be compared where these are equal."""
    sessions: np.ndarray
    radius: float

    def thinned(self, count: int) -> "Site":
        kept = np.unique(np.arange(count) * len(self.pictures) // count)
        pictures = [self.pictures[index] for index in kept]
        return Site(pictures, self.positions[kept], self.origins[kept], self.sessions[kept], self.radius)

    def far(self, query: int) -> np.ndarray:
        return np.flatnonzero(self._radii(query) > FAR)

    def positives(self) -> dict[int, list[np.ndarray]]:
        """For each picture that can be a query, the pictures near it on each other pass.

        The next picture of its own pass would always be the best positive, and teach nothing about change.
        """
        passes = {query: self._passes(query) for query in range(len(self.positions)) if len(self.far(query))}
        found = {query: others for query, near in passes.items() if (others := [p for p in near if query not in p])}
        if len(found) >= MIN_QUERIES:
            return found
        found = {query: [own[own != query]] for query, near in passes.items() if len(own := np.concatenate(near)) > 1}
        if len(found) < MIN_QUERIES:
            raise InputError(
                f"training needs {MIN_QUERIES} pictures that each have another within {self.radius:g} "
                f"and one beyond {FAR * self.radius:g}; {len(found)} do. Check the positions, or change --radius"
            )
        log.warning("hardly any place is passed twice, so the model can learn little about changes of light")
        return found

    def _radii(self, query: int) -> np.ndarray:
        distances = np.linalg.norm(self.positions - self.positions[query], axis=1)
        return np.where(self.origins == self.origins[query], distances / self.radius, np.nan)

    def _passes(self, query: int) -> list[np.ndarray]:
        near = np.flatnonzero(self._radii(query) <= 1)
        return np.split(near, 1 + np.flatnonzero((np.diff(near) > PASS_GAP + 1) | (np.diff(self.sessions[near]) != 0)))


@contextmanager
def open_site(path: Path, radius: float | None) -> Iterator[Site]:
    """From a map, or a CSV of files and positions in which each folder is a session."""
    if not path.is_file():
        raise InputError(f"{path} is no file; give a map, or a CSV with the columns file, x and y")
    if is_map(path):
        with closing(MapFile(path)) as file:
            yield _of_map(file, radius)
    else:
        files, positions = zip(*read_positions(path), strict=True)
        folders = np.unique([str(file.parent) for file in files], return_inverse=True)[1]
        pictures: list[Callable[[], np.ndarray]] = [partial(read_picture, file) for file in files]
        yield Site(pictures, np.array(positions), np.zeros(len(files)), folders, radius or RADIUS_M)


def _of_map(file: MapFile, radius: float | None) -> Site:
    """By its poses; without them, by the keyframes along each place's first visit."""

    def picture(id_: int) -> np.ndarray:
        return file.reference(id_)[1].picture()

    kept = set(file.reference_ids())
    views = sorted((view for view, _ in file.keyframes() if view.id in kept), key=lambda view: view.session)
    if not views:
        raise InputError(f"the map {file.name} holds no pictures")
    poses = [view.map_T_camera for view in views if view.map_T_camera is not None]
    if posed := 2 * len(poses) > len(views):
        views = [view for view in views if view.map_T_camera is not None]
    return Site(
        [partial(picture, view.id) for view in views],
        np.array(poses)[:, :3, 3] if posed else np.array([[view.place] for view in views], float),
        np.array([view.map_frame if posed else view.place // spot(1, 0) for view in views]),
        np.array([view.session for view in views]),
        radius or (RADIUS_M if posed else RADIUS_KEYFRAMES),
    )
