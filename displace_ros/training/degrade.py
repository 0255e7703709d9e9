"""Spoilt copies of pictures, from which the reference weights learn what to distrust."""

from collections.abc import Iterable

import cv2
import numpy as np

from displace_ros.describe.describer import Describer
from displace_ros.inputs.quality import quality_features
from displace_ros.inputs.thumbnail import Thumbnail
from displace_ros.retrieve.place_models import References

COVERED = 1
"""The occlusion bit of something in front of the lens."""


def degrade(image: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, int]:
    """Return the picture blurred, overexposed or partly covered, and its occlusion byte."""
    kind, (height, width) = random.integers(3), image.shape[:2]
    if kind == 0:
        return cv2.GaussianBlur(image, (0, 0), random.uniform(0.006, 0.02) * width), 0
    if kind == 1:
        return cv2.convertScaleAbs(image, alpha=random.uniform(3, 7), beta=40), 0
    covered, size = image.copy(), (random.uniform(0.65, 0.9, 2) * [height, width]).astype(int)
    top, left = random.integers(0, [height - size[0] + 1, width - size[1] + 1])
    covered[top : top + size[0], left : left + size[1]] = random.integers(0, 120)
    return covered, COVERED * int(random.random() < 0.5)  # What covers a picture is not always known.


def spoilt_copies(pictures: Iterable[np.ndarray], places: np.ndarray, describer: Describer, seed: int) -> References:
    random, rows = np.random.default_rng(seed), []
    for image, occlusion in (degrade(picture, random) for picture in pictures):
        rows.append(
            (describer.describe(image).descriptor.astype(np.float32), quality_features(Thumbnail(image)), occlusion)
        )
    descriptors, quality, occlusions = map(np.array, zip(*rows, strict=True))
    return References(descriptors, places, quality, occlusions)
