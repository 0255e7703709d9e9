"""Results as tables, for the terminal, the report and evaluation.json alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from displace_ros.evaluation.protocol import Protocol
from displace_ros.evaluation.run import Run
from displace_ros.evaluation.scores import RANKS, Score, pose_errors

Cell = str | int | float | None


def number(value: float, decimals: int = 1) -> str:
    text = f"{value:.{decimals}f}"
    # One false loop in thousands must not read as none.
    return "-" if math.isnan(value) else "99.9" if text == "100.0" and value < 100 else text


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, Cell]]
    """Each has the same keys, which are the columns' names."""
    notes: list[str] = field(default_factory=list)
    decimals: int = 1

    def cell(self, value: Cell) -> str:
        return number(value, self.decimals) if isinstance(value, float) else "-" if value is None else str(value)

    def __str__(self) -> str:
        """Markdown, with the columns lined up."""
        columns = []
        for name in self.rows[0]:
            cells = [name, *(self.cell(row[name]).replace("|", "\\|") for row in self.rows)]
            pad = str.ljust if isinstance(self.rows[0][name], str) else str.rjust
            head, *rest = (pad(cell, max(map(len, cells))) for cell in cells)
            columns.append([head, "-" * len(head), *rest])
        lines = [f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True)]
        return "\n".join([self.title, "", *lines, "", *(f"- {note}" for note in self.notes), ""])

    def to_json(self) -> dict[str, Any]:
        rows = [{name: None if value != value else value for name, value in row.items()} for row in self.rows]
        return {"title": self.title, "rows": rows, "protocol": self.notes}


def loop_table(scores: Sequence[Score], protocol: Protocol) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "run": score.name,
            "stage": score.stage,
            **{f"R@{rank}": 100 * score.recall_at.get(rank, math.nan) for rank in RANKS},
            "R@100%P": 100 * score.curve.recall_at_full_precision,
            "AP": 100 * score.curve.average_precision,
            "precision": 100 * score.tally.precision if score.tally else None,
            "recall": 100 * score.tally.recall if score.tally else None,
            "false": score.tally.false if score.tally else None,
        }
        for score in scores
    ]
    return Table("Loops, in percent", rows, [*protocol.describe(), *(score.note for score in scores if score.note)])


def pose_table(runs: Mapping[str, Run], protocol: Protocol) -> Table:
    rows = []
    for name, run in runs.items():
        metres, degrees = pose_errors(run, protocol).T
        metres = metres[np.isfinite(metres)]
        row: dict[str, Cell] = {"run": name, "poses": len(degrees), "metric": len(metres)}
        for unit, errors in (("m", metres), ("deg", degrees)):
            for label, share in (("median", 50), ("95%", 95), ("worst", 100)):
                row[f"{label} {unit}"] = float(np.percentile(errors, share)) if len(errors) else None
        rows.append(row)
    note = "Error: of the query's pose relative to its match, over every accepted pose, false loops included"
    return Table("Pose error", rows, [*protocol.describe()[:2], note], decimals=3)


def time_table(runs: Mapping[str, Run]) -> Table:
    stages = dict.fromkeys(stage for run in runs.values() for stage in run.timings["stages"])
    rows: list[dict[str, Cell]] = []
    for name, run in runs.items():
        keyframes = len(run.timeline) - run.timeline.first_own
        totals = {stage: run.timings["stages"].get(stage, {}).get("total_s", 0.0) for stage in stages}
        totals["whole run"] = run.timings["wall_s"]
        means = {stage: 1000 * total / max(keyframes, 1) for stage, total in totals.items()}
        rows.append({"run": name, "keyframes": keyframes, **means})
    note = "Mean wall time over all of a run's keyframes. Stages overlap; the whole run also reads and decodes"
    return Table("Time by stage, in ms a keyframe", rows, [note])
