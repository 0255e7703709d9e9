"""Is the decision fitted to its test sets? Choose its constants with one environment left out, and score that one.

Each case is run once for its candidates. The real verifier then judges those again under each rule, with the
keypoint measurements remembered.
"""

import math
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from common import heading, row

# isort: split
import numpy as np
from cases import CASES, load
from remembering import Remembering
from scipy.optimize import minimize

from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import MIN_STANDING_ON_TRACK, Candidate, Candidates, Loop
from displace_ros.verifier import GeometricVerifier
from displace_ros.verify.evidence import SURE, Measurement, Rule
from displace_ros.verify.pairs import Pairs
from displace_ros.view import View

SAFETY = 1.0
"""The log-odds by which the best false candidate must stay under the threshold where constants are chosen."""


@dataclass
class Case(Pairs):
    """One run's candidates and truth. It stands in for the verifier's keypoint stage."""

    name: str
    true: np.ndarray
    near: np.ndarray
    found: list[Candidates] = field(default_factory=list)
    measured: dict[tuple[int, int], Measurement] = field(default_factory=dict)

    def next_query(self, found: Candidates) -> None:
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


def record(name: str) -> Case:
    sessions, true, near = load(name)
    case, pairs = Case(name, true, near), Pairs()
    recognizer, verifier = (
        PlaceRecognizer(RecognizerParams(min_loop_gap=CASES[name][2], gate="none"), Remembering.load()),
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
