"""Is the decision fitted to its test sets? Choose its constants with one environment left out, and score that one.

Each case is run once for its candidates. The real verifier then judges those again under each rule, with the
keypoint measurements remembered.
"""

import csv
import math
import pickle
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from common import data_folder, heading, row

# isort: split
import numpy as np
from scipy.ndimage import maximum_filter
from scipy.optimize import minimize

from displace_ros.describe.describer import Describer
from displace_ros.evaluation import textures
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import NIGHT, block, rectangle, room, route
from displace_ros.inputs.folders import Folder
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import MIN_STANDING_ON_TRACK, Candidate, Candidates, Loop
from displace_ros.verifier import GeometricVerifier
from displace_ros.verify.evidence import SURE, Measurement, Rule
from displace_ros.verify.pairs import Pairs
from displace_ros.view import View

NEAR = 10
"""A loop this many frames from a true one earns no recall, but is not false."""
SAFETY = 1.0
"""The log-odds by which the best false candidate must stay under the threshold where constants are chosen."""
LEFT, RIGHT, DARK = (f"gardens-point/{walk}" for walk in ("day_left", "day_right", "night_right"))
CASES = {  # name: environment, inputs, min_loop_gap, whether the second input revisits the first
    "lip6": ("lip6", ["lip6-outdoor/images"], 100, False),
    "shifted": ("gardens", [LEFT, RIGHT], 30, True),
    "night": ("gardens", [RIGHT, DARK], 30, True),
    "night-shifted": ("gardens", [LEFT, DARK], 30, True),
    "corridor": ("corridor", ["corridor/first", "corridor/second"], 30, True),
    "corridor, swapped": ("corridor", ["corridor/second", "corridor/first"], 30, True),
    "wide grey streets": ("camvid", ["wide"], 30, False),
    "rendered night": ("rendered", ["block", "block at night"], 100, True),
    "rendered other block": ("rendered", ["block", "other block"], 100, False),
    "rendered offices": ("rendered", ["office 1", "office 2"], 100, False),
}


@dataclass
class Case(Pairs):
    """One run's candidates and truth. It stands in for the verifier's keypoint stage."""

    name: str
    true: np.ndarray
    near: np.ndarray
    found: list[Candidates] = field(default_factory=list)
    measured: dict[tuple[int, int], Measurement] = field(default_factory=dict)

    def next_query(self) -> None:
        pass

    def measure(self, query: View, candidate: Candidate) -> Measurement:
        return self.measured[query.id, candidate.view.id]

    def score(self, rule: Rule) -> tuple[float, int, float]:
        """Return recall in percent, false loops, and the log-odds of the best false candidate."""
        verifier, hits, false, best = GeometricVerifier(rule=rule, pairs=self), 0, 0, 1e-9
        for verdict in map(verifier.verify, self.found):
            for judgement in verdict.judgements:
                pair = verdict.query.id, judgement.match.id
                hits += bool(judgement.accepted and self.true[pair])
                false += bool(judgement.accepted and not self.near[pair])
                best = best if self.near[pair] else max(best, judgement.score)
        return 100 * hits / max(int(self.true.any(axis=1).sum()), 1), false, math.log(best / (1 - best + 1e-16))


