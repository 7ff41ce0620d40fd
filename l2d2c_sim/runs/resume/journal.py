"""The checkpoint file: an SQLite database, in which a checkpoint is one transaction."""

import errno
import json
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

from l2d2c_sim.core.errors import BadInput

_SCHEMA = """
CREATE TABLE IF NOT EXISTS makers (json TEXT);
CREATE TABLE IF NOT EXISTS log (number INTEGER PRIMARY KEY, checksum INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS results (name TEXT PRIMARY KEY, checksum INTEGER, data BLOB);
"""
_MAX_RESULT_BYTES = 900_000_000  # SQLite takes a gigabyte


class Journal:
    """The log only grows. Stored results come and go, and one that is missing costs only time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.makers: dict[str, Any] | None = None  # what made the last checkpoint, if there is one
        self.names: set[str] = set()  # of the stored results
        self._connection: sqlite3.Connection | None = None  # a short run never makes the file
        if path.exists():
            with self._reading() as database:
                self.names = {name for (name,) in database.execute("SELECT name FROM results")}
                for (text,) in database.execute("SELECT json FROM makers"):
                    self.makers = json.loads(text)

    def log(self) -> Iterator[bytes]:
        """Give what each checkpoint added, in order."""
        if self.makers is not None:
            with self._reading() as database:
                for checksum, data in database.execute("SELECT checksum, data FROM log ORDER BY number"):
                    if checksum != crc32(data):
                        raise ValueError("a checksum is wrong")
                    yield data

    def get(self, name: str) -> bytes | None:
        if name not in self.names:
            return None
        with self._reading() as database:
            query = "SELECT checksum, data FROM results WHERE name = ?"
            checksum, data = database.execute(query, (name,)).fetchone()
            return data if checksum == crc32(data) else None

    def put(self, name: str, data: bytes) -> None:
        """It becomes part of the next checkpoint."""
        if len(data) <= _MAX_RESULT_BYTES:
            with self._writing() as database:
                database.execute("REPLACE INTO results VALUES (?, ?, ?)", (name, crc32(data), data))
            self.names.add(name)

    def commit(self, entries: bytes, keep: Collection[str], makers: dict[str, Any]) -> None:
        """Add to the log, and drop the results that are not named in `keep`."""
        dropped = self.names.difference(keep)
        with self._writing() as database:
            database.executemany("DELETE FROM results WHERE name = ?", ((name,) for name in dropped))
            database.execute("INSERT INTO log (checksum, data) VALUES (?, ?)", (crc32(entries), entries))
            database.execute("REPLACE INTO makers (rowid, json) VALUES (1, ?)", (json.dumps(makers),))
            database.commit()
        self.names -= dropped
        self.makers = makers

    def close(self) -> None:
        """What came after the last checkpoint is lost."""
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(self.path, check_same_thread=False)
            # Some builds would overwrite each dropped mask with zeros.
            self._connection.executescript(f"PRAGMA secure_delete = OFF; PRAGMA page_size = 32768; {_SCHEMA}")
        return self._connection

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._open()
        except (sqlite3.Error, ValueError, TypeError) as error:
            self.close()
            raise BadInput(
                f"{self.path}: this cannot be read ({error}). Start the run again with --force."
            ) from None

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._open()
        except sqlite3.OperationalError as error:
            cause = os.strerror(errno.ENOSPC) if error.sqlite_errorcode == sqlite3.SQLITE_FULL else error
            raise OSError(f"{self.path}: {cause}") from None
