"""The route, the similarity matrix and the curves, as SVG paths. What falls on one pixel is drawn once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from displace_ros.evaluation import retrieval
from displace_ros.evaluation.metrics import Curve
from displace_ros.evaluation.report.pictures import Picture
from displace_ros.evaluation.run import Run
from displace_ros.evaluation.timeline import Timeline

SIZE = 500
"""Of every plot, in SVG units."""
MARGIN = 20
BINS, SAMPLES_A_BIN = 360, 12
MAX_LINES, MAX_ARCS = 1500, 120
Loops = Mapping[str, np.ndarray]
"""By CSS class, an (n, 2) array of query and match rows."""


@dataclass(frozen=True)
class Route:
    lines: dict[str, str]
    dots: dict[str, str]
    scale_m: float = 0.0
    """The length of the scale bar; 0 if there are no positions, and the frames lie on a line."""
    scale_px: float = 0.0


@dataclass(frozen=True)
class Matrix:
    picture: Picture
    dots: dict[str, str]
    queries: tuple[int, int]
    references: tuple[int, int]
    similarities: tuple[float, float]
    keyframes_a_cell: float


def route(timeline: Timeline, positions: np.ndarray, loops: Loops, missed: np.ndarray) -> Route:
    known = np.isfinite(positions).all(axis=1)
    if not known.any() or np.ptp(positions[known], axis=0).max() < 0.01:
        return _arcs(timeline, loops, missed)
    # The ground is x and y for a robot's odometry, and x and z for a trajectory that starts at the camera.
    plan = np.delete(positions, 2 - np.ptp(positions[known], axis=0)[::-1].argmin(), axis=1)
    low, high = plan[known].min(axis=0), plan[known].max(axis=0)
    scale = (SIZE - 3 * MARGIN) / (high - low).max()
    points = (plan - (low + high) / 2) * [scale, -scale] + SIZE / 2
    own, sessions = timeline.rows["own"], timeline.rows["session"]
    paths = {"way": " ".join(polyline(points[known & own & (sessions == one)]) for one in np.unique(sessions[own]))}
    paths |= {kind: _segments("M{} {}L{} {}", points[rows].reshape(-1, 4)) for kind, rows in loops.items()}
    dots = {"earlier": points[~own]} | {kind: points[rows] for kind, rows in _marks(loops, missed).items()}
    decade = 10.0 ** math.floor(math.log10(SIZE / 3 / scale))
    scale_m = max(times * decade for times in (1, 2, 5) if times == 1 or times * decade * scale <= SIZE / 3)
    return Route(paths, {kind: _dots(at) for kind, at in dots.items()}, scale_m, scale_m * scale)


def _arcs(timeline: Timeline, loops: Loops, missed: np.ndarray) -> Route:
    xs, y = np.linspace(MARGIN, SIZE - MARGIN, len(timeline)), SIZE - 4 * MARGIN
    sessions = np.split(xs, np.flatnonzero(np.diff(timeline.rows["session"])) + 1)
    ends = np.array([(part[0] + 1, part[-1] - 1) for part in sessions if len(part)]).reshape(-1, 2)
    paths = {"way": _segments(f"M{{}} {y}H{{}}", ends)}
    widest = max(np.ptp(xs[rows], axis=1).max(initial=MARGIN) for rows in loops.values())
    arc = f"M{{}} {y}A1 {2 * (y - 2 * MARGIN) / widest:.2f} 0 0 0 {{}} {y}"
    paths |= {kind: _segments(arc, xs[rows], MAX_ARCS) for kind, rows in loops.items()}
    marked = _marks(loops, missed)
    below = {kind: np.column_stack([xs[rows], np.full(len(rows), y + 12)]) for kind, rows in marked.items()}
    return Route(paths, {kind: _dots(points) for kind, points in below.items()})


def _marks(loops: Loops, missed: np.ndarray) -> dict[str, np.ndarray]:
    """The rows that get a dot. Faults come last, so that they are drawn on top."""
    marks = {kind: rows[:, 0] for kind, rows in loops.items()}
    false = marks.pop("false", missed[:0])
    return marks | {"missed": missed, "false": false}


def matrix(run: Run, timeline: Timeline, loops: Loops) -> Matrix | None:
    """Queries down and matches across. A cell compares the mean descriptors of two stretches."""
    queries, references = np.arange(timeline.first_own, len(timeline)), np.arange(timeline.references)
    if not len(queries) or not len(references):
        return None
    stand_ins = np.arange(len(timeline))
    spared = run.accepted[np.isin(run.accepted["query"], run.spared())]
    stand_ins[timeline.query_rows(spared["query"])] = timeline.reference_rows(spared["match"])
    descriptors = retrieval.of_run(run, timeline)
    down, has_row = _binned(descriptors, stand_ins[queries])
    across, has_column = _binned(descriptors, stand_ins[references]) if timeline.first_own else (down, has_row)
    if not has_row.any() or not has_column.any():
        return None
    similarity = down @ across.T
    low, high = np.percentile(similarity[np.ix_(has_row, has_column)], [5, 99.7])
    shades = np.clip(255 * (similarity - low) / max(high - low, 1e-3), 0, 255).astype(np.uint8)
    colours = np.linspace((253, 250, 247), (90, 40, 12), 256).astype(np.uint8)[:, None]
    sizes, origin = np.array([len(references), len(queries)]), np.array([0, timeline.first_own])
    return Matrix(
        Picture.of(cv2.applyColorMap(shades, colours), lossless=True),
        {kind: _dots((rows[:, ::-1] - origin + 0.5) * SIZE / sizes) for kind, rows in loops.items()},
        (timeline.ids[queries[0]], timeline.ids[queries[-1]]),
        (timeline.ids[0], timeline.ids[references[-1]]),
        (low, high),
        sizes.max() / min(sizes.max(), BINS),
    )


def _binned(descriptors: retrieval.Descriptors, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bins = np.array_split(rows, min(len(rows), BINS))
    sums = [descriptors(one[:: math.ceil(len(one) / SAMPLES_A_BIN)]).sum(axis=0) for one in bins]
    nothing = np.zeros(max(map(len, sums)), np.float32)
    return retrieval.unit_rows(np.array([one if len(one) else nothing for one in sums]))


def curve(points: Curve, least_precision: float) -> str:
    """Recall across and precision up, in steps."""
    heights = (1 - points.precision) / (1 - least_precision)
    corners = np.column_stack([np.append(0, points.recall).repeat(2)[1:-1], heights.repeat(2)])
    return polyline(SIZE * corners[np.isfinite(corners).all(axis=1)])


def polyline(points: np.ndarray) -> str:
    pixels = np.rint(points).astype(int)
    pixels = pixels[np.diff(pixels, axis=0, prepend=-1).any(axis=1)]
    return "M" + " ".join(f"{x} {y}" for x, y in pixels.tolist()) if len(pixels) else ""


def _dots(points: np.ndarray) -> str:
    """Round caps turn a line of no length into a dot."""
    return _segments("M{} {}h0", points, SIZE**2)


def _segments(form: str, numbers: np.ndarray, most: int = MAX_LINES) -> str:
    pixels = np.unique(np.rint(numbers[np.isfinite(numbers).all(axis=1)]).astype(int), axis=0)
    return "".join(form.format(*row) for row in pixels[:: len(pixels) // most + 1].tolist())
