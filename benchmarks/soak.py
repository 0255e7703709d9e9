"""Feed the nodes 640x480 RGB-D at 30 Hz for a long time, and show latency and memory period by period."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from common import hardware, heading, row

# isort: split
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from live import STAGES, Driver, at_rate, cpu_s, memory_mb

from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import CAMERA, DAY, DUSK, block, route
from displace_ros.keyframe import Keyframe
from displace_ros.ros.rig import Rig

RATE_HZ, PERIODS = 30, 10
REPEATS = 10
"""Each rendered picture is sent this often, with a new stamp: rendering at 30 Hz would take both cores."""


def two_laps() -> list[Keyframe]:
    """One by day and one at dusk. Driven again and again, they make three keyframes a second."""
    (walls, waypoints), camera = block(7), CAMERA.resized(640, 480)
    laps = ((route(waypoints, 0.5), DAY), (route(waypoints, 0.55, 0.3), DUSK))
    return [keyframe for poses, light in laps for keyframe in drive(walls, poses, light, camera=camera)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    period_s = 60 * parser.parse_args().minutes / PERIODS
    pictures = round(period_s * RATE_HZ)
    print(hardware())
    keyframes = two_laps()
    with tempfile.TemporaryDirectory() as folder, Rig.empty() as rig:
        driver, reports = Driver(rig, keyframes), rig.listen("diagnostics", DiagnosticArray)
        rig.start_stages({"map_file": Path(folder, "map.db")})

        def send(first: int, index: int) -> None:
            driver.send((first + index) // REPEATS % len(keyframes), (1 + first + index) * 10**9 // RATE_HZ)

        heading(
            "Minute", "Keyframes", "Loops", "Median ms", "99th percentile", "CPU %", "Recognizer MB", "Verifier MB",
            "References", "Map file MB", "Received so far", "Dropped so far",
        )  # fmt: skip
        for period in range(PERIODS):
            before_s = sum(cpu_s(rig, stage) for stage in STAGES)
            at_rate(rig, RATE_HZ, pictures, partial(send, period * pictures))
            busy = (sum(cpu_s(rig, stage) for stage in STAGES) - before_s) / period_s
            ms, looped = zip(*driver.answers, strict=True)
            parts = (status for report in reports for status in report.status if "place_recognizer" in status.name)
            now = {pair.key: pair.value for status in parts for pair in status.values}
            timing = len(ms), sum(looped), *np.percentile(ms, [50, 99]), 100 * busy
            sizes = *(memory_mb(rig, stage) for stage in STAGES), now["references"], now["map size (MB)"]
            row([(period + 1) * period_s / 60, *timing, *sizes, now["pictures"], now["dropped"]])
            for heard in (driver.answers, *rig.heard.values()):
                heard.clear()


if __name__ == "__main__":
    main()
