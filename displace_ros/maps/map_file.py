"""The map's tables, as keyframes and loops."""

import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from displace_ros.camera import Camera
from displace_ros.errors import InputError, MapError
from displace_ros.keyframe import Fix
from displace_ros.maps.database import Access, Database
from displace_ros.results import Loop, Pose, PoseKind
from displace_ros.retrieve.fixed_region import SIZE
from displace_ros.view import Payload, View, spot


@dataclass(frozen=True)
class Session:
    id: int
    source: str
    name: str
    map_frame: int
    fixed: np.ndarray


@dataclass(frozen=True)
class Reference:
    """What is known of a keyframe that can be matched, beside its payload."""

    descriptor: np.ndarray
    quality: np.ndarray
    occlusion: int = 0
    misses: int = 0


class MapFile:
    """Each method that writes is one transaction. `model`, if given, must be the one that described the map."""

    def __init__(self, path: Path | None, access: Access = "read", model: str | None = None) -> None:
        self._db = Database(path, access, model)
        self.name = self._db.name

    def close(self) -> None:
        self._db.close()

    def _select(self, query: str, *values: object) -> Iterator[Any]:
        with self._db.errors():
            yield from self._db.sql.execute(query, values)

    @property
    def model(self) -> str:
        return str(next(self._select("SELECT model FROM map"))[0])

    @property
    def next_keyframe(self) -> int:
        return int(next(self._select("SELECT next_keyframe FROM map"))[0])

    @property
    def projection(self) -> bytes | None:
        """The closed form, as safetensors."""
        return cast("bytes | None", next(self._select("SELECT projection FROM map"))[0])

    @property
    def used_bytes(self) -> int:
        pages, free, size = (
            next(self._select(f"PRAGMA {name}"))[0] for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def names(self) -> dict[int, str]:
        """Of supplied places, by their first keyframe."""
        return dict(self._select("SELECT id, place_name FROM keyframes WHERE place_name IS NOT NULL"))

    def count_keyframes(self, session: int) -> int:
        return int(next(self._select("SELECT count(*) FROM keyframes WHERE session = ?", session))[0])

    def sessions(self) -> dict[int, Session]:
        rows = self._select("SELECT id, source, name, map_frame, fixed FROM sessions ORDER BY id")
        return {row[0]: Session(row[0], row[1], row[2], row[3], _mask(row[4])) for row in rows}

    def keyframes(self) -> Iterator[tuple[View, Fix | None]]:
        """Every keyframe in the order of its id, without its payload."""
        rows = self._select(
            """SELECT k.id, k.session, k.step, first.session, first.step, k.stamp_ns, source, k.frame_id, k.host_id,
                      k.camera, k.odom_T_camera, k.travelled_m, k.map_T_camera, map_frame, k.fix
               FROM places JOIN keyframes k ON k.id = keyframe JOIN keyframes first ON first.id = first_keyframe
               JOIN sessions ON sessions.id = k.session ORDER BY k.id"""
        )
        for id_, session, step, first, at, stamp, source, frame_id, host, camera, odom, path, pose, frame, fix in rows:
            try:
                intrinsics = Camera(**json.loads(camera, object_hook=_with_tuples)) if camera else None
                view = View(id_, session, step, spot(first, at), stamp, source, frame_id, host, intrinsics,
                            _matrix(odom, 4), path, _matrix(pose, 4), frame)  # fmt: skip
                position = Fix(**json.loads(fix)) if fix else None
            except (ValueError, TypeError) as error:
                raise MapError(f"{self.name} is damaged: keyframe {id_} cannot be read") from error
            yield view, position

    def reference_ids(self) -> list[int]:
        return [id_ for (id_,) in self._select("SELECT keyframe FROM refs ORDER BY keyframe")]

    def reference(self, id_: int) -> tuple[Reference, Payload]:
        crc32, misses, occlusion, rows, columns, *blobs = self._one_reference(
            "crc32, misses, occlusion, token_rows, token_columns, "
            "quality, descriptor, tokens, jpeg, depth_png, landmarks",
            id_,
        )
        if _crc32(blobs) != crc32:
            raise MapError(f"{self.name} is damaged: keyframe {id_} fails its checksum")
        quality, descriptor, tokens, jpeg, depth_png, landmarks = blobs
        reference = Reference(np.frombuffer(descriptor, "<f2"), np.frombuffer(quality, "<f4"), occlusion, misses)
        return reference, Payload(
            jpeg, _tokens(rows, columns, tokens), depth_png, np.frombuffer(landmarks, "<f4").reshape(-1, 3)
        )

    def tokens(self, id_: int) -> np.ndarray:
        return _tokens(*self._one_reference("token_rows, token_columns, tokens", id_))

    def _one_reference(self, columns: str, id_: int) -> Any:
        row = next(self._select(f"SELECT {columns} FROM refs WHERE keyframe = ?", id_), None)
        if row is None:
            raise MapError(f"keyframe {id_} has been removed from {self.name}; open the map again")
        return row

    def loops(self) -> Iterator[Loop]:
        rows = self._select("SELECT * FROM loops ORDER BY query")
        for query, match, score, inliers, kind, matrix, covariance, pose_inliers in rows:
            pose = kind and Pose(_square(matrix, 4), _square(covariance, 6), PoseKind(kind), pose_inliers)
            yield Loop(query, match, score, inliers, pose)

    def add_session(self, source: str, name: str, map_frame: int | None = None) -> Session:
        """With no `map_frame`, the session has an origin of its own."""
        with self._db.transaction() as sql:
            id_ = sql.execute("INSERT INTO sessions VALUES (NULL, ?, ?, 0, NULL)", (source, name)).lastrowid or 0
            sql.execute("UPDATE sessions SET map_frame = ? WHERE id = ?", (map_frame or id_, id_))
        return Session(id_, source, name, map_frame or id_, _mask(None))

    def add_keyframe(
        self,
        view: View,
        fix: Fix | None,
        reference: Reference | None,
        place_of: int | None = None,
        place_name: str | None = None,
    ) -> None:
        """With a reference, the keyframe's payload is kept, and it can be matched."""
        row = (view.id, view.session, view.step, view.stamp_ns, view.frame_id, view.host_id, _json(view.camera),
               _blob(view.odom_T_camera), view.travelled_m, _blob(view.map_T_camera), _json(fix),
               place_of, place_name)  # fmt: skip
        with self._db.transaction() as sql:
            sql.execute("INSERT INTO keyframes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            sql.execute("UPDATE map SET next_keyframe = max(next_keyframe, ?)", (view.id + 1,))
            if reference:
                payload = view.content
                small = reference.quality.astype("<f4").tobytes(), reference.descriptor.astype("<f2").tobytes()
                large = (
                    payload.tokens.tobytes(),
                    payload.jpeg,
                    payload.depth_png,
                    payload.landmarks.astype("<f4").tobytes(),
                )
                values = (
                    view.id,
                    _crc32([*small, *large]),
                    0,
                    reference.occlusion,
                    *small,
                    *payload.tokens.shape[:2],
                    *large,
                )
                sql.execute("INSERT INTO refs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
                sql.execute(
                    "UPDATE sessions SET fixed = ? WHERE id = ?", (np.packbits(view.fixed).tobytes(), view.session)
                )

    def delete_reference(self, id_: int) -> None:
        """Its keyframe stays, so its id, stamp and pose can still be looked up."""
        with self._db.transaction() as sql:
            if id_ >= 2**63 or not sql.execute("DELETE FROM refs WHERE keyframe = ?", (id_,)).rowcount:
                raise InputError(f"{self.name} has no reference {id_}")

    def delete_keyframe(self, id_: int) -> None:
        with self._db.transaction() as sql:
            sql.execute("DELETE FROM keyframes WHERE id = ?", (id_,))

    def set_place_of(self, id_: int, other: int) -> None:
        with self._db.transaction() as sql:
            sql.execute("UPDATE keyframes SET place_of = ? WHERE id = ?", (other, id_))

    def set_misses(self, misses: dict[int, int]) -> None:
        with self._db.transaction() as sql:
            sql.executemany("UPDATE refs SET misses = ?2 WHERE keyframe = ?1", misses.items())

    def set_projection(self, projection: bytes) -> None:
        with self._db.transaction() as sql:
            sql.execute("UPDATE map SET projection = ?", (projection,))

    def reserve_ids_below(self, next_keyframe: int) -> None:
        with self._db.transaction() as sql:
            sql.execute("UPDATE map SET next_keyframe = ? WHERE next_keyframe < ?", (next_keyframe, next_keyframe))

    def add_loop(self, loop: Loop) -> None:
        pose = loop.match_T_query
        posed = (pose.kind.value, _blob(pose.matrix), _blob(pose.covariance), pose.inliers) if pose else (None,) * 4
        with self._db.transaction() as sql:
            row = loop.query, loop.match, loop.score, loop.inliers, *posed
            sql.execute("INSERT INTO loops VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def move(self, views: Iterable[View], sessions: Iterable[Session] = ()) -> None:
        """Store new map poses, and the frames that they are now in."""
        with self._db.transaction() as sql:
            sql.executemany(
                "UPDATE keyframes SET map_T_camera = ? WHERE id = ?", [(_blob(v.map_T_camera), v.id) for v in views]
            )
            sql.executemany("UPDATE sessions SET map_frame = ? WHERE id = ?", [(s.map_frame, s.id) for s in sessions])

    def remove_session(self, id_: int) -> None:
        """Remove a session with its keyframes and their loops. Its ids are never used again."""
        if id_ not in (sessions := self.sessions()):
            raise MapError(f"{self.name} has no session {id_}; it has {', '.join(map(str, sessions)) or 'none'}")
        with self._db.transaction() as sql:
            sql.execute("DELETE FROM sessions WHERE id = ?", (id_,))
        with self._db.errors():
            self._db.sql.execute("VACUUM")

    def check(self) -> None:
        """Read everything, and raise a MapError at the first fault."""
        if fault := next(self._select("PRAGMA foreign_key_check"), None):
            raise MapError(f"{self.name} is damaged: row {fault[1]} of {fault[0]} refers to nothing")
        if (fault := next(self._select("PRAGMA integrity_check(1)"))[0]) != "ok":
            raise MapError(f"{self.name} is damaged: {fault.splitlines()[-1]}")
        list(self.keyframes())
        list(self.loops())
        for id_ in self.reference_ids():
            self.reference(id_)


def _crc32(blobs: Iterable[bytes]) -> int:
    return zlib.crc32(b"".join(blobs))


def _json(value: Camera | Fix | None) -> str | None:
    return None if value is None else json.dumps(asdict(value))


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _blob(matrix: np.ndarray | None) -> bytes | None:
    return None if matrix is None else matrix.astype("<f8").tobytes()


def _square(blob: bytes, size: int) -> np.ndarray:
    return np.frombuffer(blob, "<f8").reshape(size, size)


def _matrix(blob: bytes | None, size: int) -> np.ndarray | None:
    return None if blob is None else _square(blob, size)


def _tokens(rows: int, columns: int, blob: bytes) -> np.ndarray:
    return np.frombuffer(blob, np.int8).reshape(rows, columns, -1)


def _mask(blob: bytes | None) -> np.ndarray:
    return np.unpackbits(np.frombuffer(blob or b"\0", np.uint8), count=SIZE[0] * SIZE[1]).reshape(SIZE[::-1]) > 0
