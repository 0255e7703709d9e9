"""How good a picture is as a reference, judged with no other picture to compare it with."""

import cv2
import numpy as np

from displace_ros.inputs.thumbnail import HEIGHT, WIDTH, Thumbnail

FEATURES = 10
BRIGHTNESS, BLACK, WHITE, FLAT, SHARPNESS = range(5)


def quality_features(thumbnail: Thumbnail) -> np.ndarray:
    """Exposure, blur and cover, then BRISQUE's statistics of the locally normalised picture. Each is about 0 to 1."""
    grey = thumbnail.grey.astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (7, 7), 7 / 6)
    contrast = cv2.sqrt(cv2.GaussianBlur(detail * detail, (7, 7), 7 / 6))
    normalised = detail / (contrast + 1)
    variance = float(np.mean(normalised**2)) + 1e-6
    flat = cv2.resize(contrast, (WIDTH // 10, HEIGHT // 10), interpolation=cv2.INTER_AREA) < 1
    exposure = grey.mean() / 255, np.mean(grey < 8), np.mean(grey > 247), flat.mean(), thumbnail.sharpness
    pairs = np.mean(normalised[:, 1:] * normalised[:, :-1]), np.mean(normalised[1:] * normalised[:-1])
    return np.array(
        [*exposure, grey.std() / 64, variance, np.abs(normalised).mean() ** 2 / variance, *pairs], np.float32
    )


def worth(features: np.ndarray) -> np.ndarray:
    """From 0 to 1: the share of the picture that shows something, less for blur. Darkness alone costs nothing."""
    lost = np.maximum(features[..., BLACK] + features[..., WHITE], features[..., FLAT])
    return np.asarray((1 - lost) * np.clip((features[..., SHARPNESS] - 0.4) / 0.3, 0, 1))
