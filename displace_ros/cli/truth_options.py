"""The options that give truth and the protocol, which `evaluate` and `tune` share."""

import filecmp
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from displace_ros.errors import InputError

if TYPE_CHECKING:
    from displace_ros.evaluation.protocol import Protocol
    from displace_ros.evaluation.run import Run
    from displace_ros.evaluation.timeline import Timeline
    from displace_ros.evaluation.truth import Truth

_MOST = 10**9
Pairs = Annotated[Path | None, Option("--pairs", help="Truth: a list of `query match` frame numbers.")]
FirstNumber = Annotated[int, Option("--first-number", min=0, max=_MOST, help="What --pairs calls frame 0.")]
Matrix = Annotated[Path | None, Option("--matrix", help="Truth: 0 and 1, as text, .npy, .mat or a picture.")]
Aligned = Annotated[
    int | None, Option("--aligned", min=0, max=_MOST, help="Truth: the same index in each input, within this many.")
]
Poses = Annotated[list[Path] | None, Option("--poses", help="Truth: a trajectory of the optical frame.")]
Gps = Annotated[list[Path] | None, Option("--gps", help="Truth: a table of stamp, latitude and longitude.")]
Distance = Annotated[float | None, Option("--distance", min=0, help="With --poses or --gps: one place, in metres.")]
Angle = Annotated[float | None, Option("--angle", min=0, max=180, help="And in degrees of heading; else any.")]
Forgive = Annotated[int, Option("--forgive", min=0, max=_MOST, help="A miss by so many frames is not false.")]
GapKeyframes = Annotated[int | None, Option("--gap", min=0, max=_MOST, help="The loop gap; else the run's own.")]
GapSeconds = Annotated[float | None, Option("--gap-s", min=0, max=_MOST, help="The loop gap in seconds.")]
GapMetres = Annotated[float | None, Option("--gap-m", min=0, max=_MOST, help="The loop gap in metres.")]


@dataclass(frozen=True)
class TruthOptions:
    pairs: Path | None
    first_number: int
    matrix: Path | None
    aligned: int | None
    poses: list[Path] | None
    gps: list[Path] | None
    distance_m: float | None
    angle_deg: float | None
    forgive: int
    gap: tuple[int | None, float | None, float | None]

    def __post_init__(self) -> None:
        if sum(map(bool, (self.pairs, self.matrix, self.aligned is not None, self.poses, self.gps))) != 1:
            raise InputError("give the truth as one of --pairs, --matrix, --aligned, --poses and --gps")
        if (self.poses or self.gps) and self.distance_m is None:
            raise InputError("give --distance: how many metres apart two keyframes of one place may be")
        if not (self.poses or self.gps) and (self.distance_m, self.angle_deg) != (None, None):
            raise InputError("--distance and --angle go with --poses or --gps")
        if self.first_number and not self.pairs:
            raise InputError("--first-number goes with --pairs")
        if not all(math.isfinite(value or 0) for value in (self.distance_m, self.angle_deg, *self.gap)):
            raise InputError("--distance, --angle and the gaps must be finite numbers")

    def protocol(self, runs: Sequence["Run"]) -> "Protocol":
        """Unless a gap is given, it is the widest that a run kept."""
        from displace_ros.evaluation.protocol import Gap, Protocol
        from displace_ros.evaluation.scores import common_timeline

        timeline, shared = common_timeline(runs)
        keyframes, seconds, metres = self.gap
        if self.gap == (None, None, None):
            own = [run.setup.recognizer for run in runs]
            keyframes, seconds = max(p.min_loop_gap for p in own), max(p.min_loop_gap_s for p in own)
            metres = max(p.min_loop_gap_m for p in own) * bool(timeline.rows["travelled_m"].any())
        gap = Gap(keyframes or 0, seconds or 0, metres or 0)
        truth = self._truth(timeline)
        driven_by = [run.setup.poses for run in runs if run.setup.poses and run.setup.poses.is_file()]
        if any(filecmp.cmp(one, path.expanduser(), shallow=False) for one in driven_by for path in self.poses or []):
            truth = replace(truth, text=f"{truth.text}. A run had this file as its odometry, which flatters it")
        return Protocol(timeline, truth, gap, self.forgive, shared)

    def _truth(self, timeline: "Timeline") -> "Truth":
        from displace_ros.evaluation import gps, truth, truth_files

        if self.pairs:
            return truth_files.read_pairs(self.pairs, timeline, self.first_number)
        if self.matrix:
            return truth_files.read_matrix(self.matrix, timeline)
        if self.aligned is not None:
            return truth.aligned(timeline, self.aligned)
        read, paths = (truth_files.read_poses, self.poses) if self.poses else (gps.read_gps, self.gps or [])
        return read(paths, timeline, self.distance_m or 0, 180 if self.angle_deg is None else self.angle_deg)
