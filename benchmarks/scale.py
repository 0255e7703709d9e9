"""Search, time a keyframe, memory and opening, from 1,000 keyframes to 1,000,000. It needs 11 GB of disk.

    python benchmarks/scale.py FOLDER [SIZE...]

The map's oldest session is Gardens Point by day, and the queries are the same walk by night. Each distractor takes
every one of its 64 NetVLAD clusters from one of three real pictures: of streets, webcams, a corridor, or the other
side of that very path. Distractors share a hundred pictures. FOLDER keeps the map of each size for the next run.
"""

from common import afresh, data_folder, hardware, heading, row  # isort: skip

import json
import os
import re
import shutil
import sqlite3
import sys
import time
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from remembering import Remembering

from displace_ros.camera import Camera
from displace_ros.keyframe import Keyframe
from displace_ros.maps.columns import camera_text, pose_columns
from displace_ros.maps.index_builder import IndexBuilder
from displace_ros.maps.map_file import MapFile
from displace_ros.maps.place_map import PlaceMap
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.retrieve.place_models import unit
from displace_ros.verifier import GeometricVerifier
from displace_ros.view import spot

SIZES = 1_000, 10_000, 100_000, 1_000_000
PLANTED, SESSION, TIMED = 200, 10_000, 60


def pictures(pattern: str, step: int = 1) -> list[np.ndarray]:
    return [cv2.imread(str(path)) for path in sorted(data_folder().glob(f"{pattern}/*.jpg"))[::step]]


def plant(folder: Path) -> None:
    """The real part of the map, and the descriptors of the queries and of the distractors' sources."""
    describer = Remembering.load()
    with closing(PlaceRecognizer(RecognizerParams(map_file=str(folder / "0.db"), gate="none"), describer)) as places:
        for session in (pictures("gardens-point/day_right"), pictures("camvid", 3)[:100]):
            places.new_session()
            for image in session:
                places.add(Keyframe(image))
    sources = pictures("camvid") + pictures("webcams/*", 3) + pictures("corridor/first")
    groups = {"sources": sources + pictures("gardens-point/day_left"), "queries": pictures("gardens-point/night_right")}
    described = {name: [describer.describe(image).descriptor for image in group] for name, group in groups.items()}
    np.savez(folder / "real.npz", **described)


