"""A map lasts."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from multiprocessing import get_context

import numpy as np
import pytest

from displace_ros.errors import MapError
from displace_ros.evaluation.scene import DUSK
from displace_ros.maps.map_file import MapFile
from displace_ros.maps.place_map import PlaceMap
from displace_ros.verifier import GeometricVerifier
from map_writer import keep_writing
from support import displace, feed, lap, loops, recognizer, run, write_tum


@pytest.fixture
def path(tmp_path):
    run(lap()[:6], map_file=str(tmp_path / "map.db"))
    return tmp_path / "map.db"


def stored_ids(path):
    with closing(MapFile(path)) as file:
        file.check()
        assert len(PlaceMap(file).catalogue.rows) == len(file.reference_ids())
        return file.reference_ids()


def test_fifty_kills_lose_no_keyframe_that_was_reported(tmp_path):
    path, random, reported = tmp_path / "map.db", np.random.default_rng(0), []
    context = get_context("forkserver")
    context.set_forkserver_preload(["displace_ros.maps.map_file"])
    for _ in range(50):
        reports = context.SimpleQueue()
        writer = context.Process(target=keep_writing, args=(path, reports))
        writer.start()
        assert reports.get() == "starting"
        time.sleep(random.uniform(0, 0.08))
        writer.kill()
        writer.join()
        while not reports.empty():
            reported.append(reports.get())
        assert writer.exitcode == -signal.SIGKILL
        assert set(reported) <= set(stored_ids(path) if path.exists() else [])
    assert len(set(reported)) == len(reported) > 100


def test_a_full_disk_is_one_message_and_leaves_a_sound_map(tmp_path):
    folder, path = write_tum(tmp_path / "in", lap()), tmp_path / "map.db"
    assert (
        displace("replay", write_tum(tmp_path / "start", lap()[:2]), "--out", tmp_path, "--map", path).returncode == 0
    )
    done = subprocess.run(
        [sys.executable, "-m", "displace_ros", "replay", folder, "--out", tmp_path, "--map", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and f"error: cannot use {path}" in done.stderr and "Traceback" not in done.stderr
    reported = [int(line.split(",")[0]) for line in (tmp_path / "keyframes.csv").read_text().splitlines()[1:]]
    with closing(MapFile(path)) as file:
        file.check()
        assert reported and set(reported) <= {view.id for view, _ in file.keyframes()}


def test_a_reloaded_map_gives_the_answers_that_it_gave(tmp_path):
    def answers(places):
        verdicts = (GeometricVerifier().verify(places.query(keyframe)) for keyframe in lap(1.1, -0.3, DUSK)[::5])
        return [
            (one.loop.match.id, one.loop.score, one.map_T_camera.matrix.tolist()) if one.loop else one.reason
            for one in verdicts
        ]

    with closing(recognizer(map_file=str(tmp_path / "map.db"))) as places:
        feed(places, [*lap(), *lap(1.0, 0.3, start_s=1000)[:15], *lap(1.0, 0.3, start_s=1000)[14:15] * 4])
        before = answers(places)
    with closing(recognizer(map_file=str(tmp_path / "map.db"), mode="localization")) as places:
        assert answers(places) == before and sum(isinstance(answer, tuple) for answer in before) >= 6


def test_a_later_run_extends_the_map_and_no_id_is_used_twice(path):
    verdicts = run(lap(1.0, 0.3, DUSK)[:6], map_file=str(path))
    assert [verdict.query.id for verdict in verdicts] == list(range(6, 12)) and len(loops(verdicts)) >= 4
    with closing(MapFile(path, "write")) as file:
        file.remove_session(2)
        assert list(file.loops()) == []
    (verdict,) = run(lap()[20:21], map_file=str(path))
    assert (verdict.query.id, verdict.query.session, stored_ids(path)) == (12, 3, [0, 1, 2, 3, 4, 5, 12])


def test_a_closed_map_is_one_file_that_opens_alone(path, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    copy = path.rename(tmp_path / "elsewhere/a map?#1.db")
    assert stored_ids(copy) == list(range(6)) and os.listdir(copy.parent) == [copy.name]


def test_a_second_writer_is_refused_and_a_reader_is_not(path):
    with closing(recognizer(map_file=str(path))) as first:
        with pytest.raises(MapError, match="another process"):
            recognizer(map_file=str(path))
        feed(first, lap()[30:31])
        assert stored_ids(path)[-1] == 6


def execute(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as sql, sql:
            sql.execute(statement)

    return change


def flip_a_picture_byte(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"JFIF") + 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (execute("PRAGMA user_version = 2"), "newer format 2"),
        (execute("PRAGMA application_id = 0"), "not a displace_ros map"),
        (execute("UPDATE map SET model = 'another'"), "described by the model another"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
        (lambda path: path.write_text("my notes\n" * 50), "is not a map"),
        (flip_a_picture_byte, "fails its checksum"),
    ],
)
def test_a_map_that_cannot_be_used_is_named_and_left_as_it_was(path, spoil, said):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(MapError, match=said):
        recognizer(map_file=str(path))
    assert path.read_bytes() == before


@pytest.mark.parametrize("spoilt", ["x'00'", "substr(tokens, 1, 500)", "substr(tokens, 1, 999) || zeroblob(20000)"])
def test_damaged_tokens_are_named_when_a_search_reads_them(path, spoilt):
    execute(f"UPDATE pictures SET tokens = CAST({spoilt} AS BLOB) WHERE id = 2")(path)
    with closing(MapFile(path)) as file, pytest.raises(MapError, match="keyframe 2 fails"):
        assert file.tokens(1).any()
        file.tokens(2)
