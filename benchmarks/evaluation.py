"""The report, `displace evaluate` and `displace tune`, against the replay that they serve.

    python benchmarks/evaluation.py [--small]

On a tenth of lip6-outdoor and on all of it, which takes some minutes; --small stops at the tenth. Runs that are
larger still are its trace laid end to end, with the truth repeated.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import common
import numpy as np

from displace_ros.evaluation.run import Run
from displace_ros.evaluation.trace import TRACE, TUNE_CACHE
from displace_ros.evaluation.tuning.cache import Cache
from displace_ros.evaluation.tuning.trials import Trials

DISPLACE = "-m", "displace_ros"
REPORT = """
import sys, pathlib
from displace_ros.evaluation.report.page import Run, write_report
with Run.open(pathlib.Path(sys.argv[1])) as run:
    write_report(run)
"""


def measured(label: str, frames: int, *arguments: object) -> np.ndarray:
    """Run Python, print a row, and return the wall and CPU seconds."""
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    seconds = np.array([time.monotonic() - start, usage.ru_utime + usage.ru_stime])
    common.row([label, frames, *seconds, usage.ru_maxrss // 1000])
    return seconds


def repeated(run: Path, frames: int, times: int, folder: Path) -> Path:
    folder.mkdir()
    shutil.copy(run / TRACE, folder)
    with closing(sqlite3.connect(folder / TRACE)) as sql, sql:
        for by in range(frames, frames * times, frames):
            sql.execute(
                "INSERT INTO keyframes SELECT own, id + ?1, stamp_ns, session + ?1, travelled_m, x, y, z, result "
                "FROM keyframes WHERE id < ?2",
                (by, frames),
            )
            sql.execute("INSERT INTO looks SELECT id + ?, descriptor, jpeg FROM looks WHERE id < ?", (by, frames))
            sql.execute(
                "INSERT INTO judgements SELECT query + ?1, match + ?1, score, reason, inliers, standing, pose_kind, "
                "match_T_query, points FROM judgements WHERE query < ?2",
                (by, frames),
            )
        sql.execute("UPDATE run SET facts = json_set(facts, '$.end_frame', ?)", (frames * times,))
    return folder


def trials(folder: Path) -> dict[str, np.ndarray]:
    """The wall and CPU seconds of a rerun at a score that is new, and of one for which every pair is measured."""
    with Run.open(folder) as run, Cache.open(folder / TUNE_CACHE) as cache:
        tried = Trials(run.setup, run.timeline.ids.tolist(), cache)
        tried.rerun(run.setup.verifier)
        seconds = {}
        for label in ("tune: a trial of a new setting", "tune: a trial with every pair cached"):
            start = np.array([time.monotonic(), time.process_time()])
            tried.rerun(run.setup.verifier.model_copy(update={"min_score": 0.98}))
            seconds[label] = np.array([time.monotonic(), time.process_time()]) - start
    return seconds


def commands(root: Path, pictures: list[Path], pairs: np.ndarray) -> dict[str, np.ndarray]:
    """Replay, evaluate and tune. Return how many times as fast as the replay each way of trying again is."""
    run, frames, truth = root / "run", len(pictures), root / "truth.txt"
    (root / "pictures").mkdir(parents=True)
    for picture in pictures:
        shutil.copy(picture, root / "pictures")
    np.savetxt(truth, pairs, "%d")
    gap = f"min_loop_gap:={min(frames // 4, 100)}"
    replay_s = measured("replay", frames, *DISPLACE, "replay", root / "pictures", "--out", run, "-p", gap)
    measured("its report alone", frames, "-c", REPORT, run)
    for label in ("evaluate, describing what the gate spared", "evaluate again"):
        measured(label, frames, *DISPLACE, "evaluate", run, "--pairs", truth)
    tune = *DISPLACE, "tune", run, "--pairs", truth, "--forgive", 10, "--out", root / "tuned.yaml"
    measured("tune", frames, *tune)
    again = {"tune again, for another precision": measured("tune again", frames, *tune, "--precision", 0.99)}
    return {f"{label} | {frames}": replay_s / seconds for label, seconds in (again | trials(run)).items()}


def main(root: Path) -> None:
    data = common.data_folder() / "lip6-outdoor"
    pictures, pairs = sorted(data.glob("images/*")), np.loadtxt(data / "loops.csv", int, delimiter=",", skiprows=1)
    print(common.hardware())
    common.heading("Command", "Frames", "Wall s", "CPU s", "Peak MB")
    tenth = np.concatenate([start + np.arange(len(pictures) // 20) for start in (0, pairs[:, 0].min())])
    folder, pictures_used = root / "tenth", [pictures[index] for index in tenth]
    pairs_used = np.searchsorted(tenth, pairs[np.isin(pairs, tenth).all(axis=1)])
    speeds = commands(folder, pictures_used, pairs_used)
    if "--small" not in sys.argv:
        folder, pictures_used, pairs_used = root / "whole", pictures, pairs
        speeds |= commands(folder, pictures, pairs)

    frames = len(pictures_used)
    np.savetxt(root / "tenfold.txt", np.vstack([pairs_used + frames * lap for lap in range(10)]), "%d")
    tenfold, times = repeated(folder / "run", frames, 10, root / "tenfold"), -(-50_000 // frames)
    measured("report", 10 * frames, "-c", REPORT, tenfold)
    measured("evaluate", 10 * frames, *DISPLACE, "evaluate", tenfold, "--pairs", root / "tenfold.txt")
    measured("report", times * frames, "-c", REPORT, repeated(folder / "run", frames, times, root / "large"))
    print(f"\nThe last page has {(root / 'large/report.html').stat().st_size / 1e6:.1f} MB.")

    common.heading("Trying again", "Frames", "Times as fast as the replay", "The same in CPU time")
    for label, speed in speeds.items():
        common.row([label, *speed])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
