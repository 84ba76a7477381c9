"""A batch's outputs and rejects, read a shard at a time and written out as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.db.models import QuerySet

from ledger.base import values
from ledger.base.spreadsheets import csv_lines
from runs.engine.batches.parts import parts_of
from runs.engine.errors import NotPossible
from runs.files.xlsx_writer import xlsx_parts
from runs.models import Rejection, Run, ShardOutput, State, Step

Row = dict[str, Any]
FORMATS = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "jsonl": "application/jsonl; charset=utf-8",
}


def format_for(path: Path, named: str | None = None) -> str:
    """The one that is named, or else that of the path's ending."""
    if named is not None and named not in FORMATS:
        raise ValueError(f"The format must be csv, xlsx or jsonl, not {named!r}.")
    if (form := named or path.suffix[1:].lower()) not in FORMATS:
        raise ValueError(f"{path.name} must end in .csv, .xlsx or .jsonl, to say its format.")
    return form


class Export:
    """What a run's batches had committed when this was made, in source order."""

    def __init__(
        self, run: Run, *, rejected: bool = False, step: str | None = None, ended: bool = False
    ) -> None:
        self.run = run
        self._check_whole()
        batches = run.steps.filter(kind=Step.Kind.SHARDS).order_by("pk")
        if step is None and (ended or run.state == State.SUCCEEDED):
            # One that the agent has returned without was dropped or renamed by a deploy.
            batches = batches.filter(state=Step.State.DONE)
        chosen = [each for each in batches if step in (None, each.name)]
        self.steps = [part for each in chosen for part in parts_of(each)]
        self.rejected = rejected

    def rows(self) -> Iterator[Row]:
        if self.rejected:
            yield from map(_rejection_row, self.rejections())
            return
        for step in self.steps:
            for output in _paged(self._outputs(step), 4):
                yield from output.rows()
        self._check_whole()

    def rejections(self) -> Iterator[Rejection]:
        for step in self.steps:
            yield from _paged(Rejection.objects.filter(step=step, shard__lte=step.saved), 500)
        self._check_whole()

    def _check_whole(self) -> None:
        if not Run.objects.filter(pk=self.run.pk, being_pruned=False).exists():
            raise NotPossible(f"{self.run} is past its keeping time, and is being removed.")

    def columns(self) -> list[str]:
        if self.rejected:
            found = {"record_number": None, "reason": None}
            for row in self.rows():
                found.update(dict.fromkeys(row))
            return list(found)
        stored = (self._outputs(step).values_list("columns_json", flat=True) for step in self.steps)
        names = (name for shards in stored for shard in shards for name in values.decode(shard))
        return list(dict.fromkeys(names))

    def written_as(self, form: str) -> Iterator[bytes]:
        if form == "xlsx":
            return xlsx_parts(self._table())
        return map(str.encode, self.as_csv() if form == "csv" else self.as_jsonl())

    def as_jsonl(self) -> Iterator[str]:
        for row in self.rows():
            yield values.as_json(row) + "\n"

    def as_csv(self) -> Iterator[str]:
        return csv_lines(self._table())

    def _table(self) -> Iterator[list[Any]]:
        if columns := self.columns():
            yield columns
            yield from ([row.get(name) for name in columns] for row in self.rows())

    def _outputs(self, step: Step) -> QuerySet[ShardOutput]:
        return ShardOutput.objects.filter(step=step, number__lte=step.saved).order_by("number")


def _paged(rows: QuerySet[Any], size: int) -> Iterator[Any]:
    """By number, with no cursor left open while a slow reader takes its time."""
    last = 0
    while page := list(rows.filter(number__gt=last).order_by("number")[:size]):
        yield from page
        last = page[-1].number


def _rejection_row(rejection: Rejection) -> Row:
    record = values.decode(rejection.record_json)
    row = {"record_number": rejection.number, "reason": rejection.reason}
    for name, value in (record if isinstance(record, dict) else {"record": record}).items():
        while name in row:
            name += "_"
        row[name] = value
    return row
