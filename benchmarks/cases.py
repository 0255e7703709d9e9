"""The recordings and rendered routes on which loops are scored."""

import csv
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from common import data_folder

# isort: split
import numpy as np
from scipy.ndimage import maximum_filter

from displace_ros.describe.describer import Describer
from displace_ros.evaluation import textures
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import NIGHT, block, rectangle, room, route
from displace_ros.inputs.recordings import open_recording
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.verifier import GeometricVerifier

NEAR = 10
"""A loop this many frames from a true one earns no recall, but is not false."""
LEFT, RIGHT, DARK = (f"gardens-point/{walk}" for walk in ("day_left", "day_right", "night_right"))
CASES = {  # name: environment, inputs, min_loop_gap, whether the second input revisits the first
    "lip6": ("lip6", ["lip6-outdoor/images"], 100, False),
    "shifted": ("gardens", [LEFT, RIGHT], 30, True),
    "night": ("gardens", [RIGHT, DARK], 30, True),
    "night-shifted": ("gardens", [LEFT, DARK], 30, True),
    "corridor": ("corridor", ["corridor/first", "corridor/second"], 30, True),
    "corridor, swapped": ("corridor", ["corridor/second", "corridor/first"], 30, True),
    "wide grey streets": ("camvid", ["wide"], 30, False),
    "rendered night": ("rendered", ["block", "block at night"], 100, True),
    "rendered other block": ("rendered", ["block", "other block"], 100, False),
    "rendered offices": ("rendered", ["office 1", "office 2"], 100, False),
}


class Score(NamedTuple):
    recall: float
    false: int
    best_false: float
    """The highest score of a false candidate."""
    spared: float
    """Of the frames that have a loop, in percent."""


def pictures(name: str) -> Iterator[np.ndarray]:
    if name == "wide":  # A band of KITTI's shape, in grey.
        streets = pictures("camvid")
        yield from (image[len(image) // 4 :][: image.shape[1] * 3 // 10, :, 1].copy() for image in streets)
    elif name.startswith("office"):
        walls = room(rectangle(0, 0, 30, 2.4), int(name[-1]), textures.office)
        yield from (keyframe.image for keyframe in drive(walls, route([(1, 1.2), (26, 1.2)], 0.5)))
    elif "block" in name:
        walls, waypoints = block(int("other" in name))
        lap = (
            drive(walls, route(waypoints, 0.5, 0.3), NIGHT) if "night" in name else drive(walls, route(waypoints, 0.5))
        )
        yield from (keyframe.image for keyframe in lap)
    else:
        yield from (frame.load().image for frame in open_recording(data_folder() / name, RecognizerParams()))


def load(name: str) -> tuple[list[list[np.ndarray]], np.ndarray, np.ndarray]:
    """Return the sessions' pictures, the true loops, and those that are not false."""
    _, inputs, _, revisits = CASES[name]
    sessions = [list(pictures(one)) for one in inputs]
    count, first = sum(map(len, sessions)), len(sessions[0])
    true = np.zeros((count, count), bool)
    if revisits:
        true[first:, :first] = abs(np.arange(count - first)[:, None] - np.arange(first)) <= 3
    if name == "lip6":
        for pair in csv.DictReader((data_folder() / "lip6-outdoor/loops.csv").read_text().splitlines()):
            true[int(pair["query"]), int(pair["match"])] = True
    near = maximum_filter(true, (1, 2 * NEAR + 1)) | maximum_filter(true, (2 * NEAR + 1, 1))
    if name == "rendered night":  # A lap ends where it starts.
        near[first:, :first] |= abs(np.arange(first)[:, None] - np.arange(first)) >= first - NEAR
    return sessions, true, near


def score(name: str, describer: Describer, **settings: Any) -> Score:
    (sessions, true, near), verifier, judged = load(name), GeometricVerifier(), []
    with closing(PlaceRecognizer(RecognizerParams(min_loop_gap=CASES[name][2], **settings), describer)) as recognizer:
        for session in sessions:
            recognizer.new_session()
            for verdict in (verifier.verify(recognizer.add(Keyframe(image))) for image in session):
                recognizer.feed_back(verdict.query.id, Loop.of(verdict))
                judged += [((verdict.query.id, one.match.id), one.accepted, one.score) for one in verdict.judgements]
    percent, wrong = 100 / max(int(true.any(axis=1).sum()), 1), [one for one in judged if not near[one[0]]]
    return Score(
        percent * sum(accepted and bool(true[pair]) for pair, accepted, _ in judged),
        sum(accepted for _, accepted, _ in wrong),
        max((value for *_, value in wrong), default=0.0),
        percent * recognizer.counts["spared"],
    )
