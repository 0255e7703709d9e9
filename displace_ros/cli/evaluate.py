"""`displace evaluate`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from displace_ros.cli import truth_options as options
from displace_ros.cli.console import out, progress
from displace_ros.errors import InputError

if TYPE_CHECKING:
    from displace_ros.evaluation.run import Run


def evaluate(
    folders: Annotated[list[Path], Argument(metavar="RUN...", help="The --out folders of runs of one recording.")],
    pairs: options.Pairs = None,
    first_number: options.FirstNumber = 0,
    matrix: options.Matrix = None,
    aligned: options.Aligned = None,
    poses: options.Poses = None,
    gps: options.Gps = None,
    distance: options.Distance = None,
    angle: options.Angle = None,
    forgive: options.Forgive = 0,
    gap: options.GapKeyframes = None,
    gap_s: options.GapSeconds = None,
    gap_m: options.GapMetres = None,
    descriptors: Annotated[list[Path] | None, Option(help="Your own, to compare: a .npy with a row a frame.")] = None,
) -> None:
    """Score runs against truth, and add the result to their reports."""
    from displace_ros.evaluation import retrieval, tables
    from displace_ros.evaluation.report.page import Evaluation, write_report
    from displace_ros.evaluation.run import Run
    from displace_ros.evaluation.scores import score_descriptors, score_run
    from displace_ros.evaluation.trace import EVALUATION

    truth = options.TruthOptions(
        pairs, first_number, matrix, aligned, poses, gps, distance, angle, forgive, (gap, gap_s, gap_m)
    )
    with ExitStack() as stack:
        runs = {name: stack.enter_context(Run.open(folder)) for name, folder in _named(folders).items()}
        protocol = truth.protocol(list(runs.values()))
        sources = {name: retrieval.of_run(run, protocol.timeline) for name, run in runs.items()}
        sources |= {name: retrieval.of_file(path, protocol.timeline) for name, path in _named(descriptors).items()}
        scores = []
        for name, source in sources.items():
            if name in runs:
                _describe_spared(runs[name])
            with progress("searching", int(protocol.scored.sum())) as advance:
                scores.append(score_descriptors(name, source, protocol, advance))
            scores += score_run(name, runs[name], protocol) if name in runs else []
        results = [tables.loop_table(scores, protocol)]
        results += [tables.pose_table(runs, protocol)] if poses else []
        times = tables.time_table(runs)
        out.print("\n".join(map(str, (*results, times))))
        kept = json.dumps([table.to_json() for table in (*results, times)], indent=2) + "\n"
        for run in runs.values():
            (run.folder / EVALUATION).write_text(kept)
            out.print(f"see {write_report(run, Evaluation(protocol, scores, results))}")


def _named(paths: list[Path] | None) -> dict[str, Path]:
    """By their last part, unless that does not tell them apart."""
    short = {path.resolve().name: path for path in paths or []}
    return short if len(short) == len(paths or []) else {str(path): path for path in paths or []}


def _describe_spared(run: "Run") -> None:
    """Retrieval alone is scored on every keyframe, also those for which the gate spared the network."""
    from displace_ros.describe.describer import Describer

    if spared := run.spared():
        describer = Describer.from_params(run.setup.recognizer)
        if describer.model_id != run.model_id:
            raise InputError(f"the model has changed since the run in {run.folder}; replay it")
        with progress("describing what the gate spared", len(spared)) as advance:
            run.describe(spared, describer, advance)
