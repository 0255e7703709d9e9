"""Time a keyframe through Python, the command and the nodes, and a run's start, on rendered RGB-D drives."""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from common import hardware, heading, row

# isort: split
import cv2
import numpy as np

from displace_ros import srv
from displace_ros.evaluation.drives import drive, visit
from displace_ros.evaluation.scene import CAMERA, DUSK, block, route
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.ros.convert import header, image_message
from displace_ros.ros.rig import Rig
from displace_ros.verifier import GeometricVerifier


def in_python(keyframes: list[Keyframe], map_file: Path) -> list[float]:
    verifier, times = GeometricVerifier(), [time.perf_counter()]
    with closing(PlaceRecognizer(RecognizerParams(map_file=str(map_file)))) as recognizer:
        for keyframe in keyframes:
            verdict = verifier.verify(recognizer.add(keyframe))
            recognizer.feed_back(verdict.query.id, Loop.of(verdict))
            times.append(time.perf_counter())
    return np.diff(times).tolist()


def through_nodes(keyframes: list[Keyframe]) -> list[float]:
    with Rig.started({}) as rig:
        times = [time.perf_counter()]
        for keyframe in keyframes:
            rig.answer(partial(rig.stream, keyframe))
            times.append(time.perf_counter())
    return np.diff(times).tolist()


def by_command(keyframes: list[Keyframe], folder: Path) -> float:
    folder.mkdir()
    for index, keyframe in enumerate(keyframes):
        cv2.imwrite(str(folder / f"{index}.jpg"), keyframe.image)
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "displace_ros", "replay", folder, "--out", folder / "out"],
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start


def main() -> None:
    print(hardware())
    heading("Picture", "Python: new", "loop", "Nodes: new", "loop", "replay", "replay's start, s", "kB a reference")
    walls, waypoints = block(7)
    for size in ((320, 240), (640, 480), (1600, 1200)):
        camera = CAMERA.resized(*size)
        day = list(drive(walls, route(waypoints, 1.1), camera=camera))
        keyframes = day + list(drive(walls, route(waypoints, 1.2, 0.3)[:24], DUSK, len(day), camera=camera))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            runs = in_python(keyframes, folder / "map.db"), through_nodes(keyframes)
            medians = [
                1000 * float(np.median(part)) for times in runs for part in (times[: len(day)], times[len(day) :])
            ]
            start_s, whole_s = by_command(keyframes[:1], folder / "one"), by_command(keyframes, folder / "all")
            per_frame = 1000 * (whole_s - start_s) / (len(keyframes) - 1)
            row(
                [
                    "{}x{}".format(*size),
                    *medians,
                    per_frame,
                    start_s,
                    (folder / "map.db").stat().st_size / 1000 / len(keyframes),
                ]
            )
    edits()


def edits() -> None:
    """Add and delete references through the running node's services."""
    heading("Service", "Median ms", "Slowest ms")
    with Rig.started({"place_scoring": "mean"}) as rig:

        def timed(kind: Any, name: str, requests: list[Any]) -> list[Any]:
            client, answers, times = rig.node.create_client(kind, name), [], []
            rig.wait(client.service_is_ready, name)
            for request in requests:
                start, answer = time.perf_counter(), client.call_async(request)
                rig.wait(answer.done, name)
                times.append(1000 * (time.perf_counter() - start))
                answers.append(answer.result())
            row([name, float(np.median(times)), max(times)])
            return answers

        images = [image_message(keyframe.image, header(0, "")) for keyframe in visit(0, CAMERA.resized(640, 480))]
        added = timed(
            srv.AddReference,
            "add_reference",
            [srv.AddReference.Request(image=image, place=str(index)) for index, image in enumerate(images)],
        )
        timed(srv.DeleteReference, "delete_reference", [srv.DeleteReference.Request(id=one.id) for one in added])


if __name__ == "__main__":
    main()
