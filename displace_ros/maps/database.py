"""Open a map's SQLite file safely: one writer, a known format, and no change to a file that is refused."""

import copy
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from displace_ros.errors import MapError

APPLICATION_ID = int.from_bytes(b"DsPl", "big")
FORMAT_VERSION = 1
SMALL_BYTES = 300_000_000
"""A map up to this size is checked whole when it is opened. In a larger one, each part is as it is read."""
Access = Literal["read", "write", "create"]


class Database:
    """A connection whose errors name the file. With no path, it lives in memory."""

    def __init__(self, path: Path | None, access: Access, model: str | None) -> None:
        self.name = str(path or "the map in memory")
        self._written, self._path = False, path and path.expanduser().resolve()
        self.keeps_changes = path is not None and access != "read"
        with ExitStack() as stack, self.errors():
            self.sql = self._open(self._path, access, model, stack) if self._path else _create(":memory:", model)
            self.sql.execute("PRAGMA foreign_keys = ON")
            if not self._path:
                stack.callback(self.sql.close)
            self._resources = stack.pop_all()

    @property
    def is_small(self) -> bool:
        return self._path is None or self._path.stat().st_size <= SMALL_BYTES

    def for_another_thread(self) -> "Database":
        """A file gets a second connection, whose commits do not hold this one's reads up. Memory has only one."""
        other = copy.copy(self)
        other._resources = ExitStack()
        if self._path:
            with self.errors():
                other.sql = _connect(self._path, "rw" if self.keeps_changes else "ro")
            other._written = False
            other._resources.callback(other.sql.close)
        return other

    def _open(self, path: Path, access: Access, model: str | None, stack: ExitStack) -> sqlite3.Connection:
        if access != "create" and not path.exists():
            raise MapError(f"there is no map at {self.name}; `displace replay --map` makes one")
        if path.is_dir():
            raise MapError(f"{self.name} is a folder; a map is one file, such as {path / 'map.db'}")
        if access != "read":
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(f"{path}.lock", timeout=0, thread_local=False))
            except Timeout:
                raise MapError(f"{self.name} is being written by another process; stop that one first") from None
        if access == "create" and not (path.exists() and path.stat().st_size):
            draft = Path(f"{path}.new")  # A kill must not leave half a schema under the map's name.
            draft.unlink(missing_ok=True)
            _create(str(draft), model).close()
            os.replace(draft, path)
        with closing(_connect(path, "ro")) as reader:
            self._refuse_unless_sound(reader, model)
        sql = stack.enter_context(closing(_connect(path, "ro" if access == "read" else "rw")))
        if access != "read":
            stack.callback(_fold_log_in, sql)
        return sql

    def _refuse_unless_sound(self, sql: sqlite3.Connection, model: str | None) -> None:
        if sql.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise MapError(f"{self.name} is not a displace_ros map")
        if (version := sql.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise MapError(
                f"{self.name} has the newer format {version}; upgrade displace_ros, which reads {FORMAT_VERSION}"
            )
        if self.is_small and (fault := sql.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise MapError(f"{self.name} is damaged: {fault.splitlines()[-1]}")
        stored = sql.execute("SELECT model FROM map").fetchone()[0]
        if model is not None and stored != model:
            raise MapError(
                f"{self.name} was described by the model {stored}, not {model}; "
                f"`displace replay {self.name} --map NEW --out DIR` rebuilds it"
            )

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise MapError(f"cannot use {self.name}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise MapError(f"{self.name} is damaged, or is not a map: {error}") from error

    def select(self, query: str, *values: object) -> Iterator[Any]:
        with self.errors():
            yield from self.sql.execute(query, values)

    def value(self, query: str, *values: object) -> Any:
        """The first row's first column, or None."""
        return next(self.select(query, *values), [None])[0]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.errors():
            if not self._written:  # Not sooner, so that a map that is refused while loading keeps every byte.
                # With a write-ahead log a commit needs no fsync to survive a kill, and readers never wait.
                _set_journal(self.sql, "WAL")
                self.sql.execute("PRAGMA synchronous = NORMAL")
                self._written = True
            with self.sql:
                yield self.sql

    def close(self) -> None:
        self._resources.close()


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    sql = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, check_same_thread=False)
    sql.execute("PRAGMA trusted_schema = OFF")
    return sql


def _create(name: str, model: str | None) -> sqlite3.Connection:
    sql = sqlite3.connect(name, check_same_thread=False)
    header = (
        f"PRAGMA journal_mode = OFF; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
    )
    sql.executescript(header + Path(__file__).with_name("schema.sql").read_text() + "PRAGMA journal_mode = MEMORY;")
    with sql:
        sql.execute("INSERT INTO map (model, next_keyframe) VALUES (?, 0)", (model,))
    return sql


def _set_journal(sql: sqlite3.Connection, mode: str) -> None:
    """The switch writes two bytes of the header. With a journal file for that, a kill could stop readers."""
    if sql.execute("PRAGMA journal_mode").fetchone()[0].upper() != mode:
        sql.execute("PRAGMA journal_mode = MEMORY")
        sql.execute(f"PRAGMA journal_mode = {mode}")


def _fold_log_in(sql: sqlite3.Connection) -> None:
    """Leave one file, which opens on a read-only disk too."""
    sql.execute("PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError):  # A reader or a full disk: the log stays, and nothing is lost.
        _set_journal(sql, "MEMORY")


def is_map(path: Path) -> bool:
    """By the application id in SQLite's header."""
    with path.open("rb") as file:
        return file.read(72)[68:] == APPLICATION_ID.to_bytes(4, "big")