def distractors(sources: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    chosen = np.take_along_axis(random.integers(len(sources), size=(count, 3)), random.integers(3, size=(count, 64)), 1)
    return unit(sources.reshape(len(sources), 64, -1)[chosen, np.arange(64)].reshape(count, -1))


def grow(folder: Path, size: int) -> None:
    """Write the rows as the recognizer would, but in bulk, and note each query's exact best match."""
    real, random, path = np.load(folder / "real.npz"), np.random.default_rng(0), folder / f"{size}.db"
    sources, queries = (real[name].astype(np.float32) for name in ("sources", "queries"))
    shutil.copy(folder / "0.db", path)
    with closing(MapFile(path, "write")) as file:
        ids = np.array(file.reference_ids())
        alike = queries @ file.descriptors(ids).astype(np.float32).T
        best, likeness, shared = ids[alike.argmax(axis=1)], alike.max(axis=1), ids[ids >= PLANTED].tolist()
        quality, camera = file.members(ids)["quality"][0].tobytes(), camera_text(Camera(640, 480, 500, 500, 320, 240))
        first, pose = file.next_keyframe, np.eye(4)
        for start in range(first, first + size - len(ids), 1000):
            if (start - first) % SESSION == 0:
                session = file.add_session("", "distractors").id
            made = distractors(sources, min(1000, first + size - len(ids) - start), random)
            alike = queries @ made.T
            best = np.where(alike.max(axis=1) > likeness, start + alike.argmax(axis=1), best)
            likeness = np.maximum(likeness, alike.max(axis=1))
            with file.database.transaction() as sql:
                for id_, descriptor in enumerate(made.astype(np.float16), start):
                    pose[0, 3] = step = (id_ - first) % SESSION
                    (at, turn), blob = pose_columns(pose), descriptor.tobytes()
                    values = id_, session, step, spot(session, step), step, at, at, turn, turn, id_, camera
                    sql.execute("INSERT INTO keyframes VALUES (?,?,?,?,?,?,?,NULL,?,?,?,'',NULL,?,NULL,NULL)", values)
                    sql.execute("INSERT INTO refs VALUES (?,?,0,0,?)", (id_, shared[id_ % len(shared)], quality))
                    sql.execute("INSERT INTO descriptors VALUES (?,?,?)", (id_, zlib.crc32(blob), blob))
        file.reserve_ids_below(first + size)
        start_s = time.process_time()
        if size > 8000:
            IndexBuilder(file.database, np.array(file.reference_ids())).run()
        facts = {"best": best.tolist(), "training_s": time.process_time() - start_s}
    path.with_suffix(".json").write_text(json.dumps(facts))


def resident_mb() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def search(folder: Path, size: int, from_disk: bool) -> tuple[float, float, float, int, int]:
    """Return the seconds to open, a search's ms, the percent of exact bests, and the MB of the map and the gate."""
    path, queries = folder / f"{size}.db", np.load(folder / "real.npz")["queries"]
    if from_disk:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before_mb, start_s = resident_mb(), time.perf_counter()
    with closing(PlaceMap(MapFile(path))) as place_map:
        opening_s, found, times_ms = time.perf_counter() - start_s, [], []
        for query, best in zip(queries, notes(path)["best"], strict=True):
            start_s = time.perf_counter()
            ranking = place_map.by_descriptor.rank(query)
            nearest = ranking.nearest(np.ones(len(ranking.rows), bool), RecognizerParams().shortlist_size)
            times_ms.append(1e3 * (time.perf_counter() - start_s))
            found.append(best in ranking.rows["id"][nearest])
        map_mb = resident_mb() - before_mb
        place_map.by_words.rank(place_map.file.corners(0)[0], 0)
        gate_mb = resident_mb() - before_mb - map_mb
    return opening_s, float(np.median(times_ms)), 100 * float(np.mean(found)), round(map_mb), round(gate_mb)


def notes(path: Path) -> Any:
    return json.loads(path.with_suffix(".json").read_text())


def drive(path: Path) -> tuple[float, str]:
    """Map the start of the night walk, through both stages. Its session is then taken out again."""
    verifier, times_ms, apart = GeometricVerifier(), [], []
    with closing(PlaceRecognizer(RecognizerParams(map_file=str(path)))) as places:
        for index, image in enumerate(pictures("gardens-point/night_right")[:TIMED]):
            start_s = time.perf_counter()
            verdict = verifier.verify(places.add(Keyframe(image)))
            places.feed_back(verdict.query.id, Loop.of(verdict))
            times_ms.append(1e3 * (time.perf_counter() - start_s))
            apart += [abs(verdict.loop.match.id - index)] if verdict.loop else []
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.execute("PRAGMA foreign_keys = ON")
        sql.execute("DELETE FROM sessions WHERE id = ?", (verdict.query.session,))
    return float(np.median(times_ms)), f"{sum(n <= 3 for n in apart)}, {sum(n > 13 for n in apart)}"


def main() -> None:
    folder, sizes = Path(sys.argv[1]), list(map(int, sys.argv[2:])) or SIZES
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "real.npz").exists():
        plant(folder)
    for size in sizes:
        if not (folder / f"{size}.json").exists():
            grow(folder, size)
    print(hardware())
    heading("References", "Opening, s", "Search, ms", "Exact best found, %", "Memory, MB", "Gate, MB",
            "From disk: opening, s", "search, ms", "Keyframe, ms", f"Loops of {TIMED}: right, false",
            "Training, CPU s")  # fmt: skip
    for size in sizes:
        path, (cold, cached) = folder / f"{size}.db", (afresh(search, folder, size, cold) for cold in (True, False))
        row([f"{size:,}", *cached, *cold[:2], *afresh(drive, path), round(notes(path)["training_s"])])


if __name__ == "__main__":
    main()
