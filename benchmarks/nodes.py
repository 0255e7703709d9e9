"""What the nodes cost beyond the work itself: latency, CPU at rest, start, end and memory. 640x480 RGB-D, rendered."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

from common import hardware, heading, row

# isort: split
import numpy as np
from live import STAGES, Driver, at_rate, cpu_s, memory_mb
from sensor_msgs.msg import Image

from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import CAMERA, DUSK, block, route
from displace_ros.inputs.frames import Frame
from displace_ros.intake import Intake
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.ros.rig import Rig, stream_messages
from displace_ros.verifier import GeometricVerifier

sys.path.append(str(Path(__file__).parent.parent / "test"))
from node_support import tf_message

PAUSE_S = 0.05
"""After each verdict, as between real keyframes, so that no work of the last one overlaps."""
Answers = list[tuple[float, bool]]


def in_replay(keyframes: list[Keyframe], map_file: Path) -> Answers:
    """The calls that `replay` makes for a decoded picture, one after the other."""
    verifier, answers = GeometricVerifier(), []
    with closing(PlaceRecognizer(RecognizerParams(map_file=str(map_file)))) as recognizer:
        recognizer.describer.warm_up()
        intake = Intake(recognizer, "")
        for keyframe in keyframes:
            start_s = time.perf_counter()
            verdict = verifier.verify(intake.offer(Frame(keyframe.stamp_ns, lambda one=keyframe: one, chosen=False)))
            answers.append((1000 * (time.perf_counter() - start_s), verdict.loop is not None))
            recognizer.feed_back(verdict.query.id, Loop.of(verdict))
            time.sleep(PAUSE_S)
    return answers


def through_nodes(keyframes: list[Keyframe], map_file: Path) -> tuple[Answers, list[float]]:
    """Also returns each node's peak memory."""
    with Rig.empty() as rig:
        driver = Driver(rig, keyframes)
        rig.start_stages({"map_file": map_file})
        for index, keyframe in enumerate(keyframes):
            driver.send(index, keyframe.stamp_ns)
            rig.wait(lambda index=index: len(driver.answers) > index, "a verdict")
            rig.idle(PAUSE_S)
        return driver.answers, [memory_mb(rig, stage, "VmHWM") for stage in STAGES]


def latency(keyframes: list[Keyframe], folder: Path) -> None:
    runs = {"replay": in_replay(keyframes, folder / "replay.db")}
    runs["nodes"], peaks_mb = through_nodes(keyframes, folder / "map.db")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            os.sched_setaffinity(busy.pid, [max(os.sched_getaffinity(0))])
            runs["nodes, one core busy"] = through_nodes(keyframes, folder / "busy.db")[0]
        finally:
            busy.kill()
    heading("Picture to verdict, ms", "Loops", "Median", "99th percentile", "Median over replay", "No loop: median")
    replay_ms = np.array([ms for ms, _ in runs["replay"]])
    for name, answers in runs.items():
        ms, looped = map(np.array, zip(*answers, strict=True))
        over = np.median((ms - replay_ms)[looped])
        row([name, looped.sum(), *np.percentile(ms[looped], [50, 99]), over, np.median(ms[~looped])])
    heading("Peak memory, MB", *STAGES, "both")
    row([f"{len(keyframes)} keyframes", *peaks_mb, sum(peaks_mb)])


def at_rest(keyframe: Keyframe, seconds: int) -> None:
    heading("CPU with no pictures, % of a core", *STAGES)
    with Rig.started({}) as rig:
        odometry = stream_messages(keyframe)["odom"]
        rig.node.create_publisher(Image, "image", 1)

        def robot(index: int) -> None:
            rig.publish("tf", tf_message("odom", "base_link", np.eye(4), index * 10**7))
            if index % 2:
                rig.publish("odom", odometry)

        for name, step in (("nothing published", lambda _: None), ("/tf at 100 Hz, odometry at 50", robot)):
            at_rate(rig, 100, 400, step)
            before, start_s = [cpu_s(rig, stage) for stage in STAGES], time.monotonic()
            at_rate(rig, 100, 100 * seconds, step)
            used = np.subtract([cpu_s(rig, stage) for stage in STAGES], before) / (time.monotonic() - start_s)
            row([name, *(f"{100 * share:.2f}" for share in used)])


def start_and_end(keyframes: list[Keyframe], map_file: Path) -> list[float]:
    """With a camera that already runs at 30 Hz. Then Ctrl-C, with the queue full."""
    with Rig.empty() as rig:
        driver, ticks = Driver(rig, keyframes), count(1)
        start_s = time.monotonic()
        rig.start("recognizer", {"map_file": map_file})
        rig.start("verifier", {})
        while not driver.answers:
            tick = next(ticks)  # The robot moves: a parked one's only keyframe may come before the verifier is up.
            driver.send(tick // 10 % len(keyframes), tick * 10**9 // 30)
            rig.idle(1 / 30)
        times = [time.monotonic() - start_s]
        at_rate(rig, 200, len(keyframes), lambda index: driver.send(index, (1000 + index) * 10**9))
        for stage in STAGES:
            start_s = time.monotonic()
            rig.stop(stage)
            times.append(time.monotonic() - start_s)
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few pictures, only to see that it runs")
    quick = parser.parse_args().quick
    print(hardware())
    (walls, waypoints), camera = block(7), CAMERA.resized(640, 480)
    poses = route(waypoints, 1.1)
    day = list(drive(walls, poses, start_s=1, camera=camera))
    again = [*route(waypoints, 0.9, 0.3), *route(waypoints, 0.85, -0.3)][: 8 if quick else None]
    keyframes = day + list(drive(walls, again, DUSK, 1 + len(day), camera=camera))
    with tempfile.TemporaryDirectory() as name:
        latency(keyframes, Path(name))
        heading("Seconds", "Start to first verdict", "Ctrl-C: recognizer", "verifier")
        runs = [start_and_end(day, Path(name, "map.db")) for _ in range(1 if quick else 3)]
        row([f"median of {len(runs)}", *(f"{value:.2f}" for value in np.median(runs, axis=0))])
    at_rest(day[0], 5 if quick else 15)


if __name__ == "__main__":
    main()
