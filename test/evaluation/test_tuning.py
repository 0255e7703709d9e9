import os
from dataclasses import replace

import numpy as np
import pytest

from displace_ros.errors import DisplaceError
from displace_ros.evaluation import truth
from displace_ros.evaluation.metrics import Tally
from displace_ros.evaluation.protocol import Gap, Protocol
from displace_ros.evaluation.run import Run
from displace_ros.evaluation.tuning import cache as caching
from displace_ros.evaluation.tuning.cache import Cache, files_digest
from displace_ros.evaluation.tuning.choice import Tuner, claim
from displace_ros.evaluation.tuning.memos import RememberingPairs
from displace_ros.evaluation.tuning.trials import Trials
from displace_ros.param_files import load_params
from displace_ros.params import VerifierParams
from displace_ros.verify.pairs import Pairs
from support import read_rows


def accepted(folder):
    rows = [row for row in read_rows(folder / "loops.csv") if row["accepted"] == "1"]
    return [(int(row["query"]), int(row["match"]), row["score"]) for row in rows]


def test_what_tune_predicts_is_what_a_new_replay_gives(drive, command, tmp_path, monkeypatch):
    tune = "tune", drive.run, *drive.truth, "--out", tmp_path / "tuned.yaml"
    command(*tune)
    # So strict that the loops, and with them the places and the spared keyframes, differ from the run's.
    inliers = sorted(int(row["inliers"]) for row in read_rows(drive.run / "loops.csv") if row["accepted"] == "1")[6]
    command(*tune, "-p", f"min_inliers:={inliers}", "-p", "shortlist_size:=4")
    params, verifier = load_params(tmp_path / "tuned.yaml")
    assert (params.shortlist_size, verifier.min_inliers, params.map_file) == (4, inliers, "")
    command("replay", *drive.given, "--out", tmp_path, "--params-file", tmp_path / "tuned.yaml")
    assert accepted(tmp_path) and accepted(tmp_path) != accepted(drive.run)

    with Run.open(drive.run) as run, Cache.open(drive.run / "tune.db") as cache:
        monkeypatch.setattr(Trials, "rerun", None)  # From here on, all must come from the disk.
        for setup, folder in (
            (run.setup, drive.run),
            (replace(run.setup, recognizer=params, verifier=verifier), tmp_path),
        ):
            predicted = Trials(setup, range(57), cache).loops(setup.verifier)
            assert [(query, match, f"{score:.12f}") for query, match, score in predicted] == accepted(folder)
    command(*tune)


def test_a_remembered_measurement_is_the_real_one(drive, monkeypatch):
    """Sure loops all score 1, so the test above cannot see a small difference."""
    remembered, with_tokens = RememberingPairs.measure, set()

    def compared(pairs, query, candidate):
        with_tokens.add(bool(query.content.tokens.size))
        kept = remembered(pairs, query, candidate)
        assert kept == Pairs().measure(query, candidate)
        return kept

    monkeypatch.setattr(RememberingPairs, "measure", compared)
    with Run.open(drive.run) as run, Cache.open(drive.run / "tune.db") as cache:
        Trials(run.setup, range(57), cache).rerun(run.setup.verifier)
    assert with_tokens == {True, False}


def test_the_cache_outlives_neither_a_file_nor_the_code(tmp_path, monkeypatch):
    (picture := tmp_path / "0.png").write_text("one")
    before, state = files_digest([tmp_path], [tmp_path / "tune.db"]), picture.stat()
    for answer, kept in (b"first", b"first"), (b"second", b"first"):
        with Cache.open(tmp_path / "tune.db") as cache:
            assert cache.blob(b"key", lambda answer=answer: answer) == kept
    assert files_digest([tmp_path], [tmp_path / "tune.db"]) == before
    while picture.stat().st_ctime_ns == state.st_ctime_ns:  # The clock of files ticks in milliseconds.
        picture.write_text("two")
    os.utime(picture, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert files_digest([tmp_path], [tmp_path / "tune.db"]) != before
    monkeypatch.setattr(caching, "_code_digest", lambda: b"another version")
    with Cache.open(tmp_path / "tune.db") as cache:
        assert cache.blob(b"key", lambda: b"third") == b"third"


@pytest.fixture
def choose(timeline_of):
    """Tune on 20 revisits whose answers are (score, inliers) and true, but for those that are given."""

    def run(answers, precision=1.0):
        timeline, answers = timeline_of(20, 20), dict.fromkeys(range(20), (1.0, 500, True)) | answers

        def loops_of(params):
            passed = [
                (at, true) for at, (s, n, true) in answers.items() if s >= params.min_score and n >= params.min_inliers
            ]
            return np.array([(20 + at, at if true else (at + 5) % 20) for at, true in passed]).reshape(-1, 2)

        return Tuner(Protocol(timeline, truth.aligned(timeline, 0), Gap()), loops_of).choose(
            VerifierParams(), precision
        )

    return run


@pytest.mark.parametrize(
    ("answers", "precision", "expected"),
    [
        ({}, 1, (0.99, 10)),
        ({0: (0.91, 500, True)}, 1, (0.9, 10)),
        ({0: (0.91, 500, True), 1: (0.8, 500, False)}, 1, (0.99, 10)),
        ({0: (0.91, 500, True), 1: (0.8, 500, False)}, 0.9, (0.9, 10)),
        ({0: (0.998, 500, False)}, 1, (0.999, 10)),
        ({0: (0.998, 15, False), 1: (0.995, 500, True)}, 1, (0.99, 20)),
    ],
    ids=["no gain", "looser", "no margin", "a false one is allowed", "stricter", "more inliers"],
)
def test_it_chooses_the_most_recall_that_is_safely_precise(choose, answers, precision, expected):
    chosen = choose(answers, precision).params
    assert (chosen.min_score, chosen.min_inliers) == expected


def test_the_held_out_part_is_reported_and_never_chosen_on(choose):
    chosen = choose({15: (0.995, 500, False), 16: (0.91, 500, True)})
    assert chosen.params == VerifierParams() and chosen.held_out == Tally(8, 1, 10)
    assert "misses 100%: 1 of its 9 loops are false" in claim(chosen.held_out, 1)
    assert choose({0: (1.0, 500, False)}) is None


def test_it_says_when_the_loops_are_too_few():
    assert claim(Tally(298, 0, 300), 0.99).startswith("Too few loops to support 99% (that takes at least 299)")
    assert claim(Tally(299, 0, 300), 0.99).startswith("The 299 held-out loops support 99%")


def test_wrong_requests_write_nothing(drive, command, tmp_path):
    (tmp_path / "robot.yaml").write_text("mine")
    for arguments, said in (
        (["--out", tmp_path / "robot.yaml"], "will not be overwritten"),
        (["--out", tmp_path / "new.yaml", "--precision", 99], "such as 0.99"),
        (["--out", tmp_path / "new.yaml", "--gap", 1, "--distance", 0], "needs loops"),
    ):
        with pytest.raises(DisplaceError, match=said):
            command("tune", drive.run, *drive.truth, *arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
