"""The tables that hold references: their pictures, descriptors and standing."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from zstandard import ZstdError

from displace_ros.errors import InputError, MapError
from displace_ros.inputs.quality import FEATURES
from displace_ros.maps.columns import tokens_blob, tokens_from
from displace_ros.maps.database import Database
from displace_ros.retrieve.catalogue import ROW
from displace_ros.retrieve.corners import CORNER, NO_CORNERS
from displace_ros.view import Payload

MEMBER = np.dtype([
    ("id", "i8"), ("spot", "i8"), ("place", "i8"), ("misses", "i4"), ("occlusion", "u1"), ("quality", "<f4", FEATURES)
])  # fmt: skip
IN_LIST = "IN (SELECT value FROM json_each(?))"
_BLOBS = "corners, tokens, jpeg, depth_png, landmarks"
_UNKNOWN = np.full(3, np.nan, "<f8").tobytes()


@dataclass(frozen=True)
class Reference:
    """What is known of a keyframe that can be matched, beside its payload."""

    descriptor: np.ndarray
    quality: np.ndarray
    occlusion: int = 0
    corners: np.ndarray = field(default_factory=lambda: NO_CORNERS)


class ReferenceTables:
    """The part of `MapFile` that is about references."""

    def __init__(self, database: Database) -> None:
        self.database, self.name = database, database.name

    def reference_ids(self) -> list[int]:
        return [id_ for (id_,) in self.database.select("SELECT keyframe FROM refs ORDER BY keyframe")]

    def count_references(self) -> int:
        return int(self.database.value("SELECT count(*) FROM refs"))

    def catalogue_rows(self) -> Iterator[np.ndarray]:
        """In chunks, so that a million rows are never Python objects at once."""
        query = """SELECT k.id, session, spot, place, travelled_m, ifnull(odom_position, ?1), map_frame,
                          ifnull(map_position, ?1), ifnull(fix, ?1)
                   FROM refs CROSS JOIN keyframes k ON k.id = keyframe CROSS JOIN sessions s ON s.id = session
                   ORDER BY keyframe"""
        with self.database.errors():
            cursor = self.database.sql.execute(query, (_UNKNOWN,))
            while rows := cursor.fetchmany(2000):
                yield _records(rows, ROW)

    def members(self, ids: np.ndarray) -> np.ndarray:
        return self._members(f"id {IN_LIST}", json.dumps(ids.tolist()))

    def members_of(self, place: int) -> np.ndarray:
        return self._members("place = ?", place)

    def _members(self, condition: str, value: object) -> np.ndarray:
        columns = ", ".join(MEMBER.names or ())
        query = f"SELECT {columns} FROM keyframes JOIN refs ON keyframe = id WHERE {condition} ORDER BY id"
        return _records(list(self.database.select(query, value)), MEMBER)

    def descriptors(self, ids: np.ndarray) -> np.ndarray:
        """Of references whose ids ascend, as float16."""
        found, descriptors = read_descriptors(self.database, ids)
        if len(found) < len(ids):
            raise self._removed(int(np.setdiff1d(ids, found)[0]))
        return descriptors

    def payload(self, id_: int) -> Payload:
        crc32, rows, columns, *blobs = self._picture(f"crc32, token_rows, token_columns, {_BLOBS}", id_)
        if _crc32(blobs) != crc32:
            raise _damaged(self.name, id_)
        _, tokens, jpeg, depth_png, points = blobs
        landmarks = np.frombuffer(points, "<f4").reshape(-1, 3)
        return Payload(jpeg, self._tokens(id_, rows, columns, tokens), depth_png, landmarks)

    def reference(self, id_: int) -> tuple[Reference, Payload]:
        payload, ids = self.payload(id_), np.array([id_])
        member = self.members(ids)[0]
        corners, _ = self.corners(id_)
        return Reference(self.descriptors(ids)[0], member["quality"], int(member["occlusion"]), corners), payload

    def tokens(self, id_: int) -> np.ndarray:
        return self._tokens(id_, *self._picture("token_rows, token_columns, tokens", id_))

    def _tokens(self, id_: int, rows: int, columns: int, blob: bytes) -> np.ndarray:
        try:
            return tokens_from(rows, columns, blob)
        except (ValueError, ZstdError) as error:
            raise _damaged(self.name, id_) from error

    def corners(self, id_: int) -> tuple[np.ndarray, tuple[int, int]]:
        """With the rows and columns of the picture's patch grid."""
        blob, rows, columns = self._picture("corners, token_rows, token_columns", id_)
        return np.frombuffer(blob, CORNER), (rows, columns)

    def _picture(self, columns: str, id_: int) -> Any:
        query = f"SELECT {columns} FROM refs JOIN pictures ON id = picture WHERE keyframe = ?"
        if (row := next(self.database.select(query, id_), None)) is None:
            raise self._removed(id_)
        return row

    def _removed(self, id_: int) -> MapError:
        return MapError(f"keyframe {id_} has been removed from {self.name}; open the map again")

    def check_references(self) -> None:
        for (id_,) in self.database.select("SELECT min(keyframe) FROM refs GROUP BY picture"):
            self.payload(id_)
        for ids in batches(np.array(self.reference_ids(), np.int64)):
            self.descriptors(ids)

    def delete_reference(self, id_: int) -> None:
        """Its keyframe stays, so its id, stamp and pose can still be looked up."""
        with self.database.transaction() as sql:
            if id_ >= 2**63 or not sql.execute("DELETE FROM refs WHERE keyframe = ?", (id_,)).rowcount:
                raise InputError(f"{self.name} has no reference {id_}")

    def set_misses(self, misses: dict[int, int]) -> None:
        if misses:
            with self.database.transaction() as sql:
                sql.executemany("UPDATE refs SET misses = ? WHERE keyframe = ?", [(n, k) for k, n in misses.items()])


