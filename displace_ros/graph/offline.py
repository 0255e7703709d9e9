"""`displace replay --optimize`."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from displace_ros.errors import InputError
from displace_ros.graph.pose_graph import PoseGraph
from displace_ros.outputs import tum_line
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop, Verdict
from displace_ros.stack_params import OdometryNoise

log = logging.getLogger(__name__)
GROWTH = 1.2
"""Solving whenever the graph has grown by this factor keeps each start near its answer, for six full solves in all."""


def optimized(
    verdicts: Iterable[Verdict], recognizer: PlaceRecognizer, noise: OdometryNoise, folder: Path
) -> Iterator[Verdict]:
    """Pass a run's verdicts on. After the last, save the corrected poses in the map, and write poses.txt."""
    graph, first, solved = PoseGraph(noise), recognizer.next_id, 0
    graph.load(recognizer.map.file, first)
    for verdict in verdicts:
        surveyed = bool(recognizer.map.sessions[verdict.query.session].anchor)
        graph.add(verdict.query, Loop.of(verdict), surveyed)
        if graph.stale and len(graph.vertices) > GROWTH * solved:
            graph.optimize()
            solved = len(graph.vertices)
        yield verdict
    if max(graph.vertices, default=-1) < first:
        raise InputError(
            "--optimize found no keyframe with a pose; it needs --poses, or odometry and the camera's mounting"
        )
    if graph.stale:
        graph.optimize()
    recognizer.correct(graph.corrections())
    _write_poses(graph, first, folder)


def _write_poses(graph: PoseGraph, first: int, folder: Path) -> None:
    """A session that no loop has joined to the map has another origin, and so gets a file of its own."""
    sessions = defaultdict(list)
    for vertex in graph.vertices.values():
        if vertex.id >= first:
            sessions[vertex.session].append(tum_line(vertex.stamp_ns, vertex.map_T_camera))
    for stale in folder.glob("poses_session_*.txt"):
        stale.unlink()
    (folder / "poses.txt").write_text("".join("".join(sessions[one]) for one in filter(graph.is_joined, sessions)))
    for session, lines in sessions.items():
        if not graph.is_joined(session):
            (path := folder / f"poses_session_{session}.txt").write_text("".join(lines))
            log.warning("no metric loop joins session %d to the map; its poses are in %s", session, path)
