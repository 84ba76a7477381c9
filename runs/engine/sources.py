"""What a batch can read. Each kind of source gives the records after a cursor, and the next one."""

from collections.abc import Sequence
from typing import Any, Protocol

from django.db.models import Model, QuerySet

from ledger import values
from runs.engine.uploads import Upload, read_records

Source = Sequence[Any] | QuerySet[Any, Any] | Upload


class Pager(Protocol):
    def count(self) -> int: ...

    def after(self, cursor: Any, size: int) -> tuple[Sequence[Any], Any, bool]:
        """The next shard, the cursor past it, and whether it is the last. None is the start."""


def pager(source: Source) -> Pager:
    if isinstance(source, QuerySet):
        if source.query.is_sliced or source.query.combinator:
            raise ValueError("run.shards can't page a sliced or combined queryset by primary key")
        return _ByPrimaryKey(source)
    if isinstance(source, Upload | Sequence) and not isinstance(source, str | bytes):
        return _ByPosition(source)
    raise TypeError(
        f"run.shards reads a sequence, a queryset or an Upload, not {type(source).__name__}"
    )


def record_json(record: Any) -> str:
    """A rejected record, as well as it can be stored."""
    try:
        return values.encode({"pk": record.pk} if isinstance(record, Model) else record)
    except values.Unstorable:
        return values.encode(repr(record)[:2000])


class _ByPosition:
    def __init__(self, source: Sequence[Any] | Upload) -> None:
        self.source = source

    def count(self) -> int:
        return len(self.source)

    def after(self, cursor: Any, size: int) -> tuple[Sequence[Any], Any, bool]:
        start = cursor or 0
        if isinstance(self.source, Upload):
            records: Sequence[Any] = read_records(self.source, start, size)
        else:
            records = [self.source[at] for at in range(start, min(start + size, self.count()))]
        return records, start + len(records), start + size >= self.count()


class _ByPrimaryKey:
    """Never by offset: rows that come and go would shift the others across the cursor."""

    def __init__(self, rows: QuerySet[Any, Any]) -> None:
        self.rows = rows.order_by("pk")
        if not rows.query.standard_ordering:
            self.rows = self.rows.reverse()

    def count(self) -> int:
        return self.rows.count()

    def after(self, cursor: Any, size: int) -> tuple[Sequence[Any], Any, bool]:
        rest = self.rows if cursor is None else self.rows.filter(pk__gt=cursor)
        # The keys are read apart, since `.values()` may leave them out of the records.
        keys = list(rest.values_list("pk", flat=True)[: size + 1])
        if not keys:
            return [], cursor, True
        end = keys[:size][-1]
        return list(rest.filter(pk__lte=end)), end, len(keys) <= size
