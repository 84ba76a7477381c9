"""What a batch can read. Each kind of source gives the records after a cursor, and the next one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from hashlib import sha256
from pathlib import PurePath
from typing import Any, NamedTuple, Protocol

from django.db.models import Model, QuerySet

from ledger.base import values
from runs.engine.batches.querysets import check_can_be_paged
from runs.engine.batches.uploads import Upload, read_records
from runs.files import BadRecord
from runs.models import Rejection

Source = Sequence[Any] | QuerySet[Any, Any] | Upload
SAMPLES = 50


class Slice(NamedTuple):
    records: Sequence[Any]
    numbers: Sequence[int]  # from 1, in source order
    cursor: Any
    last: bool
    # What each record is known by from one reading to the next, if not by its number.
    keys: Sequence[Any] | None = None


class Pager(Protocol):
    # Whether a record's number is the same at every reading.
    numbers_hold: bool

    def count(self) -> int: ...

    def after(self, cursor: Any, size: int, seen: int) -> Slice:
        """The next shard. A cursor of None is the start."""

    def skip(self, cursor: Any, count: int) -> Any:
        """The cursor that many records further on, or None if the source ends first."""

    def end_at(self, cursor: Any) -> None:
        """From now on, it has no records after that cursor."""

    def fingerprint(self, count: int) -> str:
        """Of the order of its first records. It is empty if a cursor doesn't depend on that."""


def pager(source: Source, only: QuerySet[Rejection] | None = None) -> Pager:
    whole: _ByPosition | _ByPrimaryKey
    if isinstance(source, QuerySet):
        check_can_be_paged(source)
        whole = _ByPrimaryKey(source)
    elif isinstance(source, Upload | Sequence) and not isinstance(source, str | bytes):
        whole = _ByPosition(source)
    else:
        raise TypeError(
            f"run.shards reads a sequence, a queryset or an Upload, not {type(source).__name__}"
        )
    return whole if only is None else _Rejected(whole, only)


def record_json(record: Any) -> str:
    """A record that is rejected or at fault, as well as it can be stored."""
    if isinstance(record, BadRecord):
        record = record.values
    try:
        return values.encode({"pk": record.pk} if isinstance(record, Model) else record)
    except values.Unstorable:
        return values.encode(repr(record)[:2000])


def _identities(records: list[Any]) -> list[Any]:
    """A record's other fields may change, so one field stands for it if that tells them apart."""
    rows = list(map(_fields, records))
    for name in ["pk", "id", *(rows[0] if rows else ())]:
        column = [row.get(name) for row in rows]
        if None not in column and len(set(column)) == len(rows):
            return column
    return [sorted(row.items()) for row in rows]


def _fields(record: Any) -> dict[str, str]:
    """Only those that every process spells alike, so none with an address in its repr."""
    if isinstance(record, Model):
        record = {"pk": record.pk}
    elif isinstance(record, list | tuple):
        record = dict(enumerate(record))
    elif is_dataclass(record):
        record = {each.name: getattr(record, each.name, None) for each in fields(record)}
    elif not isinstance(record, Mapping):
        record = {"": record} | getattr(record, "__dict__", {})
    found = {}
    for name, value in record.items():
        with suppress(values.Unstorable):
            found[str(name)] = values.encode(str(value) if isinstance(value, PurePath) else value)
    return found


