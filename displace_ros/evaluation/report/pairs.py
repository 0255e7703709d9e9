"""The few pairs of pictures that a report shows."""

from dataclasses import dataclass

import numpy as np

from displace_ros.evaluation.protocol import Outcome, Protocol
from displace_ros.evaluation.report.pictures import Picture
from displace_ros.evaluation.run import Run
from displace_ros.evaluation.scores import best_of_each_query
from displace_ros.evaluation.timeline import Timeline
from displace_ros.results import Reason

SHOWN = 4


@dataclass(frozen=True)
class Pair:
    query: int
    match: int
    query_picture: Picture | None
    match_picture: Picture | None
    points: np.ndarray
    caption: str


@dataclass(frozen=True)
class Gallery:
    title: str
    kind: str
    """A CSS class."""
    about: str
    pairs: list[Pair]


class Galleries:
    def __init__(self, run: Run, timeline: Timeline) -> None:
        self._run, self._timeline = run, timeline

    def without_truth(self) -> list[Gallery]:
        loops, judged = self._run.accepted, self._run.judgements
        unanswered = judged[~np.isin(judged["query"], loops["query"]) & (judged["inliers"] > 0)]
        refused = best_of_each_query(unanswered, "score")
        return [
            self._spread(loops),
            self._ranked("Least sure loops", "true", "If any loop is false, look here first.", loops, 1),
            self._ranked("Nearest refusals", "missed", "If any loop was missed, look here first.", refused, -1),
        ]

    def with_truth(self, protocol: Protocol, outcomes: np.ndarray) -> list[Gallery]:
        """`outcomes` has the Outcome of each row's loop."""
        loops = self._run.accepted
        of_loops = outcomes[self._timeline.query_rows(loops["query"])]
        missed = np.flatnonzero(protocol.revisit & (outcomes != Outcome.TRUE))
        stretches = np.split(missed, np.flatnonzero(np.diff(missed) > 1) + 1) if len(missed) else []
        longest = sorted(stretches, key=len, reverse=True)[:SHOWN]
        return [
            self._spread(loops[of_loops == Outcome.TRUE]),
            self._ranked("Worst false loops", "false", "The surest first.", loops[of_loops == Outcome.FALSE], -1),
            Gallery(
                "Worst missed loops",
                "missed",
                "The middle of each of the longest stretches with no true loop, beside a true match.",
                [self._missed(stretch, protocol) for stretch in longest],
            ),
        ]

    def _spread(self, loops: np.ndarray) -> Gallery:
        middles = [part[len(part) // 2] for part in np.array_split(loops, SHOWN) if len(part)]
        about = "Spread evenly over the loops, with a sample of their inliers."
        return Gallery("Matched pairs", "true", about, list(map(self._judged, middles)))

    def _ranked(self, title: str, kind: str, about: str, judgements: np.ndarray, sign: int) -> Gallery:
        ranked = judgements[np.lexsort((sign * judgements["inliers"], sign * judgements["score"]))]
        return Gallery(title, kind, about, list(map(self._judged, ranked[:SHOWN])))

    def _missed(self, stretch: np.ndarray, protocol: Protocol) -> Pair:
        row, ids, judged = stretch[len(stretch) // 2], self._timeline.ids, self._run.judgements
        true = ids[protocol.true_matches(row)]
        tried = judged[(judged["query"] == ids[row]) & np.isin(judged["match"], true)]
        lead = f"{len(stretch)} missed in a row · " * (len(stretch) > 1)
        if len(tried):
            return self._judged(tried[np.lexsort((tried["inliers"], tried["score"]))[-1]], lead)
        return self._pair(ids[row], true[len(true) // 2], np.empty((0, 4)), lead + "no true match was a candidate")

    def _judged(self, judgement: np.void, lead: str = "") -> Pair:
        facts = [f"refused: {judgement['reason']}"] * (judgement["reason"] != Reason.ACCEPTED.value)
        facts += [f"score {judgement['score']:.4f}"] * bool(judgement["score"])
        facts += [f"{judgement['inliers']} inliers"] * bool(judgement["inliers"])
        points = self._run.inlier_points(judgement)
        return self._pair(judgement["query"], judgement["match"], points, lead + " · ".join(facts))

    def _pair(self, query: int, match: int, points: np.ndarray, caption: str) -> Pair:
        rows = self._timeline.query_rows(np.array(query)), self._timeline.reference_rows(np.array(match))
        pictures = [Picture.of_stored(self._run.jpeg(self._timeline.rows[int(row)])) for row in rows]
        return Pair(query, match, pictures[0], pictures[1], points, caption)
