"""The bag of words may save time, but never cost a loop."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from displace_ros.errors import ModelError
from displace_ros.evaluation.scene import NIGHT
from displace_ros.maps import word_search
from displace_ros.maps.map_file import MapFile
from displace_ros.results import FoundBy
from displace_ros.retrieve.words import InvertedIndex
from displace_ros.verifier import GeometricVerifier
from support import bare, error, feed, lap, recall, recognizer, refusal, run, succeed, without, write_tum

FIRST = len(lap())


def two_laps():
    return [*lap(), *lap(1.0, 0.3, start_s=1000)]


def paths(verdicts):
    return [verdict.judgements[0].found_by if verdict.judgements else None for verdict in verdicts]


@pytest.fixture(scope="module")
def day_map(tmp_path_factory):
    path = tmp_path_factory.mktemp("gate") / "map.db"
    return path, run(two_laps(), map_file=str(path), gate="cascade")


def test_the_cascade_spares_half_of_a_second_lap_and_loses_neither_loop_nor_pose(day_map):
    path, verdicts = day_map
    spared = [verdict for verdict in verdicts if paths([verdict]) == [FoundBy.WORDS]]
    assert len(spared) >= FIRST / 2 and min(verdict.query.id for verdict in spared) >= FIRST - 5
    assert recall(verdicts, two_laps(), FIRST) >= recall(run(two_laps(), gate="none"), two_laps(), FIRST)
    for verdict in spared:
        match, query = (two_laps()[view.id].odom_T_camera for view in (verdict.loop.match, verdict.query))
        assert error(match @ verdict.loop.match_T_query.matrix, query) < (0.1, 1)
    with closing(MapFile(path)) as file:
        assert not {verdict.query.id for verdict in spared} & set(file.reference_ids())


def test_a_map_made_with_the_cascade_is_found_at_night_by_the_network(day_map):
    night = lap(1.0, 0.3, NIGHT, 2000)
    verdicts = run(without(night, "odom_T_camera"), map_file=str(day_map[0]), mode="localization")
    places = [(one, verdict) for one, verdict in zip(night, verdicts, strict=True) if verdict.map_T_camera]
    assert len(places) >= 0.8 * len(night) and FoundBy.NETWORK in paths(verdicts[10:])
    assert all(error(verdict.map_T_camera.matrix, one.odom_T_camera) < (0.3, 3) for one, verdict in places)


def test_localizing_is_spared_too_even_where_the_words_of_only_part_of_the_map_are_indexed(day_map, monkeypatch):
    monkeypatch.setattr(word_search, "WINDOW", 42)
    again = lap(1.1, -0.2)
    verdicts = run(without(again, "odom_T_camera"), map_file=str(day_map[0]), mode="localization")
    spared = [pair for pair in zip(again, verdicts, strict=True) if paths(pair[1:]) == [FoundBy.WORDS]]
    assert len(spared) >= len(again) / 3
    assert all(error(verdict.map_T_camera.matrix, one.odom_T_camera) < (0.1, 1) for one, verdict in spared)


def test_the_gate_changes_between_keyframes_and_candidates_name_their_path():
    keyframes, verifier = bare(two_laps()), GeometricVerifier()
    with closing(recognizer(gate="none")) as places:
        verdicts = feed(places, keyframes[: FIRST + 10], verifier)
        assert set(paths(verdicts)) == {None, FoundBy.NETWORK}
        for gate, path in (("shortlist", FoundBy.SHORTLIST), ("cascade", FoundBy.WORDS)):
            assert places.counts["spared"] == 0
            places.params = places.params.model_copy(update={"gate": gate})
            verdicts += feed(places, keyframes[len(verdicts) :][:12], verifier)
            assert set(paths(verdicts[-12:])) - {FoundBy.NETWORK} == {path}
        assert places.counts["spared"] == paths(verdicts).count(FoundBy.WORDS)
    assert recall(verdicts, two_laps(), FIRST) > 0.9


def test_a_half_new_picture_on_a_track_is_described_and_kept():
    keyframes = bare(two_laps()[: FIRST + 16])
    changed = keyframes[-1].image.copy()
    changed[:, 130:] = lap()[35].image[::-1, 130:]
    with closing(recognizer()) as places:
        assert FoundBy.WORDS in paths(feed(places, keyframes[:-1])[-3:])
        found = places.add(replace(keyframes[-1], image=changed))
        assert found.descriptor is not None and found.query.id in places.map.file.reference_ids()


def test_words_are_fitted_to_own_pictures_and_a_map_keeps_them(tmp_path, day_map):
    own, folder = tmp_path / "words.safetensors", write_tum(tmp_path / "in", two_laps()[:60])
    assert "corners" in refusal("train", "words", write_tum(tmp_path / "few", lap()[:2]), "--out", own)
    succeed("train", "words", folder, "--out", own)
    run(lap(), map_file=str(tmp_path / "map.db"), words_file=str(own))
    assert FoundBy.WORDS in paths(run(lap(1.0, 0.3, start_s=1000)[:20], map_file=str(tmp_path / "map.db")))
    with pytest.raises(ModelError, match="has other words"):
        recognizer(map_file=str(day_map[0]), words_file=str(own))
    with pytest.raises(ModelError, match="not a file from"):
        recognizer(words_file=str(folder / "camera.yaml"))


@given(st.lists(st.lists(st.sampled_from([0, 1, 2, 3, 256, 65535]), max_size=8), min_size=1, max_size=8), st.booleans())
def test_the_inverted_index_gives_the_cosine_of_tf_idf_vectors(pictures, one_by_one):
    words = [np.array(picture, np.uint16) for picture in pictures]
    index = InvertedIndex([] if one_by_one else words)
    for picture in words if one_by_one else []:
        index.add(picture)
    has = np.array([np.isin([0, 1, 2, 3, 256, 65535], picture) for picture in words])
    vectors = has * np.log((len(words) + 2) / (has.sum(axis=0) + 1))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
    assert index.similarities(words[0]) == pytest.approx(vectors @ vectors[0], abs=1e-6)
