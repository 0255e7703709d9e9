"""Does a map get better with ten visits, and how much bigger? On the rendered block, pictures alone."""

import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

from common import heading, row

# isort: split
import numpy as np
from place_sets import Remembering

from displace_ros.evaluation.drives import visit
from displace_ros.evaluation.scene import CAMERA
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.verifier import GeometricVerifier

ORDERS = {"by day": range(10), "in the dark": (5, 1, 2, 3, 4, 0, 6, 7, 8, 9)}
LATER = range(10, 14)


@cache
def keyframes(number: int) -> list[Keyframe]:
    return list(visit(number, CAMERA.resized(320, 240)))


def drive_into(path: Path, number: int) -> list[bool]:
    """Return for each keyframe whether it closed a loop. One to a place that is not in view is an error."""
    verifier, closed = GeometricVerifier(), []
    with closing(PlaceRecognizer(RecognizerParams(map_file=str(path)), Remembering.load())) as recognizer:
        for keyframe in keyframes(number):
            verdict = verifier.verify(recognizer.add(Keyframe(keyframe.image, keyframe.stamp_ns)))
            recognizer.feed_back(verdict.query.id, Loop.of(verdict))
            closed.append(verdict.loop is not None)
            if verdict.loop:
                then, index = divmod(verdict.loop.match.stamp_ns // 10**9, 1000)
                apart = np.linalg.inv(keyframes(then)[index].odom_T_camera) @ keyframe.odom_T_camera
                assert np.linalg.norm(apart[:3, 3]) < 7 and apart[2, 2] > 0.3, "a false loop"
    return closed


def measure(first: str) -> list[object]:
    with tempfile.TemporaryDirectory() as name:
        one, ten, trial = (Path(name, file) for file in ("one", "ten", "trial"))
        for number in ORDERS[first]:
            drive_into(ten, number)
            if not one.exists():
                shutil.copy(ten, one)
        recalls = [
            [hit for number in LATER for hit in drive_into(shutil.copy(path, trial), number)] for path in (one, ten)
        ]
        return [first, ten.stat().st_size / one.stat().st_size, *(100 * float(np.mean(hits)) for hits in recalls)]


if __name__ == "__main__":
    heading("First visit", "Size, ten visits over one", "Recall after one", "after ten")
    with ProcessPoolExecutor() as pool:
        for cells in pool.map(measure, ORDERS):
            row(cells)