def pictures(name: str) -> Iterator[np.ndarray]:
    if name == "wide":  # A band of KITTI's shape, in grey.
        streets = pictures("camvid")
        yield from (image[len(image) // 4 :][: image.shape[1] * 3 // 10, :, 1].copy() for image in streets)
    elif name.startswith("office"):
        walls = room(rectangle(0, 0, 30, 2.4), int(name[-1]), textures.office)
        yield from (keyframe.image for keyframe in drive(walls, route([(1, 1.2), (26, 1.2)], 0.5)))
    elif "block" in name:
        walls, waypoints = block(int("other" in name))
        lap = (
            drive(walls, route(waypoints, 0.5, 0.3), NIGHT) if "night" in name else drive(walls, route(waypoints, 0.5))
        )
        yield from (keyframe.image for keyframe in lap)
    else:
        yield from (frame.load().image for frame in Folder(data_folder() / name))


def record(name: str) -> Case:
    _, inputs, gap, revisits = CASES[name]
    sessions = [list(pictures(one)) for one in inputs]
    count, first = sum(map(len, sessions)), len(sessions[0])
    true = np.zeros((count, count), bool)
    if revisits:
        true[first:, :first] = abs(np.arange(count - first)[:, None] - np.arange(first)) <= 3
    if name == "lip6":
        for pair in csv.DictReader((data_folder() / "lip6-outdoor/loops.csv").read_text().splitlines()):
            true[int(pair["query"]), int(pair["match"])] = True
    near = maximum_filter(true, (1, 2 * NEAR + 1)) | maximum_filter(true, (2 * NEAR + 1, 1))
    if name == "rendered night":  # A lap ends where it starts.
        near[first:, :first] |= abs(np.arange(first)[:, None] - np.arange(first)) >= first - NEAR
    case, pairs = Case(name, true, near), Pairs()
    recognizer, verifier = (
        PlaceRecognizer(RecognizerParams(min_loop_gap=gap), Describer.load()),
        GeometricVerifier(pairs=pairs),
    )
    for session in sessions:
        recognizer.new_session()
        for found in (recognizer.add(Keyframe(image)) for image in session):
            recognizer.feed_back(found.query.id, Loop.of(verifier.verify(found)))
            case.measured |= {
                (found.query.id, one.view.id): pairs.measure(found.query, one) for one in found.candidates
            }
            light = tuple(replace(one, view=replace(one.view, payload=None)) for one in found.candidates)
            case.found.append(replace(found, query=replace(found.query, payload=None), candidates=light))
    return case


def choose(cases: list[Case]) -> Rule:
    """Logistic regression for one pair's evidence; then the track constants with most recall and a safe margin."""
    pairs = [
        (*measured.features, 1.0, case.true[pair])
        for case in cases
        for pair, measured in case.measured.items()
        if measured.standing >= MIN_STANDING_ON_TRACK and case.true[pair] == case.near[pair]
    ]
    features, signs = np.array(pairs)[:, :-1], 2 * np.array(pairs)[:, -1] - 1
    *weights, bias = minimize(
        lambda w: np.logaddexp(0, -signs * (features @ w)).sum() + 0.05 * w[:-1] @ w[:-1], np.zeros(features.shape[1])
    ).x
    grid = product((-3.0, -2.0, -1.0), (2.0, 3.0), (6.0, 7.0, 8.0))
    rules = [Rule(tuple(weights), bias, unknown, discount, trust=trust) for unknown, discount, trust in grid]

    def merit(rule: Rule) -> tuple[float, float]:
        recalls, _, best_false = zip(*(case.score(rule) for case in cases), strict=True)
        return min(SURE - max(best_false), SAFETY), sum(recalls)

    return max(rules, key=merit)


def main() -> None:
    """An argument names a file in which to keep the recorded cases between runs."""
    kept = Path(sys.argv[1]) if sys.argv[1:] else None
    if kept and kept.exists():
        cases = pickle.loads(kept.read_bytes())
    else:
        with ProcessPoolExecutor() as pool:
            cases = list(pool.map(record, CASES))
        if kept:
            kept.write_bytes(pickle.dumps(cases))
    environments = dict.fromkeys(CASES[case.name][0] for case in cases)
    rules = {name: choose([case for case in cases if CASES[case.name][0] != name]) for name in environments}
    heading("Case", "Recall", "False", "Margin", "Left out: recall", "false", "margin")
    for case in cases:
        scores = [case.score(rule) for rule in (Rule(), rules[CASES[case.name][0]])]
        row(
            [
                case.name,
                *(
                    cell
                    for recall, false, best in scores
                    for cell in (recall if case.true.any() else "", false, SURE - best)
                ),
            ]
        )
    heading("Left out", "weights", "bias", "unknown", "discount", "trust")
    for name, rule in {"(shipped)": Rule(), **rules}.items():
        row(
            [
                name,
                ", ".join(f"{weight:.1f}" for weight in rule.weights),
                float(rule.bias),
                rule.unknown,
                rule.discount,
                rule.trust,
            ]
        )
    heading("Score", "Candidates", "At the right place, %")
    judged = [
        (judgement.score, case.near[verdict.query.id, judgement.match.id])
        for case in cases
        for verdict in map(GeometricVerifier(pairs=case).verify, case.found)
        for judgement in verdict.judgements
    ]
    for low, high in ((0.01, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 0.99), (0.99, 1)):
        right = [near for score, near in judged if low < score <= high]
        row([f"{low} to {high}", len(right), 100 * float(np.mean(right))])


if __name__ == "__main__":
    main()
