"""Retrieval alone: an exact search by cosine, under the protocol that scores it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from displace_ros.errors import InputError
from displace_ros.evaluation.protocol import Protocol
from displace_ros.evaluation.run import Run
from displace_ros.evaluation.timeline import Timeline
from displace_ros.evaluation.truth_files import read_array
from displace_ros.retrieve.index import as_float32

BLOCK = 2048
Descriptors = Callable[[np.ndarray], np.ndarray]
"""From a timeline's rows to a table with a descriptor for each, which is 0 where there is none."""


def of_run(run: Run, timeline: Timeline) -> Descriptors:
    def read(rows: np.ndarray) -> np.ndarray:
        found = [run.descriptor(keyframe) for keyframe in timeline.rows[rows]]
        table = np.zeros((len(rows), max((len(one) for one in found if one is not None), default=0)), np.float16)
        for index, one in enumerate(found):
            if one is not None:
                table[index] = one
        return as_float32(table)

    return read


def of_file(path: Path, timeline: Timeline) -> Descriptors:
    """The file has a row for each frame, or for each keyframe. In localizing, the map's come first."""
    table, frames, numbers = read_array(path), timeline.reference_frames.stop, timeline.ids.copy()
    if timeline.localizing:
        numbers[timeline.first_own :] += frames - timeline.query_frames.start
        frames += len(timeline.query_frames)
    if len(table) not in (frames, len(timeline)):
        wanted = f"each of the {frames} frames" + f", or of the {len(timeline)} keyframes" * (frames != len(timeline))
        raise InputError(f"{path} has {len(table)} rows; it needs one for {wanted}")
    places = numbers if len(table) == frames else np.arange(len(table))

    def read(rows: np.ndarray) -> np.ndarray:
        block = np.asarray(table[places[rows]], np.float32)
        if not (finite := np.isfinite(block).all(axis=1)).all():
            raise InputError(f"{path}: row {places[rows][~finite][0]} is not finite")
        return block

    return read


def unit_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows scaled to length 1, and which of them are not 0."""
    table = table.astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", table, table))
    table /= np.where(lengths > 0, lengths, 1)[:, None]
    return table, lengths > 0


def search(
    descriptors: Descriptors, protocol: Protocol, count: int, advance: Callable[[int], object] = lambda _: None
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each scored query, its `count` nearest rows, and the first's similarity.

    It works block by block, so memory does not grow with the recording.
    """
    queries = np.flatnonzero(protocol.scored)
    nearest, best = np.full((len(queries), count), -1), np.full((len(queries), count), -np.inf, np.float32)
    for start in range(0, len(queries), BLOCK):
        part = slice(start, start + BLOCK)
        sought, described = unit_rows(descriptors(queries[part]))
        end = min(queries[part][-1], protocol.timeline.references) if described.any() else 0
        for rows in (np.arange(first, min(first + BLOCK, end)) for first in range(0, end, BLOCK)):
            table, present = unit_rows(descriptors(rows))
            if present.any():
                allowed = protocol.allows(queries[part, None], rows) & present & described[:, None]
                similarity = np.hstack([best[part], np.where(allowed, sought @ table.T, -np.inf)])
                kept = np.argpartition(-similarity, count - 1, axis=1)[:, :count]
                earlier = np.take_along_axis(nearest[part], np.minimum(kept, count - 1), axis=1)
                nearest[part] = np.where(kept < count, earlier, rows[0] + kept - count)
                best[part] = np.take_along_axis(similarity, kept, axis=1)
        advance(start + len(sought))
    order = np.lexsort((nearest, -best))
    return np.take_along_axis(np.where(best > -np.inf, nearest, -1), order, axis=1), best.max(axis=1)
