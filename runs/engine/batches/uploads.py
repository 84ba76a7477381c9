"""A file given to a run: copied into the database at the start, and read from there ever after."""

import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from uuid import UUID

from django.db import OperationalError, connection

from ledger.base import clock, values
from ledger.base.redaction import safe_text
from runs.engine.batches.choosing import UnclearFile, as_spelt_in, header_notice
from runs.engine.batches.spool import Chunk, no_room, spooled
from runs.engine.errors import BadFile, InvalidInput, NoSuchFile
from runs.files import (
    BadRecord,
    Choices,
    Layout,
    MissingFile,
    Records,
    UnclearHeader,
    UnclearSheet,
    UnreadableFile,
    check_encoding,
    open_records,
)
from runs.models import Event, Snapshot
from runs.models.batches import packed, unpacked

CHUNK_RECORDS = 500
CHUNK_CHARACTERS = 1_000_000
_TEXT = frozenset({str})

Record = dict[str, Any] | BadRecord


class Upload:
    """The records of the run's file. Pass it to `run.shards`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.name = snapshot.name
        self.columns: list[str] = values.decode(snapshot.columns_json)
        # What a person chose. Where nobody did, these are "", None and {}.
        choices = Choices.from_stored(snapshot.choices_json)
        self.sheet = choices.sheet
        self.header_row = choices.header_row
        self.meanings = dict(choices.columns)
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
            (names, *stored), end = unpacked(chunk.data), chunk.end
        row = stored[position - end]
        if isinstance(row, list):
            found.append(dict(zip(names, row, strict=True)))
        else:
            found.append(row["record"] if "record" in row else BadRecord(*row["bad"]))
    return found


def layout_of(upload: Upload) -> Layout:
    return Layout.from_stored(upload._snapshot.layout_json)


def named_encoding(name: str | None, *, with_a_file: bool) -> str:
    """Its canonical name, or "" to have it guessed."""
    if not name:
        return ""
    if not with_a_file:
        raise InvalidInput("An encoding is for a file, and none is given.", "encoding")
    try:
        return check_encoding(str(name))
    except ValueError as error:
        raise InvalidInput(str(error), "encoding") from None


def warnings_about(snapshot: Snapshot, *, has_a_key: bool) -> list[str]:
    """For a run that has started. Its key would refuse the same file read in another way."""
    layout = Layout.from_stored(snapshot.layout_json)
    notices = [snapshot.encoding_notice, header_notice(snapshot.name, layout)]
    notices += [f"{snapshot.name} {caution}." for caution in layout.cautions]
    again = " Starting again needs a new key, unless this run is cancelled first."
    return [each + again * has_a_key for each in notices if each]


def note_reading(run_id: UUID, snapshot: Snapshot, *, has_a_key: bool) -> None:
    """Call it in the transaction that gives the run its file, so a guess is never silent."""
    notices = warnings_about(snapshot, has_a_key=has_a_key)
    if choices := Choices.from_stored(snapshot.choices_json):
        notices.append(f"{snapshot.name} was read as chosen: {choices}.")
    for notice in notices:
        Event.objects.create(
            run_id=run_id,
            kind=Event.Kind.NOTE,
            attempt=0,
            by="Checkpoints",
            detail=safe_text(notice),
            at=clock.now(),
        )


def take_snapshot(
    path: Path,
    called: str | None = None,
    on_progress: Callable[[], None] = lambda: None,
    *,
    encoding: str = "",
    choices: Choices | None = None,
) -> Snapshot:
    """Each chunk commits alone, so that a large file never holds SQLite's write lock for long."""
    name = values.storable(Path(called or path).name)
    snapshot = Snapshot(name=name, created_at=clock.now())
    try:
        snapshot.save()
        chunks = _packed_chunks(snapshot, path, called, encoding, choices or Choices())
        if connection.vendor == "sqlite":
            chunks = spooled(chunks, on_progress)
        with closing(chunks):
            for end, data in chunks:
                snapshot.chunks.create(end=end, data=data)
                on_progress()
        snapshot.save()
    except BaseException as error:
        if snapshot.pk:
            discard(snapshot)
        if getattr(error.__cause__, "sqlite_errorname", "") == "SQLITE_FULL":
            raise no_room() from None
        if isinstance(error, UnclearSheet | UnclearHeader):
            field = "sheet" if isinstance(error, UnclearSheet) else "header_row"
            raise UnclearFile(str(error), field, error.layout) from None
        if isinstance(error, UnreadableFile | values.Unstorable):
            raise (NoSuchFile if isinstance(error, MissingFile) else BadFile)(
                str(error), "file"
            ) from None
        raise
    return snapshot


def _packed_chunks(
    snapshot: Snapshot, path: Path, called: str | None, encoding: str, choices: Choices
) -> Generator[Chunk, None, None]:
    """It fills in the snapshot's own columns as it reads."""
    digest = hashlib.sha256()
    with open_records(path, called, encoding=encoding, choices=choices) as records:
        if records.columns:  # before the slow part, if the format allows
            as_spelt_in(snapshot.name, records.columns, choices.columns)
        for names, rows, malformed in _chunks(records):
            text = values.encode_all([names, *rows])
            digest.update(text.encode())
            snapshot.count += len(rows)
            snapshot.malformed += malformed
            yield snapshot.count, packed(text)
        snapshot.columns_json = values.encode(records.columns)
        snapshot.encoding = records.encoding
        snapshot.accented_json = values.encode(records.accented)
        snapshot.layout_json = records.layout.stored()
        snapshot.choices_json = Choices(
            choices.sheet and records.layout.sheet,
            choices.header_row,
            as_spelt_in(snapshot.name, records.columns, choices.columns),
        ).stored()
    snapshot.digest = digest.hexdigest()


def discard(snapshot: Snapshot) -> None:
    """In small commits, since a delete needs room in the log. Pruning takes what this can't."""
    with suppress(OperationalError):
        while ends := list(snapshot.chunks.values_list("end", flat=True)[:20]):
            snapshot.chunks.filter(end__in=ends).delete()
        snapshot.delete()


def _chunks(records: Records) -> Iterator[tuple[list[str], list[Any], int]]:
    """Names, rows and a count of the malformed. A row of text under those names is just a list."""
    remaining = iter(records)
    for first in remaining:
        names = list(first) if isinstance(first, dict) else list(records.columns)
        rows: list[list[str] | str] = []
        characters = malformed = 0
        for record in chain([first], islice(remaining, CHUNK_RECORDS - 1)):
            row = _row(record, names)
            rows.append(row)
            malformed += isinstance(record, BadRecord)
            characters += len(row if isinstance(row, str) else "".join(row))
            if characters > CHUNK_CHARACTERS:
                break
        yield names, rows, malformed


def _row(record: Record, names: list[str]) -> list[str] | str:
    if isinstance(record, BadRecord):
        return values.encode({"bad": [record.reason, record.values]})
    cells = list(record.values())
    if list(record) == names and _TEXT.issuperset(map(type, cells)):
        return cells
    return values.encode({"record": record})