class _ByPosition:
    numbers_hold = True

    def __init__(self, source: Sequence[Any] | Upload) -> None:
        self.source = source
        self.end: int | None = None

    def count(self) -> int:
        return len(self.source) if self.end is None else min(len(self.source), self.end)

    def skip(self, cursor: Any, count: int) -> Any:
        return (cursor or 0) + count

    def end_at(self, cursor: Any) -> None:
        self.end = cursor

    def fingerprint(self, count: int) -> str:
        if isinstance(self.source, Upload):
            return ""
        sample = self._at(range(min(count, len(self.source)))[:: -(count // SAMPLES + 1)])
        mark = [min(count, len(self.source)), *_identities(sample)]
        return sha256(ascii(mark).encode()).hexdigest()[:16]

    def after(self, cursor: Any, size: int, seen: int) -> Slice:
        start = cursor or 0
        end = max(min(start + size, self.count()), start)
        numbers = range(start + 1, end + 1)
        return Slice(self._at(range(start, end)), numbers, end, end >= self.count())

    def again(self, rejections: list[Rejection]) -> list[Any]:
        if isinstance(self.source, Upload):
            return self._at([each.number - 1 for each in rejections])
        return list(map(self._same_record, rejections))

    def _same_record(self, rejection: Rejection) -> Any:
        """A new run has fetched the sequence anew, and it may have shifted."""
        stored = values.decode(rejection.record_json)
        (there,) = (
            self._at([rejection.number - 1]) if rejection.number <= self.count() else [stored]
        )
        if record_json(there) == rejection.record_json:
            return there
        return (
            stored
            if type(stored) is type(there)
            else BadRecord("it has moved in the source", stored)
        )

    def _at(self, positions: Sequence[int]) -> list[Any]:
        if isinstance(self.source, Upload):
            return read_records(self.source, positions)
        return [self.source[at] for at in positions]


class _ByPrimaryKey:
    """Never by offset: rows that come and go would shift the others across the cursor."""

    numbers_hold = False

    def __init__(self, rows: QuerySet[Any, Any]) -> None:
        self.rows = rows.order_by("pk")
        if not rows.query.standard_ordering:
            self.rows = self.rows.reverse()

    def count(self) -> int:
        return self.rows.count()

    def skip(self, cursor: Any, count: int) -> Any:
        rest = self.rows if cursor is None else self.rows.filter(pk__gt=cursor)
        return next(iter(rest.values_list("pk", flat=True)[count - 1 : count]), None)

    def end_at(self, cursor: Any) -> None:
        self.rows = self.rows.filter(pk__lte=cursor)

    def fingerprint(self, count: int) -> str:
        return ""

    def after(self, cursor: Any, size: int, seen: int) -> Slice:
        rest = self.rows if cursor is None else self.rows.filter(pk__gt=cursor)
        # The keys are read apart, since `.values()` may leave them out of the records.
        keys = list(rest.values_list("pk", flat=True)[: size + 1])
        if not keys:
            return Slice([], [], cursor, True)
        end = keys[:size][-1]
        records = list(rest.filter(pk__lte=end))
        numbers = range(seen + 1, seen + len(records) + 1)
        steady = list(rest.filter(pk__lte=end).values_list("pk", flat=True)) == keys[:size]
        # A join may give a row several times, and then its key is no cursor within the shard.
        known = keys[:size] if steady and len(records) == len(set(keys[:size])) else records
        return Slice(records, numbers, end, len(keys) <= size, known)

    def again(self, rejections: list[Rejection]) -> list[Any]:
        return [self._as_it_is_now(values.decode(each.record_json)) for each in rejections]

    def _as_it_is_now(self, stored: Any) -> Any:
        names = ("pk", self.rows.model._meta.pk.attname)
        keys = [stored[name] for name in names if isinstance(stored, dict) and name in stored]
        if not keys:
            return stored
        found = self.rows.filter(pk=keys[0]).first()
        return BadRecord("it is no longer in the source", stored) if found is None else found


class _Rejected:
    """Only the records that an earlier run rejected, under the numbers that they had there."""

    numbers_hold = True

    def __init__(self, whole: _ByPosition | _ByPrimaryKey, only: QuerySet[Rejection]) -> None:
        self.whole, self.only = whole, only.order_by("number")

    def count(self) -> int:
        return self.only.count()

    def skip(self, cursor: Any, count: int) -> Any:
        rest = self.only.filter(number__gt=cursor or 0).values_list("number", flat=True)
        return next(iter(rest[count - 1 : count]), None)

    def end_at(self, cursor: Any) -> None:
        self.only = self.only.filter(number__lte=cursor)

    def fingerprint(self, count: int) -> str:
        return ""

    def after(self, cursor: Any, size: int, seen: int) -> Slice:
        found = list(self.only.filter(number__gt=cursor or 0)[: size + 1])
        numbers = [each.number for each in found[:size]]
        end = numbers[-1] if numbers else cursor
        return Slice(self.whole.again(found[:size]), numbers, end, len(found) <= size)
