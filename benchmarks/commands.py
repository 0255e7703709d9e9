"""What the commands cost: `replay` by gate and by cores, a map's size, and the rest on a small and a large map.

    python benchmarks/commands.py [FOLDER]

FOLDER is that of scale.py, whose maps of 1,000 and 10,000 references are used.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import product
from pathlib import Path

from common import data_folder, hardware, heading, row

# isort: split
from displace_ros.maps.map_file import MapFile

GARDENS = "gardens-point/day_right", "gardens-point/night_right"


def displace(*arguments: object, cores: int = 2) -> tuple[float, float]:
    """Return the wall and the CPU seconds."""

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    allowed, (wall_s, cpu_s) = sorted(os.sched_getaffinity(0))[:cores], clocks()
    command = [sys.executable, "-m", "displace_ros", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, allowed))
    return clocks()[0] - wall_s, clocks()[1] - cpu_s


def replays(scratch: Path) -> None:
    picture = min((data_folder() / GARDENS[0]).glob("*.jpg"))
    start = min(displace("replay", picture, "--out", scratch / "start") for _ in range(2))
    print(f"\nA replay of one picture takes {start[0]:.1f} s, which the figures below leave out.")
    heading("Recording", "gate", "Cores", "Wall ms a frame", "CPU ms a frame", "Same loops.csv as above")
    lip6, above = ["lip6-outdoor/images"], b""
    for names, gate, cores in [(lip6, "none", 2), *product((lip6, GARDENS), ["cascade"], (1, 2))]:
        inputs, gap = [data_folder() / name for name in names], 100 if names is lip6 else 30
        settings = "-p", f"gate:={gate}", "-p", f"min_loop_gap:={gap}"
        spent = displace("replay", *inputs, "--out", scratch / "run", *settings, cores=cores)
        frames, loops = sum(len(list(one.glob("*.jpg"))) for one in inputs), (scratch / "run/loops.csv").read_bytes()
        per_frame = (1000 * (whole - less) / frames for whole, less in zip(spent, start, strict=True))
        row(["lip6" if names is lip6 else "night", gate, cores, *per_frame, "yes" if loops == above else ""])
        above = loops


def sizes(scratch: Path) -> None:
    tum = data_folder() / "tum-fr1-rpy"
    heading("tum-fr1-rpy, 640x480 colour", "References", "File, kB each", "Of which in use")
    for name in ("query", "map"):
        path = scratch / f"{name}.db"
        displace("replay", tum / name, "--camera", tum / "camera.yaml", "--map", path, "--out", scratch / "run")
        with closing(MapFile(path)) as file:
            count, sizes = file.count_references(), (path.stat().st_size, file.used_bytes)
            row(["with depth" if name == "map" else "without", count, *(size / 1000 / count for size in sizes)])


def on_maps(folder: Path, scratch: Path) -> None:
    picture, path = min((data_folder() / GARDENS[1]).glob("*.jpg")), scratch / "copy.db"
    commands = {
        "localize, one picture": ("localize", picture, "--map", path, "--out", scratch / "run"),
        **{f"map {name}": ("map", name, path) for name in ("show", "check", "places")},
        "map export": ("map", "export", path, "--session", 3, "--poses", scratch / "poses.txt"),
        "map add-reference": ("map", "add-reference", path, picture, "--place", "door"),
        "map remove-session": ("map", "remove-session", path, 1),
    }
    times_s: dict[str, list[float]] = {name: [] for name in commands}
    for size in (1000, 10_000):
        shutil.copy(folder / f"{size}.db", path)
        for name, arguments in commands.items():
            times_s[name].append(displace(*arguments)[0])
    heading("Command, s", "1,000 references", "10,000")
    for name, seconds in times_s.items():
        row([name, *seconds])


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        replays(Path(name))
        sizes(Path(name))
        if sys.argv[1:]:
            on_maps(Path(sys.argv[1]), Path(name))