def insert_reference(sql: sqlite3.Connection, id_: int, reference: Reference, payload: Payload) -> None:
    points, descriptor = payload.landmarks.astype("<f4").tobytes(), reference.descriptor.astype("<f2").tobytes()
    blobs = reference.corners.tobytes(), tokens_blob(payload.tokens), payload.jpeg, payload.depth_png, points
    picture = id_, _crc32(blobs), *payload.tokens.shape[:2], *blobs
    sql.execute("INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", picture)
    row = id_, id_, reference.occlusion, reference.quality.astype("<f4").tobytes()
    sql.execute("INSERT INTO refs VALUES (?, ?, 0, ?, ?)", row)
    sql.execute("INSERT INTO descriptors VALUES (?, ?, ?)", (id_, zlib.crc32(descriptor), descriptor))


def read_descriptors(database: Database, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return those of the ids that are still references, ascending, and their descriptors as float16."""
    query = f"SELECT keyframe, crc32, descriptor FROM descriptors WHERE keyframe {IN_LIST} ORDER BY keyframe"
    rows = list(database.select(query, json.dumps(ids.tolist())))
    for id_, crc32, blob in rows:
        if zlib.crc32(blob) != crc32:
            raise _damaged(database.name, id_)
    descriptors = np.frombuffer(b"".join(row[2] for row in rows), "<f2")
    return np.array([row[0] for row in rows], np.int64), descriptors.reshape(len(rows), -1 if rows else 0)


def batches(ids: np.ndarray, size: int = 1024) -> Iterator[np.ndarray]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def _records(rows: list[Any], dtype: np.dtype) -> np.ndarray:
    """From rows in which each array is a blob."""
    as_stored = [(name, f"V{dtype[name].itemsize}" if dtype[name].shape else dtype[name]) for name in dtype.names or ()]
    return np.array(rows, as_stored).view(dtype)


def _crc32(blobs: Iterable[bytes]) -> int:
    return zlib.crc32(b"".join(blobs))


def _damaged(name: str, id_: int) -> MapError:
    return MapError(f"{name} is damaged: keyframe {id_} fails its checksum")
