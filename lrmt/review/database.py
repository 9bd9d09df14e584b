"""The one SQLite file of a review folder."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Row
from typing import Any, Self

from lrmt.errors import InputError

FILE_NAME = "review.sqlite"
APPLICATION_ID = int.from_bytes(b"lrmt")
MIGRATIONS = [Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")]
"""The script at index n turns format n into format n + 1. A file's format is its `user_version`."""

Location = str | os.PathLike[str]

_writer = threading.Lock()  # SQLite's own wait is a poll, in which one of many writers can starve


class NotFoundError(InputError):
    """It does not exist, or is not the asker's to see."""

    def __init__(self, message: str = "There is no such page.") -> None:
        super().__init__(message)


class Database:
    """One connection. What `writing` has left is on the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", timeout=30, isolation_level=None, uri=True
        )
        self._connection.row_factory = Row
        self._connection.executescript(
            "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON"
        )

    @classmethod
    def open(cls, folder: Location, create: bool = False) -> Self:
        """The folder's database, in the current format."""
        if "://" in os.fspath(folder):
            raise InputError(f"a review folder is on a local disk, and {folder} is not")
        path = Path(folder).expanduser().resolve() / FILE_NAME
        try:
            if not path.exists():
                if not create:
                    raise InputError(f"{folder} is not a review folder: it has no {FILE_NAME}")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600)
            with cls(path) as database:
                database._migrate()
            return cls(path)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot open {path}: {error}") from error

    def _migrate(self) -> None:
        version = self.value("PRAGMA user_version")
        if self.value("PRAGMA application_id") != APPLICATION_ID and self.all("SELECT 1 FROM sqlite_master"):
            raise InputError(f"{self.path} is some other program's database")
        if version > len(MIGRATIONS):
            raise InputError(f"{self.path} has format {version}; this lrmt reads up to {len(MIGRATIONS)}")
        self.run("PRAGMA journal_mode=WAL")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self._connection.executescript(
                f"BEGIN IMMEDIATE; {script}; PRAGMA application_id={APPLICATION_ID};"
                f"PRAGMA user_version={number}; COMMIT"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All of it or none. An inner one is part of the outer."""
        if self._connection.in_transaction:
            yield
            return
        with _writer, self._connection:
            self.run("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Sees one moment's state, and holds up no writer."""
        with self._connection:
            self.run("BEGIN")
            yield

    def run(self, sql: str, *values: Any) -> int:
        """Returns the id of the row that it inserted."""
        return self._connection.execute(sql, values).lastrowid or 0

    def all(self, sql: str, *values: Any) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()

    def first(self, sql: str, *values: Any) -> Row | None:
        return next(iter(self.all(sql, *values)), None)

    def one(self, sql: str, *values: Any) -> Row:
        if (row := self.first(sql, *values)) is None:
            raise NotFoundError
        return row

    def value(self, sql: str, *values: Any) -> Any:
        return self.one(sql, *values)[0]

    def get(self, table: str, row_id: int) -> Row:
        return self.one(f"SELECT * FROM {table} WHERE id = ?", row_id)
