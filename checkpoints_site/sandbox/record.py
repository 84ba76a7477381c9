"""The sandbox's own durable record of what it really did. The ledger is judged against it."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_TABLES = """
PRAGMA journal_mode=WAL;
CREATE TABLE IF NOT EXISTS effects (
    key TEXT PRIMARY KEY, action TEXT, subject TEXT, request TEXT, id TEXT, refusal TEXT
);
CREATE TABLE IF NOT EXISTS messages (id TEXT, recipient TEXT, subject TEXT);
CREATE TABLE IF NOT EXISTS occasions (name TEXT PRIMARY KEY, count INTEGER);
"""
_PREFIXES = {"payment": "ch", "reservation": "res", "payment/undo": "re", "reservation/undo": "rel"}


class Record:
    def __init__(self, path: Path) -> None:
        self.path = path
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_TABLES)

    def perform(
        self, key: str, action: str, subject: str, request: str, refusal: str | None
    ) -> sqlite3.Row:
        """Does it, or refuses it, once per key. A repeated key gets its first answer."""
        made = None if refusal else f"{_PREFIXES[action]}_{secrets.token_hex(6)}"
        with self._transaction() as database:
            database.execute(
                "INSERT OR IGNORE INTO effects VALUES (?, ?, ?, ?, ?, ?)",
                (key, action, subject, request, made, refusal),
            )
        found = self.find(key)
        assert found
        return found

    def find(self, key: str) -> sqlite3.Row | None:
        with self._transaction() as database:
            found: sqlite3.Row | None = database.execute(
                "SELECT * FROM effects WHERE key = ?", (key,)
            ).fetchone()
        return found

    def counts(self, action: str) -> dict[str, int]:
        """How many times it was done for each order."""
        with self._transaction() as database:
            rows = database.execute(
                "SELECT subject, count(*) FROM effects "
                "WHERE action = ? AND id IS NOT NULL GROUP BY subject",
                (action,),
            )
            return dict(map(tuple, rows))

    def keep_message(self, message_id: str, recipient: str, subject: str) -> None:
        with self._transaction() as database:
            database.execute(
                "INSERT INTO messages VALUES (?, ?, ?)", (message_id, recipient, subject)
            )

    def messages(self) -> list[dict[str, str]]:
        with self._transaction() as database:
            return list(map(dict, database.execute("SELECT * FROM messages ORDER BY rowid DESC")))

    def occasion(self, name: str) -> int:
        """Counts one more of `name`, so that a staged fault ends, across restarts too."""
        with self._transaction() as database:
            (count,) = database.execute(
                "INSERT INTO occasions VALUES (?, 1) "
                "ON CONFLICT (name) DO UPDATE SET count = count + 1 RETURNING count",
                (name,),
            ).fetchone()
        return int(count)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=20)) as database, database:
            database.row_factory = sqlite3.Row
            yield database
