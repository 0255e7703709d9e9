"""How a picture is cut into the backbone's patches."""

import math

import cv2
import numpy as np

PATCH_PX = 14
PATCHES = 252
"""Patches a picture, at most. The network's time is proportional to it."""


def patch_grid(height: int, width: int) -> tuple[int, int]:
    """Return the (rows, columns) that come closest to the picture's aspect ratio."""
    rows = min(max(round(math.sqrt(PATCHES * height / width)), 4), PATCHES // 4)
    return rows, PATCHES // rows


def fit_to_grid(image: np.ndarray) -> np.ndarray:
    """Resize a grey or BGR picture to a whole number of patches, as RGB."""
    rows, columns = patch_grid(*image.shape[:2])
    size = columns * PATCH_PX, rows * PATCH_PX
    shrinking = image.shape[1] > size[0]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
    return cv2.cvtColor(small, cv2.COLOR_GRAY2RGB if small.ndim == 2 else cv2.COLOR_BGR2RGB)


def as_strip(pixels: np.ndarray) -> np.ndarray:
    """Lay the patches in one row. Only their positions say where they were, so 4:3 and 16:9 become one shape."""
    rows = pixels.reshape(-1, PATCH_PX, *pixels.shape[1:])
    return np.concatenate(rows, axis=1)


def position_embedding(table: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resample the backbone's square table of positions to a grid: (1, patches, width)."""
    planes = [cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA) for plane in table]
    return np.stack(planes, axis=-1).reshape(1, rows * columns, -1)
