"""Learn what is fixed to a camera: a fisheye's rim, a bonnet, a burnt-in clock."""

import cv2
import numpy as np

from displace_ros.inputs.thumbnail import HEIGHT, WIDTH, Thumbnail

SIZE = (WIDTH // 2, HEIGHT // 2)
MIN_STEPS = 8
MEMORY_STEPS = 200


class FixedRegion:
    """Whatever stays the same while the scene changes: edges that keep their direction, and patches their look."""

    def __init__(self) -> None:
        self._steps = 0
        self._edges = np.zeros((HEIGHT, WIDTH, 2), np.float32)
        self._patches: np.ndarray = np.zeros((1, 1, 1), np.float32)
        self.mask = np.zeros(SIZE[::-1], bool)

    def learn(self, thumbnail: Thumbnail, tokens: np.ndarray) -> None:
        """Call once for each step, so that standing still teaches nothing."""
        if tokens.shape != self._patches.shape:
            self._steps, self._patches = 0, np.zeros(tokens.shape, np.float32)
        self._steps += 1
        rate = 1 / min(self._steps, MEMORY_STEPS)
        dx, dy = (cv2.Sobel(thumbnail.grey, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
        length = cv2.magnitude(dx, dy) + 12
        self._edges += rate * (cv2.merge([dx / length, dy / length]) - self._edges)
        self._patches += rate * (tokens.astype(np.float32) / 127 - self._patches)
        if self._steps >= MIN_STEPS:
            self.mask = self._find()

    def _find(self) -> np.ndarray:
        # A mean of n unit vectors is about 1/sqrt(n) long by chance, so early on the bar is higher.
        chance = 0.5 / self._steps**0.5
        edges = (cv2.magnitude(*cv2.split(self._edges)) > 0.55 + chance).astype(np.uint8)
        edges = cv2.dilate(edges, np.ones((7, 7), np.uint8))[::2, ::2]
        patches = (np.linalg.norm(self._patches, axis=2) > 0.85 + 0.3 * chance).astype(np.uint8)
        return np.asarray((edges | cv2.resize(patches, SIZE, interpolation=cv2.INTER_NEAREST_EXACT)) > 0)


def mask_at(mask: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resample a mask: true where more than half of a cell is."""
    return np.asarray(cv2.resize(mask.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA) > 0.5)
