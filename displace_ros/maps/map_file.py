"""The map's tables, as sessions, keyframes and loops."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import cast

import numpy as np

from displace_ros.errors import MapError
from displace_ros.keyframe import Fix
from displace_ros.maps.columns import (
    camera_from,
    camera_text,
    mask_from,
    matrix_blob,
    matrix_from,
    pose_columns,
    pose_from,
)
from displace_ros.maps.database import Access, Database
from displace_ros.maps.reference_tables import IN_LIST, Reference, ReferenceTables, insert_reference
from displace_ros.results import Loop, Pose, PoseKind
from displace_ros.view import View

LATEST_VISITS = 400
"""The keyframes that `spots_of` looks at, so that the thousandth lap costs no more than the fortieth."""


@dataclass(frozen=True)
class Session:
    id: int
    source: str
    name: str
    map_frame: int
    fixed: np.ndarray
    anchor: str = ""
    """The TF frame that a survey took its poses from."""


class MapFile(ReferenceTables):
    """Each method that writes is one transaction. `model`, if given, must be the one that described the map."""

    def __init__(self, path: Path | None, access: Access = "read", model: str | None = None) -> None:
        super().__init__(Database(path, access, model))
        self._select, self._value, self._writing = self.database.select, self.database.value, self.database.transaction

    def close(self) -> None:
        self.database.close()

    @property
    def model(self) -> str:
        return str(self._value("SELECT model FROM map"))

    @property
    def next_keyframe(self) -> int:
        return int(self._value("SELECT next_keyframe FROM map"))

    @property
    def used_bytes(self) -> int:
        pages, free, size = (self._value(f"PRAGMA {name}") for name in ("page_count", "freelist_count", "page_size"))
        return int((pages - free) * size)

    def fitted(self, name: str) -> bytes | None:
        """The closed form's `projection` or the gate's `words`, as safetensors."""
        return cast("bytes | None", self._value("SELECT data FROM fitted WHERE name = ?", name))

    def names(self) -> dict[int, str]:
        """Of supplied places, by their first keyframe."""
        return dict(sorted(self._select("SELECT id, place_name FROM keyframes WHERE place_name IS NOT NULL")))

    def count_keyframes(self, session: int) -> int:
        return int(self._value("SELECT count(*) FROM keyframes WHERE session = ?", session))

    def last_keyframe(self) -> int:
        return int(self._value("SELECT ifnull(max(id), -1) FROM keyframes"))

    def last_posed(self, session: int) -> int | None:
        query = "SELECT max(id) FROM keyframes INDEXED BY keyframes_posed WHERE session = ? AND map_position NOT NULL"
        return cast("int | None", self._value(query, session))

    def sessions(self) -> dict[int, Session]:
        rows = self._select("SELECT id, source, name, map_frame, fixed, anchor FROM sessions ORDER BY id")
        return {row[0]: Session(row[0], row[1], row[2], row[3], mask_from(row[4]), row[5]) for row in rows}

    def keyframes(self, since: int = 0) -> Iterator[tuple[View, Fix | None]]:
        """Every keyframe from that id on, in order, without its payload."""
        return self._keyframes("k.id >= ?", since)

    def keyframe(self, id_: int) -> View | None:
        return next((view for view, _ in self._keyframes("k.id = ?", id_)), None) if abs(id_) < 2**63 else None

    def keyframes_of(self, sessions: Collection[int], since: int = 0) -> list[View]:
        return [view for view, _ in self._keyframes(f"session {IN_LIST} AND k.id >= ?", _list(sessions), since)]

    def sessions_of(self, ids: Collection[int]) -> list[int]:
        return self._column(f"SELECT DISTINCT session FROM keyframes WHERE id {IN_LIST}", _list(ids))

    def _keyframes(self, condition: str, *values: object) -> Iterator[tuple[View, Fix | None]]:
        rows = self._select(
            f"""SELECT k.id, session, step, place, stamp_ns, source, frame_id, host_id, camera, odom_position,
                       odom_rotation, travelled_m, map_position, map_rotation, map_frame, fix
                FROM keyframes k JOIN sessions s ON s.id = session WHERE {condition} ORDER BY k.id""",
            *values,
        )
        for row in rows:
            try:
                poses = pose_from(*row[9:11]), row[11], pose_from(*row[12:14]), row[14]
                view = View(*row[:8], camera_from(row[8]), *poses)  # type: ignore[call-arg]
                fix = Fix(*np.frombuffer(row[15], "<f8").tolist()) if row[15] else None
            except (ValueError, TypeError) as error:
                raise MapError(f"{self.name} is damaged: keyframe {row[0]} cannot be read") from error
            yield view, fix

    def spots_of(self, first_place: int, last_place: int) -> list[int]:
        """Where keyframes that have one of these places were taken."""
        query = "SELECT spot FROM keyframes WHERE place BETWEEN ? AND ? ORDER BY id DESC LIMIT ?"
        return self._column(query, first_place, last_place, LATEST_VISITS)

    def places_at(self, spots: Collection[int]) -> list[int]:
        return self._column(f"SELECT DISTINCT place FROM keyframes WHERE spot {IN_LIST}", _list(spots))

    def references_in(self, places: Collection[int]) -> list[int]:
        query = f"SELECT id FROM keyframes JOIN refs ON keyframe = id WHERE place {IN_LIST} ORDER BY id"
        return self._column(query, _list(places))

    def _column(self, query: str, *values: object) -> list[int]:
        return [value for (value,) in self._select(query, *values)]

    def loops(self, since: int = 0) -> Iterator[Loop]:
        """Those of the queries from that id on."""
        rows = self._select("SELECT * FROM loops WHERE query >= ? ORDER BY query", since)
        for query, match, score, inliers, kind, matrix, covariance, pose_inliers in rows:
            pose = kind and Pose(matrix_from(matrix), matrix_from(covariance, 6), PoseKind(kind), pose_inliers)
            yield Loop(query, match, score, inliers, pose)

    def add_session(self, source: str, name: str, map_frame: int | None = None, anchor: str = "") -> Session:
        """With no `map_frame`, the session has an origin of its own."""
        with self._writing() as sql:
            row = source, name, anchor
            id_ = sql.execute("INSERT INTO sessions VALUES (NULL, ?, ?, 0, ?, NULL)", row).lastrowid or 0
            sql.execute("UPDATE sessions SET map_frame = ? WHERE id = ?", (map_frame or id_, id_))
        return Session(id_, source, name, map_frame or id_, mask_from(None), anchor)

    def add_keyframe(
        self,
        view: View,
        fix: Fix | None,
        reference: Reference | None,
        place_of: int | None = None,
        place_name: str | None = None,
    ) -> None:
        """With a reference, the keyframe's payload is kept, and it can be matched."""
        positions, rotations = zip(pose_columns(view.odom_T_camera), pose_columns(view.map_T_camera), strict=True)
        row = (view.id, view.session, view.step, view.place, view.travelled_m, *positions,
               matrix_blob(np.array(astuple(fix))) if fix else None, *rotations, view.stamp_ns, view.frame_id,
               view.host_id, camera_text(view.camera), place_of, place_name)  # fmt: skip
        with self._writing() as sql:
            sql.execute(f"INSERT INTO keyframes VALUES ({', '.join('?' * len(row))})", row)
            sql.execute("UPDATE map SET next_keyframe = max(next_keyframe, ?)", (view.id + 1,))
            if reference:
                insert_reference(sql, view.id, reference, view.content)
                fixed = np.packbits(view.fixed).tobytes()
                sql.execute("UPDATE sessions SET fixed = ? WHERE id = ?", (fixed, view.session))

    def delete_keyframe(self, id_: int) -> None:
        with self._writing() as sql:
            sql.execute("DELETE FROM keyframes WHERE id = ?", (id_,))

    def set_place_of(self, id_: int, other: View) -> None:
        with self._writing() as sql:
            sql.execute("UPDATE keyframes SET place_of = ?, place = ? WHERE id = ?", (other.id, other.place, id_))

    def set_fitted(self, name: str, data: bytes) -> None:
        with self._writing() as sql:
            sql.execute("REPLACE INTO fitted VALUES (?, ?)", (name, data))

    def reserve_ids_below(self, next_keyframe: int) -> None:
        with self._writing() as sql:
            sql.execute("UPDATE map SET next_keyframe = ? WHERE next_keyframe < ?", (next_keyframe, next_keyframe))

    def add_loop(self, loop: Loop, place: int) -> None:
        """The query gets that place."""
        posed: tuple[object, ...] = (None,) * 4
        if pose := loop.match_T_query:
            posed = pose.kind.value, matrix_blob(pose.matrix), matrix_blob(pose.covariance), pose.inliers
        with self._writing() as sql:
            row = loop.query, loop.match, loop.score, loop.inliers, *posed
            sql.execute("INSERT INTO loops VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
            sql.execute("UPDATE keyframes SET place = ? WHERE id = ?", (place, loop.query))

    def move(self, views: Iterable[View], sessions: Iterable[Session] = ()) -> None:
        """Store new map poses, and the frames that they are now in."""
        with self._writing() as sql:
            poses = [(*pose_columns(view.map_T_camera), view.id) for view in views]
            sql.executemany("UPDATE keyframes SET map_position = ?, map_rotation = ? WHERE id = ?", poses)
            sql.executemany("UPDATE sessions SET map_frame = ? WHERE id = ?", [(s.map_frame, s.id) for s in sessions])

    def remove_session(self, id_: int) -> None:
        """Remove a session with its keyframes and their loops. Its ids are never used again."""
        if id_ not in (sessions := self.sessions()):
            raise MapError(f"{self.name} has no session {id_}; it has {', '.join(map(str, sessions)) or 'none'}")
        with self._writing() as sql:
            sql.execute("DELETE FROM sessions WHERE id = ?", (id_,))
            sql.execute(
                "UPDATE keyframes AS k SET place = p.place FROM places p WHERE keyframe = id AND k.place != p.place"
            )
        with self.database.errors():
            self.database.sql.execute("VACUUM")

    def check(self) -> None:
        """Read everything, and raise a MapError at the first fault."""
        if fault := next(self._select("PRAGMA foreign_key_check"), None):
            raise MapError(f"{self.name} is damaged: row {fault[1]} of {fault[0]} refers to nothing")
        if (fault := self._value("PRAGMA integrity_check(1)")) != "ok":
            raise MapError(f"{self.name} is damaged: {fault.splitlines()[-1]}")
        for rows in (self.keyframes(), self.loops()):
            for _ in rows:
                pass
        self.check_references()


def _list(numbers: Collection[int]) -> str:
    return json.dumps(list(numbers))
