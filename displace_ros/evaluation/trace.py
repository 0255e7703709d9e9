"""What a run keeps for its report and evaluation. It goes to disk as it comes, in the form that it already has."""

import json
import sqlite3
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from displace_ros.errors import DisplaceError
from displace_ros.evaluation.run_setup import Setup
from displace_ros.geometry import inverse
from displace_ros.inputs.frames import Recording
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Candidates, Judgement, PoseKind, Verdict
from displace_ros.stopwatch import Stopwatch
from displace_ros.verifier import GeometricVerifier
from displace_ros.verify.pairs import Pairs
from displace_ros.view import View

FILES = "trace.db", "timings.json", "report.html", "evaluation.json", "tune.db"
TRACE, TIMINGS, REPORT, EVALUATION, TUNE_CACHE = FILES
VERSION = 1
DRAWN_INLIERS = 40
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE run (facts TEXT);
-- `own` is 0 for a keyframe that the map had before the run, and that became a candidate.
CREATE TABLE keyframes (own, id, stamp_ns, session, travelled_m, x, y, z, result, PRIMARY KEY (own, id));
CREATE TABLE looks (id INTEGER PRIMARY KEY, descriptor BLOB, jpeg BLOB);
CREATE TABLE judgements (query, match, score, reason, inliers, standing, pose_kind, match_T_query BLOB, points BLOB);
"""


@contextmanager
def database(path: Path, **options: Any) -> Iterator[sqlite3.Connection]:
    """A connection whose failures, such as a full disk, are told as the user's errors."""
    try:
        with closing(sqlite3.connect(path, check_same_thread=False, **options)) as sql:
            yield sql
    except sqlite3.Error as error:
        raise DisplaceError(f"{path}: {error}") from error


@contextmanager
def tracing(
    folder: Path, setup: Setup, recognizer: PlaceRecognizer, recordings: Sequence[Recording]
) -> Iterator[GeometricVerifier]:
    """Yield the verifier to run with. The trace counts as finished only if the block ends without an error."""
    for stale in FILES:
        (folder / stale).unlink(missing_ok=True)
    facts: dict[str, Any] = {
        "version": VERSION,
        "setup": setup.to_json(),
        "model_id": recognizer.describer.model_id,
        "first_frame": recognizer.next_id,
        "map_frames": recognizer.map.file.next_keyframe,
        "names": [recording.name for recording in recordings],
        "lengths": list(map(len, recordings)),
    }
    with database(folder / TRACE) as sql:
        sql.executescript(_SCHEMA)
        tracer, start = _Tracer(setup, sql, facts["map_frames"]), time.monotonic()
        yield tracer
        timings = {"wall_s": time.monotonic() - start, "stages": tracer.stages()}
        facts |= {"end_frame": recognizer.next_id, "counts": recognizer.counts}
        facts |= {"map_T_odom": tracer.origins(), "timings": timings}
        sql.execute("INSERT INTO run VALUES (?)", (json.dumps(facts),))
        sql.commit()
    (folder / TIMINGS).write_text(json.dumps(timings, indent=2) + "\n")


class _Tracer(GeometricVerifier):
    def __init__(self, setup: Setup, sql: sqlite3.Connection, map_frames: int) -> None:
        self._traced_pairs, self._sql, self._map_frames = Pairs(), sql, map_frames
        super().__init__(setup.verifier, pairs=self._traced_pairs)
        self._mapping = setup.recognizer.mode == "mapping"
        self._seconds: dict[str, array[float]] = {}
        self._last_poses: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def verify(self, found: Candidates) -> Verdict:
        with (watch := Stopwatch())("verify"):
            verdict = super().verify(found)
        for stage, seconds in (found.stage_s | watch.seconds).items():
            self._seconds.setdefault(stage, array("f")).append(seconds)
        self._keep_query(found, verdict)
        standings = {candidate.view.id: candidate.standing for candidate in found.candidates}
        for judgement in verdict.judgements:
            self._keep_judgement(verdict, judgement, standings[judgement.match.id])
        return verdict

    def stages(self) -> dict[str, dict[str, float]]:
        """The percentiles are over the keyframes for which a stage ran."""
        return {
            stage: {
                "keyframes": len(seconds),
                "total_s": float(np.sum(seconds)),
                "median_ms": 1000 * float(np.median(seconds)),
                "p95_ms": 1000 * float(np.percentile(seconds, 95)),
            }
            for stage, seconds in self._seconds.items()
        }

    def origins(self) -> dict[int, list[list[float]]]:
        """Each session's last correction, which draws its odometry in one piece in the map."""
        return {session: (pose @ inverse(odom)).tolist() for session, (pose, odom) in self._last_poses.items()}

    def _keep_query(self, found: Candidates, verdict: Verdict) -> None:
        query, localized = found.query, verdict.map_T_camera.matrix if verdict.map_T_camera else None
        self._keep_keyframe(True, query, query.odom_T_camera if self._mapping else localized, verdict.reason.value)
        if self._mapping and query.map_T_camera is not None and query.odom_T_camera is not None:
            self._last_poses[query.session] = query.map_T_camera, query.odom_T_camera
        descriptor = None if found.descriptor is None else np.asarray(found.descriptor, "<f2").tobytes()
        jpeg = query.payload and query.payload.jpeg
        self._sql.execute("INSERT INTO looks VALUES (?, ?, ?)", (query.id, descriptor, jpeg))

    def _keep_keyframe(self, own: bool, view: View, pose: np.ndarray | None, result: str) -> None:
        position = [None] * 3 if pose is None else pose[:3, 3].tolist()
        row = own, view.id, view.stamp_ns, view.session, view.travelled_m, *position, result
        self._sql.execute("INSERT OR REPLACE INTO keyframes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _keep_judgement(self, verdict: Verdict, judgement: Judgement, standing: float) -> None:
        match, pose = judgement.match, judgement.match_T_query
        if match.id < self._map_frames:
            self._keep_keyframe(False, match, match.map_T_camera, "")
        kind, matrix = (pose.kind.value, pose.matrix) if pose else (None, None)
        if judgement.accepted and verdict.map_T_camera and match.map_T_camera is not None:
            kind, matrix = PoseKind.METRIC.value, inverse(match.map_T_camera) @ verdict.map_T_camera.matrix
        row = (
            *(verdict.query.id, match.id, judgement.score, judgement.reason.value, judgement.inliers, standing),
            *(kind, None if matrix is None else np.asarray(matrix, "<f8").tobytes()),
            self._points(verdict.query, match) if judgement.inliers else b"",
        )
        self._sql.execute("INSERT INTO judgements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _points(self, query: View, match: View) -> bytes:
        """Some inliers, as x and y in the query and in the match, each a share of its picture's size."""
        matches = self._traced_pairs.matches(query, match)  # Still cached from the verdict.
        shares = np.hstack([matches.query_points / matches.query.size, matches.match_points / matches.match.size])
        return shares[:: len(shares) // DRAWN_INLIERS + 1].astype("<f2").tobytes()
