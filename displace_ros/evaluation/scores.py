"""Score runs, stage by stage, and other descriptors beside them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from displace_ros.errors import InputError
from displace_ros.evaluation import retrieval
from displace_ros.evaluation.metrics import Curve, Tally, recall_at
from displace_ros.evaluation.protocol import Outcome, Protocol
from displace_ros.evaluation.run import Run
from displace_ros.evaluation.timeline import Timeline
from displace_ros.geometry import angle_deg, distance_m, inverse
from displace_ros.results import PoseKind, Reason

RANKS = (1, 5, 10, 20)


@dataclass(frozen=True)
class Score:
    """Of one stage of one run."""

    name: str
    stage: str
    curve: Curve
    recall_at: dict[int, float] = field(default_factory=dict)
    tally: Tally | None = None
    """Of the accepted loops."""
    note: str = ""


def common_timeline(runs: Sequence[Run]) -> tuple[Timeline, np.ndarray]:
    """Return a timeline with every run's keyframes, and which of its rows all of them have."""
    first = runs[0].whole_timeline()
    for run in runs[1:]:
        if _frames(run.timeline) != _frames(first):
            raise InputError(f"{run.folder} and {runs[0].folder} do not cover the same frames")
    rows = np.concatenate([run.timeline.rows[run.timeline.first_own :] for run in runs])
    _, kept, same, counts = np.unique(rows["id"], return_index=True, return_inverse=True, return_counts=True)
    if (rows["stamp_ns"] != rows["stamp_ns"][kept][same]).any():
        raise InputError("the runs are not of the same recording: their frames have different stamps")
    merged = replace(first, rows=np.concatenate([first.rows[: first.first_own], rows[kept]]))
    return merged, np.concatenate([np.ones(first.first_own, bool), counts == len(runs)])


def _frames(timeline: Timeline) -> tuple[object, ...]:
    return timeline.localizing, timeline.query_frames, timeline.reference_frames, timeline.input_starts


def score_descriptors(
    name: str, descriptors: retrieval.Descriptors, protocol: Protocol, advance: Callable[[int], object] = lambda _: None
) -> Score:
    nearest, similarity = retrieval.search(descriptors, protocol, max(RANKS), advance)
    outcomes, revisits = protocol.judge(np.flatnonzero(protocol.scored), nearest), int(protocol.revisit.sum())
    recalls = {rank: recall_at(outcomes == Outcome.TRUE, rank, revisits) for rank in RANKS}
    return Score(name, "descriptor", _curve(similarity, outcomes[:, 0], protocol), recalls)


def score_run(name: str, run: Run, protocol: Protocol) -> list[Score]:
    """The recognizer's candidate that stands out the most, and the verifier's surest answer."""
    judged = run.judgements
    standing, outcomes = _best(judged, "standing", protocol)
    first = recall_at(outcomes[:, None] == Outcome.TRUE, 1, int(protocol.revisit.sum()))
    # Only these two reasons depend on the threshold that the curve sweeps.
    weighed = judged[np.isin(judged["reason"], (Reason.ACCEPTED.value, Reason.EVIDENCE.value))]
    loops = protocol.judge_loops(run.accepted["query"], run.accepted["match"])
    answered = np.isin(run.accepted["query"], protocol.timeline.ids[protocol.scored])
    others = {
        "near misses were forgiven": np.sum(loops == Outcome.FORGIVEN),
        "loops lie inside the gap or outside the truth, and are not scored": answered.sum() - np.count_nonzero(loops),
    }
    note = "; ".join(f"{count} {what}" for what, count in others.items() if count)
    verified = _curve(*_best(weighed, "score", protocol), protocol)
    return [
        Score(name, "reranked", _curve(standing, outcomes, protocol), {1: first}),
        Score(name, "verified", verified, tally=protocol.tally(loops), note=note and f"{name}: {note}"),
    ]


def best_of_each_query(judgements: np.ndarray, by: str) -> np.ndarray:
    ranked = judgements[np.argsort(-judgements[by], kind="stable")]
    return ranked[np.unique(ranked["query"], return_index=True)[1]]


def _best(judgements: np.ndarray, by: str, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    best = best_of_each_query(judgements, by)
    return best[by], protocol.judge_loops(best["query"], best["match"])[protocol.timeline.query_rows(best["query"])]


def _curve(scores: np.ndarray, outcomes: np.ndarray, protocol: Protocol) -> Curve:
    counted = np.isin(outcomes, (Outcome.TRUE, Outcome.FALSE))
    return Curve.of(scores[counted], outcomes[counted] == Outcome.TRUE, int(protocol.revisit.sum()))


def pose_errors(run: Run, protocol: Protocol) -> np.ndarray:
    """(n, 2): metres and degrees, for each accepted pose that the truth covers. Without scale, the metres are NaN."""
    poses, timeline, loops = protocol.truth.poses, protocol.timeline, list(run.loop_poses())
    if poses is None:
        return np.empty((0, 2))
    query_ids, match_ids = np.array([loop[:2] for loop in loops], int).reshape(-1, 2).T
    ends, errors = zip(timeline.query_rows(query_ids), timeline.reference_rows(match_ids), strict=True), []
    for (query, match), (_, _, kind, match_T_query) in zip(ends, loops, strict=True):
        if protocol.scored[query] and protocol.truth.known[match]:
            error = inverse(poses[query]) @ poses[match] @ match_T_query
            errors.append((distance_m(error) if kind is PoseKind.METRIC else np.nan, angle_deg(error)))
    return np.reshape(errors, (-1, 2))
