"""Corners with descriptors that outlast a change of light, for about 5 ms a picture."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from displace_ros.retrieve.fixed_region import mask_at
from displace_ros.view import View

WORKING_PIXELS = 76_800
"""Every picture is brought to this area, so that pixel thresholds mean the same for every camera."""
CORNERS = 1000
CELL_PX = 5
FIRM_CONTRAST = 0.3
TOKEN_SHARE = 0.4
"""Of a descriptor's weight. The token says what a corner is part of; the gradients say which corner it is."""
_CELLS = (np.mgrid[:4, :4].reshape(2, -1).T - 1.5) * CELL_PX
_REVERSED = np.eye(8) + 0.5 * np.roll(np.eye(8), 4, axis=0)
"""A window is darker than its wall by day and brighter by night, so an edge also counts for its opposite."""


@dataclass(frozen=True)
class Keypoints:
    """Positions are in pixels of the working size."""

    view: View
    stored: np.ndarray
    """The stored picture, grey."""
    size: tuple[int, int]
    points: np.ndarray
    firm: np.ndarray
    """Which points are true corners of good contrast. The others lie on edges and faint stains, where any
    wall of the same build matches."""
    gradients: np.ndarray
    _derived: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, view: View) -> "Keypoints":
        stored = view.content.picture(cv2.IMREAD_GRAYSCALE)
        scale = (WORKING_PIXELS / stored.size) ** 0.5
        size = 2 * round(stored.shape[1] * scale / 2), 2 * round(len(stored) * scale / 2)
        grey = cv2.resize(stored, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1.0)
        dx, dy = cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
        length = cv2.magnitude(dx, dy)
        # Judged against the contrast around it, a corner in shadow competes with one in the sun.
        strength = cv2.cornerMinEigenVal(smooth, 3) / np.square(cv2.blur(length, (21, 21)) + 30)
        strength[mask_at(view.fixed, size[1], size[0])] = 0
        peaks = np.flatnonzero((strength == cv2.dilate(strength, np.ones((3, 3), np.uint8))) & (strength > 1e-6))
        y, x = np.divmod(peaks[np.argsort(-strength.ravel()[peaks], kind="stable")[:CORNERS]], size[0])
        xx, yy, xy = (cv2.blur(product, (7, 7))[y, x] for product in (dx * dx, dy * dy, dx * dy))
        weaker_direction = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
        firm = weaker_direction > (FIRM_CONTRAST * cv2.meanStdDev(grey)[1].item()) ** 2
        return cls(view, stored, size, np.column_stack([x, y]).astype(np.float32), firm, cv2.merge([dx, dy, length]))

    def of_same_picture(self, view: View) -> "Keypoints":
        return replace(self, view=view)

    @property
    def px_per_patch(self) -> np.ndarray:
        return np.asarray(np.divide(self.size, self.view.content.tokens.shape[1::-1]))

    def to_stored(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((points + 0.5) * np.divide(self.stored.shape[::-1], self.size) - 0.5)

    @property
    def upright(self) -> np.ndarray:
        if "upright" not in self._derived:
            self._derived["upright"] = self.describe(0.0)
        return self._derived["upright"]

    @property
    def levelled(self) -> np.ndarray:
        """The stored picture with the same brightness and contrast everywhere."""
        if "levelled" not in self._derived:
            grey = cv2.GaussianBlur(self.stored.astype(np.float32), (5, 5), 0.8)
            detail = grey - cv2.blur(grey, (17, 17))
            self._derived["levelled"] = cv2.convertScaleAbs(
                detail / (cv2.blur(np.abs(detail), (17, 17)) + 1), alpha=30, beta=128
            )
        return self._derived["levelled"]

    def describe(self, roll_rad: float) -> np.ndarray:
        """Unit descriptors: 4x4 histograms of gradient directions, as in RootSIFT, and the corner's patch token."""
        width, height = self.size
        angles = np.arange(8) * np.pi / 4 + roll_rad
        tuning = np.array([np.cos(angles), np.sin(angles), np.full(8, -0.6)], np.float32)
        votes = np.maximum(self.gradients.reshape(-1, 3) @ tuning, 0).reshape(height, width, 8)
        pooled = cv2.GaussianBlur(votes, (7, 7), 0.35 * CELL_PX).reshape(-1, 8)
        cos, sin = np.cos(roll_rad), np.sin(roll_rad)
        at = self.points.astype(np.int32)[:, None] + np.floor(_CELLS @ [[cos, sin], [-sin, cos]] + 0.5).astype(np.int32)
        cells = pooled.take(at[..., 1].clip(0, height - 1) * width + at[..., 0].clip(0, width - 1), axis=0)
        cells = (cells.reshape(-1, 8) @ _REVERSED.astype(np.float32)).reshape(cells.shape)
        energy = cells @ np.ones((8, 1), np.float32)
        shape = np.sqrt(cells / (energy + energy.mean(axis=1, keepdims=True) + 1e-6)).reshape(len(cells), -1)
        shape = _scaled(shape - shape.mean(axis=1, keepdims=True), 1 - TOKEN_SHARE)
        if not self.view.content.tokens.size:
            return shape
        on_grid = ((self.points + 0.5) / self.px_per_patch - 0.5).astype(np.float32)[None]
        tokens = self.view.content.tokens.astype(np.float32)
        context = cv2.remap(
            tokens, on_grid[..., 0], on_grid[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )[0]
        return np.hstack([shape, _scaled(context, TOKEN_SHARE)])


def _scaled(rows: np.ndarray, weight: float) -> np.ndarray:
    return np.asarray(rows * (weight / (np.einsum("ij,ij->i", rows, rows) + 1e-12))[:, None] ** 0.5)
