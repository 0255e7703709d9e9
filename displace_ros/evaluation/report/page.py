"""Put a run's report together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from displace_ros.evaluation.metrics import CONFIDENCE
from displace_ros.evaluation.protocol import Outcome, Protocol
from displace_ros.evaluation.report import plots
from displace_ros.evaluation.report.pairs import Galleries
from displace_ros.evaluation.run import Run
from displace_ros.evaluation.scores import Score
from displace_ros.evaluation.tables import Table, number
from displace_ros.evaluation.trace import REPORT
from displace_ros.results import Reason

MEANINGS = {
    Reason.UNUSABLE: "Blank, covered, blurred or noise",
    Reason.EMPTY_MAP: "The map was still empty",
    Reason.RETRIEVAL: "Nothing outside the recent past looked alike",
    Reason.ODOMETRY: "Odometry says the robot cannot be there",
    Reason.BACKGROUND: "Other places look as much like the query",
    Reason.SUPERSEDED: "Another candidate was accepted first",
    Reason.GEOMETRY: "Too few inliers",
    Reason.PARTIAL: "One object matches, its surroundings do not",
    Reason.AMBIGUOUS: "Two places in the map match well",
    Reason.EVIDENCE: "The score is under min_score",
    Reason.POSE: "The place is sure, the pose is not",
    Reason.UNJOINED: "The place is in a session with another origin",
}


@dataclass(frozen=True)
class Evaluation:
    protocol: Protocol
    scores: Sequence[Score]
    tables: Sequence[Table]


def write_report(run: Run, evaluation: Evaluation | None = None) -> Path:
    protocol = evaluation.protocol if evaluation else None
    timeline, accepted = protocol.timeline if protocol else run.timeline, run.accepted
    ends = np.column_stack([timeline.query_rows(accepted["query"]), timeline.reference_rows(accepted["match"])])
    if protocol:
        outcomes = protocol.judge_loops(accepted["query"], accepted["match"])
        of_loops, tally = outcomes[ends[:, 0]], protocol.tally(outcomes)
        true, false = of_loops == Outcome.TRUE, of_loops == Outcome.FALSE
        loops = {"unscored": ends[~true & ~false], "true": ends[true], "false": ends[false]}
        missed = np.flatnonzero(protocol.revisit & (outcomes != Outcome.TRUE))
        galleries = Galleries(run, timeline).with_truth(protocol, outcomes)
    else:
        loops, missed, tally = {"true": ends}, np.empty(0, int), None
        galleries = Galleries(run, timeline).without_truth()
    surveyed = protocol.truth.positions if protocol else None
    scores = evaluation.scores if evaluation else ()
    lowest = min((score.curve.precision.min(initial=1) for score in scores), default=0)
    least_precision = max(floor for floor in (0, 0.5, 0.8) if floor <= lowest)
    facts = {
        "run": run,
        "localizing": timeline.localizing,
        "evaluation": evaluation,
        "tally": tally,
        "confidence": CONFIDENCE,
        "loops": {kind: len(rows) for kind, rows in loops.items()} | {"missed": len(missed)},
        "route": plots.route(timeline, timeline.positions if surveyed is None else surveyed, loops, missed),
        "by_truth": surveyed is not None,
        "matrix": plots.matrix(run, timeline, loops),
        "curves": [(score, plots.curve(score.curve, least_precision)) for score in scores],
        "least_precision": least_precision,
        "galleries": galleries,
        "refusals": _refusals(run, timeline.ids[missed]),
        "settings": run.setup.recognizer.model_dump(exclude_defaults=True, exclude={"map_file", "mode"})
        | run.setup.verifier.model_dump(exclude_defaults=True),
        "decimal": number,
        "size": plots.SIZE,
    }
    pages = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    # A file's name need not be valid Unicode.
    (run.folder / REPORT).write_text(pages.get_template("report.html").render(facts), "utf-8", errors="replace")
    return run.folder / REPORT


def _refusals(run: Run, missed_ids: np.ndarray) -> list[dict[str, object]]:
    own = run.timeline.rows[run.timeline.first_own :]
    counts = {
        "candidates": Counter(run.judgements["reason"]),
        "keyframes": Counter(own["result"]),
        "missed": Counter(own["result"][np.isin(own["id"], missed_ids)]),
    }
    return [
        {"reason": reason.value, "meaning": meaning} | {name: counts[name][reason.value] for name in counts}
        for reason, meaning in MEANINGS.items()
        if any(count[reason.value] for count in counts.values())
    ]
