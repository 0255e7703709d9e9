import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.neighbors import NearestNeighbors

from displace_ros.evaluation import retrieval, truth
from displace_ros.evaluation.metrics import Curve, Tally, loops_needed
from displace_ros.evaluation.protocol import Gap, Protocol
from displace_ros.evaluation.scores import RANKS, score_descriptors
from displace_ros.evaluation.tables import number

# Few distinct scores, so that ties are common.
ANSWERS = st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=1, max_size=60).filter(
    lambda answers: any(true for _, true in answers)
)


@given(ANSWERS, st.integers(0, 20))
def test_the_curve_and_its_summaries_agree_with_scikit_learn(answers, never_found):
    scores, true = np.array([score / 8 for score, _ in answers]), np.array([true for _, true in answers])
    curve, reach = Curve.of(scores, true, true.sum() + never_found), true.sum() / (true.sum() + never_found)
    precision, recall, thresholds = metrics.precision_recall_curve(true, scores)
    assert curve.thresholds[::-1] == pytest.approx(thresholds)
    assert curve.precision[::-1] == pytest.approx(precision[:-1])
    assert curve.recall[::-1] == pytest.approx(reach * recall[:-1])
    assert curve.average_precision == pytest.approx(reach * metrics.average_precision_score(true, scores))
    assert curve.recall_at_full_precision == pytest.approx(reach * recall[precision == 1].max())


@given(st.integers(1, 300), st.integers(0, 30), st.integers(0, 30))
def test_a_tally_agrees_with_scikit_learn_and_its_bound_with_scipy(true, false, missed):
    tally = Tally(true, false, true + missed)
    real, said = [1] * true + [0] * false + [1] * missed, [1] * (true + false) + [0] * missed
    assert tally.precision == pytest.approx(metrics.precision_score(real, said))
    assert tally.recall == pytest.approx(metrics.recall_score(real, said))
    exact = binomtest(true, true + false, alternative="greater").proportion_ci(0.95)
    assert tally.least_precision == pytest.approx(exact.low)


@pytest.mark.parametrize("precision", [0.9, 0.99, 0.999])
def test_the_loops_needed_are_the_fewest_that_bound_a_precision(precision):
    needed = loops_needed(precision)
    assert Tally(needed - 1, 0, needed).least_precision < precision <= Tally(needed, 0, needed).least_precision


def test_no_answers_are_no_precision_and_no_recall():
    curve = Curve.of(np.zeros(0), np.zeros(0, bool), 5)
    assert np.isnan(Tally(0, 0, 5).precision) and curve.average_precision == curve.recall_at_full_precision == 0


def test_one_false_loop_in_many_does_not_round_away():
    assert (number(100 * Tally(9999, 1, 9999).precision), number(100.0)) == ("99.9", "100.0")


def test_recall_at_n_agrees_with_scikit_learn_across_blocks(timeline_of, tmp_path, monkeypatch):
    random, timeline = np.random.default_rng(0), timeline_of(60, 60)
    first = random.normal(size=(60, 16))
    second = (first + random.normal(size=(60, 16)) * 1.5) * random.uniform(0.1, 10, (60, 1))
    np.save(tmp_path / "own.npy", np.vstack([first, second]))
    monkeypatch.setattr(retrieval, "BLOCK", 17)
    protocol = Protocol(timeline, truth.aligned(timeline, 0), Gap(keyframes=1000))
    score = score_descriptors("own", retrieval.of_file(tmp_path / "own.npy", timeline), protocol)

    similarity = metrics.pairwise.cosine_similarity(second, first)
    for rank in RANKS:
        assert score.recall_at[rank] == pytest.approx(metrics.top_k_accuracy_score(range(60), similarity, k=rank))
    distances, nearest = NearestNeighbors(n_neighbors=1, metric="cosine").fit(first).kneighbors(second)
    true = nearest[:, 0] == np.arange(60)
    expected = true.mean() * metrics.average_precision_score(true, -distances[:, 0])
    assert score.curve.average_precision == pytest.approx(expected) and 0.2 < score.recall_at[1] < 0.9
