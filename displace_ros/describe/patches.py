"""How a picture is cut into the backbone's patches."""

import math
from functools import cache

import cv2
import numpy as np

PATCH_PX = 14
PATCHES = 252
"""Tokens a picture, at most. The decision's constants assume this many."""
TOKEN_WIDTH = 64
IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)
Size = tuple[int, int]


def patch_grid(height: int, width: int, cells: int = PATCHES) -> Size:
    """Return the (rows, columns) that come closest to the picture's aspect ratio."""
    rows = min(max(round(math.sqrt(cells * height / width)), 4), cells // 4)
    return rows, cells // rows


def interpolation(width: int, new_width: int) -> int:
    return int(cv2.INTER_AREA if width > new_width else cv2.INTER_CUBIC)


def resize_to_rgb(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """From a grey or BGR picture."""
    small = cv2.resize(image, (width, height), interpolation=interpolation(image.shape[1], width))
    return cv2.cvtColor(small, cv2.COLOR_GRAY2RGB if small.ndim == 2 else cv2.COLOR_BGR2RGB)


class Cutter:
    """Makes one backbone's inputs. `position_table` is a transformer's, and empty for a convolutional network."""

    def __init__(self, cell_px: int, cells: int, position_table: np.ndarray) -> None:
        self._cell_px, self._cells, self._table = cell_px, cells, position_table
        self._resampled = cache(self._resample)

    def grid(self, shape: tuple[int, ...]) -> Size:
        return patch_grid(shape[0], shape[1], self._cells)

    def size_px(self, shape: tuple[int, ...]) -> Size:
        rows, columns = self.grid(shape)
        return rows * self._cell_px, columns * self._cell_px

    def positions(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        """The inputs that follow the pixels: (1, patches, width), or none."""
        return [self._resampled(*self.grid(shape))] if self._table.size else []

    def inputs(self, image: np.ndarray) -> list[np.ndarray]:
        """For a batch of one."""
        pixels, positions = resize_to_rgb(image, *self.size_px(image.shape)), self.positions(image.shape)
        if positions:  # Only these say where a patch was, so in one row 4:3 and 16:9 are the same shape to compile.
            pixels = np.concatenate(np.split(pixels, self.grid(image.shape)[0]), axis=1)
        return [pixels[None], *positions]

    def _resample(self, rows: int, columns: int) -> np.ndarray:
        planes = [cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA) for plane in self._table]
        return np.stack(planes, axis=-1).reshape(1, rows * columns, -1)
