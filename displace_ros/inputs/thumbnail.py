"""Cheap questions about a picture, answered on a small grey copy."""

from collections import deque
from functools import cached_property
from typing import Generic, TypeVar

import cv2
import numpy as np

from displace_ros.view import to_grey

WIDTH, HEIGHT = 160, 120
STILL_SHIFT = 0.003
"""In picture widths: half a thumbnail pixel."""
T = TypeVar("T")


class Thumbnail:
    def __init__(self, image: np.ndarray) -> None:
        self.grey = cv2.resize(to_grey(image), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)

    @cached_property
    def _contrasts(self) -> tuple[float, float]:
        """Of edges, and of shapes twice their size."""
        middle = self.grey[HEIGHT // 8 : -HEIGHT // 8, WIDTH // 8 : -WIDTH // 8].astype(np.float32)
        fine, medium, coarse = (cv2.GaussianBlur(middle, (0, 0), sigma) for sigma in (0.7, 1.4, 2.8))
        return float(np.std(fine - medium)), float(np.std(medium - coarse))

    @property
    def sharpness(self) -> float:
        """A scene has about as much contrast at one scale as at the next. Blur has less at the finer, noise more."""
        return self._contrasts[0] / max(self._contrasts[1], 1e-3)

    @property
    def shows_something(self) -> bool:
        """False for a blank, covered, wholly blurred or noise picture."""
        return self._contrasts[1] > 0.35 and 0.5 < self.sharpness < 1.7

    @cached_property
    def _corners(self) -> np.ndarray | None:
        middle = np.zeros_like(self.grey)  # What is fixed to the camera sits at the borders.
        middle[HEIGHT // 6 : -HEIGHT // 4, WIDTH // 6 : -WIDTH // 6] = 1
        return cv2.goodFeaturesToTrack(self.grey, 60, 0.01, 7, mask=middle)

    def stays_in(self, later: "Thumbnail", shift: float) -> bool:
        """Whether much of this scene is still there, moved by less than `shift` picture widths."""
        if self._corners is None:
            return False
        moved, found, error = cv2.calcOpticalFlowPyrLK(
            self.grey, later.grey, self._corners, self._corners.copy(), winSize=(9, 9), maxLevel=2
        )
        near = np.linalg.norm(moved - self._corners, axis=2) < shift * WIDTH
        seen = (found > 0) & (error < 0.2 * self.grey.std())
        # A passer-by hides corners; only the camera's own motion carries them off.
        return bool(np.mean(seen & near) >= 0.4 and np.mean(seen & ~near) < 0.2)


class RecentScenes(Generic[T]):
    """The last few scenes, each with a tag. One that is seen again is kept, so it outlasts passers-by."""

    def __init__(self) -> None:
        self._scenes: deque[tuple[Thumbnail, T]] = deque(maxlen=3)

    def add(self, thumbnail: Thumbnail, tag: T) -> None:
        self._scenes.appendleft((thumbnail, tag))

    def find(self, thumbnail: Thumbnail, shift: float) -> T | None:
        for index, (scene, tag) in enumerate(self._scenes):
            if scene.stays_in(thumbnail, shift):
                del self._scenes[index]
                self.add(scene, tag)
                return tag
        return None
