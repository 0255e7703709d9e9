import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter

from displace_ros.errors import InputError
from displace_ros.evaluation import truth
from displace_ros.evaluation.protocol import Gap, Outcome, Protocol


def listed(timeline, *pairs):
    return truth.listed(timeline, *np.array(pairs).T, "pairs")


def outcome(protocol, query, match):
    return protocol.judge_loops(np.array([query]), np.array([match])).max()


@pytest.mark.parametrize("gap", [Gap(keyframes=5), Gap(seconds=10), Gap(metres=5), Gap(2, 10, 1)])
def test_a_gap_is_the_same_in_keyframes_seconds_and_metres(timeline_of, gap):
    timeline = timeline_of(40, 40, every=2, step_m=0.5)
    protocol = Protocol(timeline, listed(timeline, (20, 8), (30, 20), (40, 38)), gap)
    assert timeline.ids[protocol.revisit].tolist() == [20, 40]  # Another session is never recent.
    assert [outcome(protocol, 20, match) for match in (6, 8, 10)] == [Outcome.FALSE, Outcome.TRUE, Outcome.UNSCORED]


def test_a_gap_in_metres_needs_odometry_or_positions(timeline_of):
    with pytest.raises(InputError, match="needs odometry"):
        Protocol(timeline_of(9), listed(timeline_of(9), (8, 0)), Gap(metres=1))


@given(st.lists(st.tuples(st.integers(15, 29), st.integers(0, 14)), min_size=1, max_size=6), st.integers(0, 4))
def test_a_near_miss_is_false_unless_forgiven_and_never_true(timeline_of, pairs, forgive):
    timeline, true = timeline_of(15, 15), np.zeros((30, 30), bool)
    true[tuple(np.array(pairs).T)] = True
    near = maximum_filter(true, (1, 2 * forgive + 1)) | maximum_filter(true, (2 * forgive + 1, 1))
    expected = np.select([true, near], [Outcome.TRUE, Outcome.FORGIVEN], Outcome.FALSE)
    protocol, queries = Protocol(timeline, listed(timeline, *pairs), Gap(), forgive), np.arange(15, 30)
    for match in range(15):
        assert (protocol.judge_loops(queries, np.full(15, match))[queries] == expected[queries, match]).all()


def test_a_true_match_that_is_no_keyframe_makes_no_revisit(timeline_of):
    timeline = timeline_of(20, every=2)
    assert timeline.ids[Protocol(timeline, listed(timeline, (10, 1), (2, 12)), Gap()).revisit].tolist() == [12]


def test_aligned_traversals_count_frames_and_not_keyframes(timeline_of):
    timeline = timeline_of(11, 10, 10, every=2)
    protocol = Protocol(timeline, truth.aligned(timeline, 1), Gap())
    assert timeline.ids[protocol.true_matches(timeline.query_rows(np.array(26)))].tolist() == [4, 6, 16]
    with pytest.raises(InputError, match="two traversals"):
        truth.aligned(timeline_of(10), 1)


def test_one_place_is_near_and_faces_the_same_way_and_unknown_frames_are_left_out(timeline_of):
    positions = np.array([[0, 0, 0], [9, 0, 0], [np.nan] * 3, [2, 0, 0], [2, 0, 0], [5.1, 0, 0]])
    facing = np.array([[1, 0, 0]] * 4 + [[0, 1, 0], [1, 0, 0]], float)
    protocol = Protocol(timeline_of(6), truth.located("poses", positions, facing, 3, 45), Gap())
    assert np.flatnonzero(protocol.revisit).tolist() == [3]
    assert outcome(protocol, 3, 2) == outcome(protocol, 2, 0) == Outcome.UNSCORED
    assert "left out: 1 that the truth does not cover" in protocol.describe()[1]
    any_way = Protocol(timeline_of(6), truth.located("poses", positions, facing, 3, 180), Gap())
    assert np.flatnonzero(any_way.revisit).tolist() == [3, 4]
