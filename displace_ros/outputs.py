"""The text files that runs and maps are written to."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from displace_ros.geometry import to_xyz_quaternion
from displace_ros.results import Judgement, Verdict
from displace_ros.view import View

LOOP_HEADER = "query,match,score,accepted,reason,inliers,query_stamp,match_stamp,pose,tx,ty,tz,qx,qy,qz,qw,found_by"


def seconds(stamp_ns: int) -> str:
    return "{}.{:09d}".format(*divmod(stamp_ns, 10**9))


def pose_fields(a_T_b: np.ndarray) -> list[str]:
    return [f"{value:.7f}" for value in to_xyz_quaternion(a_T_b)]


def tum_line(stamp_ns: int, a_T_b: np.ndarray) -> str:
    return " ".join([seconds(stamp_ns), *pose_fields(a_T_b)]) + "\n"


def write_run(verdicts: Iterable[Verdict], counts: Mapping[str, int], folder: Path, localizing: bool) -> dict[str, Any]:
    """Write each verdict as it comes, then the summary, which is returned. Only a finished run has a summary."""
    for stale in ("summary.json", "poses.txt"):
        (folder / stale).unlink(missing_ok=True)
    reasons: Counter[str] = Counter()
    poses: dict[int, str] = {}
    with (
        (folder / "loops.csv").open("w", newline="") as loops_file,
        (folder / "keyframes.csv").open("w", newline="") as keyframes_file,
    ):
        loops, keyframes = csv.writer(loops_file, lineterminator="\n"), csv.writer(keyframes_file, lineterminator="\n")
        loops.writerow(LOOP_HEADER.split(","))
        keyframes.writerow(["frame", "stamp", "session", "result"])
        for verdict in verdicts:
            query = verdict.query
            loops.writerows(_loop_row(query, judgement) for judgement in verdict.judgements)
            keyframes.writerow([query.id, seconds(query.stamp_ns), query.session, verdict.reason.value])
            reasons[verdict.reason.value] += 1
            if verdict.map_T_camera:
                poses[query.stamp_ns] = tum_line(query.stamp_ns, verdict.map_T_camera.matrix)
    if localizing:
        (folder / "poses.txt").write_text("".join(poses.values()))
    summary: dict[str, Any] = {name: counts[name] for name in ("frames", "undecodable", "keyframes")}
    summary["network_spared"] = counts["spared"]
    summary |= {"loops": reasons.pop("accepted", 0), "refused": dict(reasons.most_common())}
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    return summary


def _loop_row(query: View, judgement: Judgement) -> list[object]:
    match, pose = judgement.match, judgement.match_T_query
    verdict = f"{judgement.score:.12f}", int(judgement.accepted), judgement.reason.value, judgement.inliers
    posed = [pose.kind.value, *pose_fields(pose.matrix)] if pose else ["none", *[""] * 7]
    return [
        query.id,
        match.id,
        *verdict,
        seconds(query.stamp_ns),
        seconds(match.stamp_ns),
        *posed,
        judgement.found_by.value,
    ]
