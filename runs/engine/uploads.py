"""A file given to a run: copied into the database at the start, and read from there ever after."""

import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ledger import clock, values
from runs.engine.errors import InvalidInput
from runs.files import BadRecord, UnreadableFile, open_records
from runs.models import Snapshot

CHUNK_RECORDS = 500
CHUNK_CHARACTERS = 1_000_000

Record = dict[str, Any] | BadRecord


class Upload:
    """The records of the run's file. Pass it to `run.shards`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.name = snapshot.name
        self.columns: list[str] = values.decode(snapshot.columns_json)
        self._snapshot = snapshot

    def __len__(self) -> int:
        return self._snapshot.count

    def __str__(self) -> str:
        return self.name


def read_records(upload: Upload, positions: Sequence[int]) -> list[Record]:
    """Costs the same wherever the positions, which must ascend, lie in the file."""
    found: list[Record] = []
    stored: list[Any] = []
    end = 0
    for position in positions:
        if position >= end:
            chunk = upload._snapshot.chunks.filter(end__gt=position).order_by("end")[0]
            stored, end = values.decode(zlib.decompress(chunk.data).decode()), chunk.end
        row = stored[position - end]
        found.append(row if isinstance(row, dict) else BadRecord(*row))
    return found


def take_snapshot(
    path: Path, called: str | None = None, on_progress: Callable[[], None] = lambda: None
) -> Snapshot:
    """Each chunk commits alone, so that a large file never holds SQLite's write lock for long."""
    name = values.storable(Path(called or path).name)
    snapshot = Snapshot.objects.create(name=name, created_at=clock.now())
    digest = hashlib.sha256()
    try:
        with open_records(path, called) as records:
            for rows in _chunks(iter(records)):
                data = f"[{','.join(rows)}]".encode()
                digest.update(data)
                snapshot.count += len(rows)
                snapshot.malformed += sum(row[0] == "[" for row in rows)
                snapshot.chunks.create(end=snapshot.count, data=zlib.compress(data, 1))
                on_progress()
            snapshot.columns_json = values.encode(records.columns)
        snapshot.digest = digest.hexdigest()
        snapshot.save()
    except BaseException as error:
        snapshot.delete()
        if isinstance(error, UnreadableFile | values.Unstorable):
            raise InvalidInput(str(error), "file") from None
        raise
    return snapshot


def _chunks(records: Iterator[Record]) -> Iterator[list[str]]:
    rows: list[str] = []
    characters = 0
    for record in records:
        row = values.encode(record if isinstance(record, dict) else [record.reason, record.values])
        rows.append(row)
        characters += len(row)
        if len(rows) == CHUNK_RECORDS or characters > CHUNK_CHARACTERS:
            yield rows
            rows, characters = [], 0
    if rows:
        yield rows
