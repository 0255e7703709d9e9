"""A finished run, read back from its folder."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from displace_ros.describe.describer import Describer
from displace_ros.errors import InputError
from displace_ros.evaluation.run_setup import Setup
from displace_ros.evaluation.timeline import KEYFRAME, Timeline
from displace_ros.evaluation.trace import TRACE, VERSION, database
from displace_ros.geometry import transform
from displace_ros.lookahead import describing_threads
from displace_ros.maps.map_file import MapFile
from displace_ros.results import PoseKind, Reason
from displace_ros.view import NO_TOKENS, Payload

JUDGEMENT = np.dtype(
    {
        "names": ["rowid", "query", "match", "score", "reason", "inliers", "standing"],
        "formats": ["i8", "i8", "i8", "f8", "O", "i8", "f8"],
    }
)


class Run:
    def __init__(self, folder: Path, sql: sqlite3.Connection, stack: ExitStack) -> None:
        self.folder, self._sql, self._stack = folder, sql, stack
        kept = sql.execute("SELECT facts FROM run").fetchone()
        self._facts: dict[str, Any] = json.loads(kept[0]) if kept else {}
        if self._facts.get("version") != VERSION:
            raise InputError(f"the run in {folder} did not finish, or is another version's; replay it")
        self.setup = Setup.from_json(self._facts["setup"])
        self.input_names: list[str] = self._facts["names"]
        self.model_id: str = self._facts["model_id"]
        self.counts: dict[str, int] = self._facts["counts"]
        self.timings: dict[str, Any] = self._facts["timings"]
        self.judgements = self._table("judgements ORDER BY rowid", JUDGEMENT)
        self.timeline = self._timeline()
        """Of the map's earlier keyframes it has only those that became candidates."""

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Iterator["Run"]:
        if not (folder / TRACE).is_file():
            raise InputError(f"{folder} has no {TRACE}; give the --out folder of `displace replay` or `localize`")
        with ExitStack() as stack:
            yield cls(folder, stack.enter_context(database(folder / TRACE)), stack)

    def _table(self, source: str, dtype: np.dtype) -> np.ndarray:
        return np.fromiter(self._sql.execute(f"SELECT {', '.join(dtype.names or ())} FROM {source}"), dtype)

    def _timeline(self) -> Timeline:
        facts, rows = self._facts, self._table("keyframes ORDER BY own, id", KEYFRAME)
        for session, map_T_odom in facts["map_T_odom"].items():
            own = rows["own"] & (rows["session"] == int(session))
            moved = transform(np.array(map_T_odom), np.column_stack([rows[axis][own] for axis in "xyz"]))
            rows["x"][own], rows["y"][own], rows["z"][own] = moved.T
        localizing, frames = self.setup.recognizer.mode != "mapping", range(facts["first_frame"], facts["end_frame"])
        starts = frames.start + np.cumsum([0, *facts["lengths"][:-1]])
        references = range(facts["map_frames"] if localizing else frames.stop)
        return Timeline(rows, localizing, frames, references, tuple(starts.tolist()))

    def whole_timeline(self) -> Timeline:
        """With every keyframe that the map had before the run."""
        if not self._facts["map_frames"]:
            return self.timeline
        earlier = [
            (False, view.id, view.stamp_ns, view.session, view.travelled_m, *_position(view.map_T_camera), "")
            for view, _ in self._map.keyframes()
            if view.id < self._facts["map_frames"]
        ]
        seen, own = np.split(self.timeline.rows, [self.timeline.first_own])
        if not {*seen[["id", "stamp_ns"]].tolist()} <= {row[1:3] for row in earlier}:
            raise InputError(f"{self._map.name} no longer holds the keyframes that {self.folder} used; run it again")
        return replace(self.timeline, rows=np.concatenate([np.array(earlier, KEYFRAME), own]))

    @cached_property
    def _map(self) -> MapFile:
        return self._stack.enter_context(closing(MapFile(Path(self.setup.recognizer.map_file))))

    @cached_property
    def _map_references(self) -> set[int]:
        return set(self._map.reference_ids())

    def jpeg(self, keyframe: np.void) -> bytes | None:
        """Of a timeline's row. None for a picture that shows nothing, or that the map has evicted."""
        if keyframe["own"]:
            return self._own("jpeg", keyframe["id"])
        return self._map.reference(int(keyframe["id"]))[1].jpeg if keyframe["id"] in self._map_references else None

    def descriptor(self, keyframe: np.void) -> np.ndarray | None:
        """Also None where the network was spared."""
        if keyframe["own"]:
            return np.frombuffer(blob, "<f2") if (blob := self._own("descriptor", keyframe["id"])) else None
        if keyframe["id"] not in self._map_references:
            return None
        return self._map.reference(int(keyframe["id"]))[0].descriptor

    def _own(self, column: str, id_: int) -> bytes | None:
        found = self._sql.execute(f"SELECT {column} FROM looks WHERE id = ?", (int(id_),)).fetchone()
        return found[0] if found else None

    def spared(self) -> list[int]:
        """The frames that have a picture and no descriptor, because the gate spared the network."""
        rows = self._sql.execute("SELECT id FROM looks WHERE typeof(descriptor) = 'null' AND typeof(jpeg) = 'blob'")
        return [id_ for (id_,) in rows]

    def describe(self, ids: Sequence[int], describer: Describer, advance: Callable[[int], object]) -> None:
        """Make up for spared keyframes from their stored pictures, on several cores or in a GPU's batches."""
        threads, size = describing_threads(describer, self.setup.recognizer.threads), max(describer.batch_size, 4)
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(ids), threads * size):
                chosen = ids[start : start + threads * size]
                pictures = [Payload(self._own("jpeg", id_) or b"", NO_TOKENS).picture() for id_ in chosen]
                batches = (pictures[at : at + size] for at in range(0, len(chosen), size))
                described = chain.from_iterable(pool.map(describer.describe_many, batches))
                rows = zip((seen.descriptor.astype("<f2").tobytes() for seen in described), chosen, strict=True)
                with self._sql:
                    self._sql.executemany("UPDATE looks SET descriptor = ? WHERE id = ?", rows)
                advance(start + len(chosen))

    @cached_property
    def accepted(self) -> np.ndarray:
        return self.judgements[self.judgements["reason"] == Reason.ACCEPTED.value]

    def inlier_points(self, judgement: np.void) -> np.ndarray:
        """(n, 4): x and y in the query and in the match, as shares of each picture's size."""
        (blob,) = self._sql.execute("SELECT points FROM judgements WHERE rowid = ?", (int(judgement["rowid"]),))
        return np.frombuffer(blob[0], "<f2").reshape(-1, 4).astype(float)

    def loop_poses(self) -> Iterator[tuple[int, int, PoseKind, np.ndarray]]:
        """(query, match, kind, match_T_query) of each accepted loop that has a pose."""
        rows = self._sql.execute(
            "SELECT query, match, pose_kind, match_T_query FROM judgements WHERE reason = ? AND pose_kind NOT NULL",
            (Reason.ACCEPTED.value,),
        )
        for query, match, kind, matrix in rows:
            yield query, match, PoseKind(kind), np.frombuffer(matrix, "<f8").reshape(4, 4)


def _position(pose: np.ndarray | None) -> list[float]:
    return [np.nan] * 3 if pose is None else pose[:3, 3].tolist()
