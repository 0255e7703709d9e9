"""Results on disk, under keys that say all that they depend on."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import faiss
import numpy as np
import scipy

import displace_ros
from displace_ros.evaluation.trace import database


def digest(*parts: object) -> bytes:
    """Of values whose `repr` is exact: numbers, text, bytes and tuples of them."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def files_digest(paths: Iterable[Path], leave_out: Sequence[Path] = ()) -> bytes:
    """Changes whenever one of these files, or one below these folders, is written, added, renamed or removed."""
    files = sorted(file for path in paths for file in (path.resolve(), *path.resolve().rglob("*")))
    skipped = {path.resolve() for path in leave_out}
    states = [(str(file), file.stat()) for file in files if file.is_file() and file not in skipped]
    return digest([(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states])


def _code_digest() -> bytes:
    root = Path(displace_ros.__file__).parent
    files = sorted(file for suffix in ("py", "sql", "safetensors") for file in root.rglob(f"*.{suffix}"))
    versions = [library.__version__ for library in (cv2, faiss, np, scipy)]
    return digest(versions, [hashlib.sha256(file.read_bytes()).digest() for file in files])


class Cache:
    """Holds plain bytes and numbers, so that opening someone else's runs no code. Threads may share it."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql, self._lock, code = sql, threading.Lock(), _code_digest()
        sql.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, value BLOB)")
        if not sql.execute("SELECT 1 FROM kept WHERE key = ?", (code,)).fetchone():
            sql.execute("DELETE FROM kept")
            sql.execute("INSERT INTO kept VALUES (?, x'')", (code,))

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["Cache"]:
        """What was computed is kept, also when the block is interrupted."""
        with database(path) as sql:
            try:
                yield cls(sql)
            finally:
                sql.commit()

    def blob(self, key: bytes, compute: Callable[[], bytes]) -> bytes:
        with self._lock:
            kept = self._sql.execute("SELECT value FROM kept WHERE key = ?", (key,)).fetchone()
        if kept:
            return bytes(kept[0])
        value = compute()
        with self._lock:
            self._sql.execute("INSERT OR REPLACE INTO kept VALUES (?, ?)", (key, value))
        return value

    def numbers(self, key: bytes, compute: Callable[[], Sequence[float] | np.ndarray]) -> np.ndarray:
        return np.frombuffer(self.blob(key, lambda: np.asarray(compute(), "<f8").tobytes()), "<f8")
