"""A place gets better with each visit, and no bigger."""

from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from displace_ros.errors import InputError
from displace_ros.evaluation.drives import visit
from displace_ros.evaluation.scene import DUSK, NIGHT
from displace_ros.inputs.quality import BRIGHTNESS, FEATURES, SHARPNESS
from displace_ros.maps.curator import MAX_MISSES, Curator
from displace_ros.maps.map_file import MapFile
from displace_ros.maps.place_map import PlaceMap
from displace_ros.maps.reference_tables import Reference
from displace_ros.params import RecognizerParams
from displace_ros.results import Loop
from displace_ros.retrieve.place_models import unit
from displace_ros.view import Payload, View, spot
from support import SMALL, bare, error, feed, lap, loops, recognizer, run, without

LOOKS = unit(np.random.default_rng(0).normal(size=(300, 512)))
DAY_LOOK, NIGHT_LOOK, CHANGED_LOOK = LOOKS[:3]


class OnePlace:
    """Visits that are given as descriptors."""

    def __init__(self, first=DAY_LOOK):
        self.map = PlaceMap(MapFile(None, "create", "model"))
        self.visit(first)

    def visit(self, look, brightness=0.5, sharpness=0.8, **params):
        id_, session, quality = self.map.file.next_keyframe, self.map.start_session("", ""), np.zeros(FEATURES)
        quality[[BRIGHTNESS, SHARPNESS]] = brightness, sharpness
        view = View(
            id_,
            session.id,
            1,
            spot(session.id, 1),
            payload=Payload(b"", np.zeros((1, 1, 64), np.int8)),
            fixed=session.fixed,
        )
        self.map.add(view, None, Reference(unit(look + 0.7 * LOOKS[10 + id_]), quality))
        if id_:
            self.map.close_loop(Loop(id_, 0, 1.0, 99))
            Curator(self.map).review(id_, RecognizerParams(**params))
        return id_

    @property
    def kept(self):
        assert self.map.catalogue.rows["id"].tolist() == self.map.file.reference_ids()
        return self.map.file.reference_ids()


def test_a_night_view_and_the_first_survive_a_hundred_day_views_and_every_id_stays():
    place = OnePlace()
    night = place.visit(NIGHT_LOOK, brightness=0.1)
    for _ in range(100):
        place.visit(DAY_LOOK)
    assert place.kept == [0, night]
    assert [view.id for view, _ in place.map.file.keyframes()] == list(range(102))


def test_of_two_new_looks_the_sharp_one_is_kept():
    place = OnePlace()
    place.visit(NIGHT_LOOK, sharpness=0.52, max_references=2)
    assert place.visit(CHANGED_LOOK, max_references=2) == 2 and place.kept == [0, 2]


def test_a_look_that_has_gone_for_good_retires():
    place = OnePlace()
    outdated = place.visit(CHANGED_LOOK, max_references=99)
    for _ in range(MAX_MISSES - 1):
        place.visit(DAY_LOOK, max_references=99)
    place.visit(CHANGED_LOOK, max_references=99)
    for _ in range(MAX_MISSES):
        assert outdated in place.kept, "one success clears its record"
        place.visit(DAY_LOOK, max_references=99)
    assert outdated not in place.kept and place.kept[0] == 0


@cache
def visited(number):
    return list(visit(number, SMALL))


def test_ten_visits_make_a_map_at_most_three_times_as_large_and_no_giant_place(tmp_path):
    path, sizes = tmp_path / "map.db", []
    for number in range(10):
        run(bare(visited(number)), map_file=str(path))
        sizes.append(path.stat().st_size)
    assert sizes[-1] <= 3 * sizes[0]
    where = np.array([one.odom_T_camera[:3, 3] for number in range(10) for one in visited(number)])
    with closing(MapFile(path)) as file:
        places = np.array([view.place for view, _ in file.keyframes()])
    assert len(set(places)) >= len(visited(0)) - 3
    assert max(np.ptp(where[places == place], axis=0).max() for place in set(places)) < 7


def test_update_mode_adds_new_looks_of_known_places_within_its_budget(tmp_path):
    path = tmp_path / "map.db"
    run(lap()[:25], map_file=str(path))
    budget_mb, night = 1.25 * path.stat().st_size / 1e6, lap(1.0, 0.3, NIGHT, 1000)[:36]
    for _ in range(2):
        verdicts = run(without(night, "odom_T_camera"), map_file=str(path), mode="update", max_map_mb=budget_mb)
        assert sum(verdict.map_T_camera is not None for verdict in verdicts) >= 22
    with closing(MapFile(path)) as file:
        views, references = [view for view, _ in file.keyframes()], file.reference_ids()
        assert file.used_bytes <= 1e6 * budget_mb and references[:25] == list(range(25)) and len(references) > 27
    assert {view.place for view in views} == {view.place for view in views[:25]}
    assert all(
        error(view.map_T_camera, night[view.stamp_ns // 10**9 - 1000].odom_T_camera) < (0.15, 1) for view in views[25:]
    )


def test_a_reference_is_added_found_and_deleted_by_id():
    picture, again = lap()[30], replace(lap(1.0, 0.2, DUSK)[30], odom_T_camera=None)
    with closing(recognizer(place_scoring="mean")) as places:
        feed(places, bare(lap()[:15]))
        added = places.add_reference(picture, "Loading  Bay")
        assert places.add_reference(picture, "loadingbay").id == added.id == 15, "the same picture, in the same place"
        assert places.query(again).candidates[0].view.id == 15
        second = places.add_reference(again, " LOADING BAY ").id
        assert places.map.keyframe(second).place == places.map.keyframe(15).place and list(places.map.names) == [15]
        for id_ in (15, second):
            places.delete_reference(id_)
        assert all(candidate.view.id < 15 for candidate in places.query(again).candidates) and places.map.keyframe(15)
        with pytest.raises(InputError, match="no reference 15"):
            places.delete_reference(15)


@pytest.mark.parametrize(
    "params", [{"place_scoring": "mean"}, {"query_smoothing": 0.7}, {"place_scoring": "closed_form"}]
)
def test_other_scorings_close_the_same_loops(params):
    assert len(loops(run(bare(lap()), bare(lap(1.0, 0.3, DUSK, 1000)[:20]), **params))) >= 19
