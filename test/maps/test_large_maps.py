"""The search turns compressed by itself. Here it does so at a few hundred references."""

import os
import sqlite3
import threading
from contextlib import closing
from multiprocessing import get_context

import numpy as np
import pytest

from displace_ros.errors import MapError
from displace_ros.evaluation.scene import DUSK
from displace_ros.inputs.quality import FEATURES
from displace_ros.maps import database, descriptor_search
from displace_ros.maps.index_builder import IndexBuilder, stored_index
from displace_ros.maps.map_file import MapFile
from displace_ros.maps.place_map import PlaceMap
from displace_ros.maps.reference_tables import Reference
from displace_ros.retrieve.compressed import CompressedIndex
from displace_ros.retrieve.place_models import unit
from displace_ros.view import Payload, View, spot
from support import feed, lap, loops, recall, recognizer

LOOKS = unit(np.random.default_rng(0).normal(size=(1500, 64))).astype(np.float32)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(descriptor_search, "MAX_EXACT", 400)
    monkeypatch.setattr(descriptor_search, "RANKED", 100)
    monkeypatch.setattr(descriptor_search, "MAX_UNSAVED", 150)


def opened(path, access="create"):
    return closing(PlaceMap(MapFile(path, access, "model")))


def extend(place_map, looks):
    session, first = place_map.start_session("", ""), place_map.file.next_keyframe
    payload = Payload(b"", np.zeros((1, 1, 64), np.int8))
    for step, look in enumerate(looks):
        view = View(first + step, session.id, step, spot(session.id, step), payload=payload, fixed=session.fixed)
        place_map.add(view, None, Reference(look, np.zeros(FEATURES)))


def best(place_map, id_):
    ranking = place_map.by_descriptor.rank(unit(LOOKS[id_] + 0.5 * LOOKS[-1]))
    return ranking.rows["id"][ranking.nearest(np.ones(len(ranking.rows), bool), 1)[0]]


def compress(place_map):
    place_map.by_descriptor.tend(wait=True)
    assert not place_map.by_descriptor.is_exact


@pytest.mark.parametrize("in_memory", [False, True])
def test_keyframes_go_on_while_the_index_trains_and_none_is_forgotten(tmp_path, monkeypatch, in_memory):
    go_on, train = threading.Event(), CompressedIndex.train
    monkeypatch.setattr(CompressedIndex, "train", lambda sample: go_on.wait(60) and train(sample))
    with opened(None if in_memory else tmp_path / "map.db") as place_map:
        extend(place_map, LOOKS[:450])
        place_map.by_descriptor.tend()
        assert best(place_map, 3) == 3
        extend(place_map, LOOKS[450:500])
        place_map.evict(7)
        place_map.by_descriptor.tend()
        assert best(place_map, 470) == 470 and place_map.by_descriptor.is_exact
        go_on.set()
        compress(place_map)
        extend(place_map, LOOKS[500:550])
        place_map.evict(8)
        assert [id_ for id_ in range(550) if best(place_map, id_) != id_] == [7, 8]


def test_the_index_is_kept_in_the_map_and_trained_again_as_it_grows(tmp_path):
    path = tmp_path / "map.db"
    with opened(path) as place_map:
        extend(place_map, LOOKS[:450])
        compress(place_map)
        extend(place_map, LOOKS[450:500])
    with opened(path, "read") as place_map:
        assert not place_map.by_descriptor.is_exact and all(best(place_map, id_) == id_ for id_ in (0, 449, 499))
    with opened(path) as place_map:
        for end, trained_on in ((620, 450), (1200, 1200)):
            extend(place_map, LOOKS[place_map.file.next_keyframe : end])
            compress(place_map)
            stored = stored_index(place_map.file.database)
            assert (len(stored.index), stored.trained_on) == (end, trained_on) and best(place_map, 610) == 610
        assert list(place_map.file.database.select("SELECT DISTINCT generation FROM index_parts")) == [(3,)]
    assert sorted(os.listdir(tmp_path)) in (["map.db"], ["map.db", "map.db.lock"])


def die_while_saving(path, commits):
    write = IndexBuilder._write

    def counted(*arguments):
        nonlocal commits
        if (commits := commits - 1) < 0:
            os._exit(9)
        return write(*arguments)

    IndexBuilder._write = counted
    file = MapFile(path, "write")
    IndexBuilder(file.database, np.array(file.reference_ids())).run()


def test_a_kill_at_any_commit_of_the_index_loses_nothing(tmp_path):
    path = tmp_path / "map.db"
    with opened(path) as place_map:
        extend(place_map, LOOKS[:450])
        compress(place_map)
    for commits in (2, 1, 3, 4):
        builder = get_context("fork").Process(target=die_while_saving, args=(path, commits))
        builder.start()
        builder.join(60)
        assert builder.exitcode == 9
        with opened(path, "read") as place_map:
            place_map.file.check()
            assert not place_map.by_descriptor.is_exact and all(best(place_map, id_) == id_ for id_ in (0, 449))


def test_damage_to_a_large_map_never_gives_a_wrong_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "SMALL_BYTES", 0)
    with opened(path := tmp_path / "map.db") as place_map:
        extend(place_map, LOOKS[:450])
        compress(place_map)
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.execute("UPDATE index_parts SET data = zeroblob(100)")
    with opened(path, "read") as place_map:
        assert place_map.by_descriptor.is_exact and best(place_map, 5) == 5
    with opened(path) as place_map:
        compress(place_map)
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.execute("UPDATE descriptors SET descriptor = zeroblob(128) WHERE keyframe = 5")
    with opened(path, "read") as place_map, pytest.raises(MapError, match="keyframe 5 fails its checksum"):
        best(place_map, 5)


@pytest.mark.parametrize("scoring", ["best", "mean"])
def test_loops_are_found_through_the_compressed_index(tmp_path, scoring):
    path, keyframes = str(tmp_path / "map.db"), [*lap(), *lap(1.0, 0.3, DUSK)[:12]]
    with closing(recognizer(map_file=path)) as places:
        feed(places, lap())
        real = places.map.references().descriptors.reshape(-1, 64, 64)
        mixed = real[np.random.default_rng(0).integers(len(real), size=(400, 64)), np.arange(64)].reshape(400, -1)
        extend(places.map, unit(mixed))
        compress(places.map)
    with closing(recognizer(map_file=path, mode="localization", place_scoring=scoring)) as places:
        assert not places.map.by_descriptor.is_exact
        places.next_id = len(lap())
        verdicts = feed(places, keyframes[len(lap()) :])
    assert recall(verdicts, keyframes, 0) > 0.8 and all(match < len(lap()) for _, match in loops(verdicts))
