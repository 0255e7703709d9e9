"""`displace tune`."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from displace_ros.cli import truth_options as options
from displace_ros.cli.console import out, progress
from displace_ros.cli.runs import Assignments
from displace_ros.errors import InputError

if TYPE_CHECKING:
    from displace_ros.evaluation.run_setup import Setup

_MARK = "# Written by `displace tune`"


def tune(
    folder: Annotated[Path, Argument(metavar="RUN", help="The --out folder of a replay or a localize.")],
    path: Annotated[Path, Option("--out", help="The ROS parameter file to write.")],
    precision: Annotated[float, Option(help="The share of loops that must be true.")] = 1.0,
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
    assignments: Assignments = None,
) -> None:
    """Find the settings with the most recall at a precision, and write them for the nodes."""
    from displace_ros.evaluation.run import Run
    from displace_ros.evaluation.trace import FILES, TUNE_CACHE
    from displace_ros.evaluation.tuning.cache import Cache
    from displace_ros.evaluation.tuning.choice import Tuner, claim
    from displace_ros.evaluation.tuning.trials import Trials

    truth = options.TruthOptions(
        pairs, first_number, matrix, aligned, poses, gps, distance, angle, forgive, (gap, gap_s, gap_m)
    )
    if not 0 < precision <= 1:
        raise InputError(f"--precision is a share above 0 and up to 1, such as 0.99; not {precision:g}")
    if path.is_dir() or (path.exists() and not path.read_bytes().startswith(_MARK.encode())):
        raise InputError(f"{path} was not written by `displace tune`, and will not be overwritten")
    with Run.open(folder) as run:
        run.setup = setup = _changed(run.setup, assignments or [])
        frames, own = run.timeline.query_frames, run.timeline.ids[run.timeline.first_own :]
        if frames.start or setup.recognizer.mode == "update":
            raise InputError(f"the run in {folder} changed a map that existed, so it cannot be repeated")
        protocol = truth.protocol([run])
    path.parent.mkdir(parents=True, exist_ok=True)
    outputs = [path, *(folder / name for name in FILES), folder / f"{TUNE_CACHE}-journal"]

    logging.getLogger("displace_ros.recognizer").setLevel(logging.WARNING)  # Or each trial would name the runtime.
    with Cache.open(folder / TUNE_CACHE) as cache, progress("frames, once for each trial", len(frames)) as advance:
        trials = Trials(setup, own.tolist(), cache, outputs, advance)
        tuner = Tuner(protocol, trials.loops)
        chosen = tuner.choose(setup.verifier, precision)
    out.print("\n".join(map(str, tuner.tables(setup.verifier, chosen))))
    if chosen is None:
        raise InputError(
            f"no setting reaches {100 * precision:g}% on the first part; see the false loops in the report of "
            "`displace evaluate`, and give --forgive if they are near misses"
        )
    said = claim(chosen.held_out, precision)
    path.write_text(_parameter_file(replace(setup, verifier=chosen.params), precision, said), "utf-8")
    out.print(f"{said}\nwrote {path}; give it to the launch file as params_file, or to replay as --params-file")


def _changed(setup: "Setup", assignments: list[str]) -> "Setup":
    from displace_ros.param_files import load_params

    recognizer, verifier = (one.model_dump(exclude_unset=True) for one in load_params(None, assignments))
    if {"map_file", "mode"} & recognizer.keys():
        raise InputError("tuning takes map_file and mode from the run")
    return replace(
        setup,
        recognizer=setup.recognizer.model_copy(update=recognizer),
        verifier=setup.verifier.model_copy(update=verifier),
    )


def _parameter_file(setup: "Setup", precision: float, said: str) -> str:
    """The run's settings and the tuned ones. The map and the mode are left to whoever launches."""
    from displace_ros.evaluation.tuning.choice import TUNED
    from displace_ros.param_files import STAGES

    recognizer = setup.recognizer.model_dump(exclude_defaults=True, exclude={"map_file", "mode"})
    verifier = setup.verifier.model_dump(exclude_defaults=True) | setup.verifier.model_dump(include={*TUNED})
    lines = [f"{_MARK} for a precision of {100 * precision:g}%.", f"# {said}"]
    for node, values in zip(STAGES, (recognizer, verifier), strict=True):
        lines += [f"/**/{node}:", "  ros__parameters:"] if values else []
        lines += [f"    {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()]
    return "\n".join(lines) + "\n"
