"""Seeded wall textures for rendered scenes."""

import cv2
import numpy as np

TEXELS_PER_M = 96


def _colour(random: np.random.Generator, low: int = 20, high: int = 240) -> list[int]:
    return [int(value) for value in random.integers(low, high, 3)]


def _canvas(random: np.random.Generator, width_m: float, height_m: float, colour: list[int]) -> np.ndarray:
    size = max(round(width_m * TEXELS_PER_M), 8), max(round(height_m * TEXELS_PER_M), 8)
    stains = cv2.resize(
        random.normal(0, 5, (size[1] // 24 + 2, size[0] // 24 + 2)), size, interpolation=cv2.INTER_CUBIC
    )
    return np.asarray(np.clip(stains[..., None] + colour, 0, 255), np.uint8)


def _scribble(canvas: np.ndarray, random: np.random.Generator, count: int, size: int) -> None:
    for _ in range(count):
        at = np.array([random.integers(canvas.shape[1]), random.integers(canvas.shape[0])])
        reach, colour, kind = int(random.integers(size // 6 + 1, size)), _colour(random), random.integers(5)
        if kind == 0:
            cv2.rectangle(canvas, at.tolist(), (at + random.integers(4, size + 4, 2)).tolist(), colour, -1)
        elif kind == 1:
            cv2.circle(canvas, at.tolist(), reach // 2, colour, int(random.choice([-1, 3])), cv2.LINE_AA)
        elif kind == 2:
            cv2.fillPoly(canvas, [(at + random.integers(-reach, reach, (3, 2))).astype(np.int32)], colour, cv2.LINE_AA)
        elif kind == 3:
            cv2.line(canvas, at.tolist(), (at + random.integers(-size, size, 2)).tolist(), colour, 3, cv2.LINE_AA)
        else:
            word = "".join(map(chr, random.integers(65, 91, random.integers(2, 6))))
            cv2.putText(canvas, word, at.tolist(), cv2.FONT_HERSHEY_SIMPLEX, reach / 50, colour, 2, cv2.LINE_AA)


def mural(seed: int, width_m: float, height_m: float) -> np.ndarray:
    """A wall like no other: painted panels, covered in shapes and words."""
    random = np.random.default_rng(seed)
    panels = []
    for _ in range(count := max(round(width_m / 2), 1)):
        panels.append(_canvas(random, width_m / count, height_m, _colour(random, 90, 230)))
        _scribble(panels[-1], random, round(9 * width_m / count * height_m), int(random.integers(30, 80)))
    return np.hstack(panels)


def office(seed: int, width_m: float, height_m: float) -> np.ndarray:
    """A wall like every other: the same door every 3 m. Only its few notices depend on the seed."""
    random = np.random.default_rng(seed)
    canvas = _canvas(random, width_m, height_m, [205, 215, 215])
    floor, metre = len(canvas), TEXELS_PER_M
    canvas[-metre // 8 :] = 70
    for left in range(metre, canvas.shape[1] - metre, 3 * metre):
        cv2.rectangle(canvas, (left, floor - 2 * metre), (left + metre, floor), (120, 130, 30), -1)
        cv2.rectangle(canvas, (left, floor - 2 * metre), (left + metre, floor), (60, 60, 60), 4)
        cv2.rectangle(canvas, (left + 30, floor - 170), (left + 66, floor - 120), (230, 220, 200), -1)
        cv2.circle(canvas, (left + 82, floor - metre), 4, (30, 30, 30), -1)
        top, start = floor - int(random.integers(140, 200)), left + int(random.integers(110, 215))
        notice = canvas[top : top + int(random.integers(40, 80)), start : start + int(random.integers(35, 65))]
        if notice.size:
            notice[:] = _colour(random, 120, 255)
            _scribble(notice, random, 12, 24)
    return canvas


def plain(seed: int, width_m: float, height_m: float) -> np.ndarray:
    """Faintly stained plaster or concrete."""
    return _canvas(np.random.default_rng(seed), width_m, height_m, [150, 150, 150])
