"""A file's rejected records alone, laid out as that file was, to be mended and started again."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from typing import Any

from ledger.base import values
from runs.engine.batches.outputs import Export, Row
from runs.engine.batches.uploads import Upload, read_records
from runs.files import BadRecord
from runs.files.delimited import as_meant
from runs.files.dialect import SEPARATORS
from runs.files.header import LEFT_OVER
from runs.files.table import ORPHAN
from runs.models import Run

_JSON_ENDINGS = {".json", ".jsonl", ".ndjson"}


class RecordsToMend(Export):
    """For a run that has a file. Nothing is added to a record, so no column changes its name."""

    def __init__(self, run: Run, step: str | None = None) -> None:
        super().__init__(run, rejected=True, step=step)
        assert run.snapshot
        self.upload = Upload(run.snapshot)
        self.known = set(self.upload.columns)

    def best_format(self) -> str:
        """A broken JSON line has no cells, so it can be mended only as a line."""
        named = _JSON_ENDINGS.intersection(PurePath(self.upload.name.lower()).suffixes)
        lines = (each for each in islice(self._records(), 100) if isinstance(each, str))
        return "jsonl" if named or any(line.startswith("{") for line in lines) else "xlsx"

    def as_jsonl(self) -> Iterator[str]:
        for record in self._records():
            if isinstance(record, str):
                yield record + "\n"
                continue
            # Cells that are left over follow the object, so the line is broken until it is mended.
            row, left_over = self._apart(record)
            rest = f" {LEFT_OVER}: {values.as_json(left_over)}" if left_over else ""
            yield f"{values.as_json(row)}{rest}\n"

    def _table(self) -> Iterator[list[Any]]:
        """Cells that are left over go under a heading that has their row rejected again."""
        names: dict[str, Any] = {}
        most = 0
        for row, left_over in map(self._apart, self._records()):
            names.update(dict.fromkeys(row))
            most = max(most, len(left_over))
        if names:
            yield [*names, *[LEFT_OVER] * most]
            for row, left_over in map(self._apart, self._records()):
                yield [*map(row.get, names), *left_over, *[None] * (most - len(left_over))]

    def _records(self) -> Iterator[Row | str]:
        """A line that could not be read is given as its text."""
        for rejection in self.rejections():
            record = values.decode(rejection.record_json)
            if not isinstance(record, dict):
                yield {"record": record}
            else:
                yield record["text"] if self._is_a_line(rejection.number, record) else record

    def _is_a_line(self, number: int, record: dict[str, Any]) -> bool:
        if list(record) != ["text"] or number > len(self.upload):
            return False
        (read,) = read_records(self.upload, [number - 1])
        return isinstance(read, BadRecord) and read.values == record

    def _apart(self, record: Row | str) -> tuple[Row, list[Any]]:
        """Its cells by their columns, and those that are left over."""
        if isinstance(record, str):
            return self._in_cells(record)
        orphans = [name for name in record if name not in self.known and ORPHAN.fullmatch(name)]
        row = dict(record)
        return row, [row.pop(name) for name in orphans]

    def _in_cells(self, line: str) -> tuple[Row, list[str]]:
        """A misquoted row, split as well as it can be."""
        names = self.upload.columns
        splits = [next(csv.reader([line], delimiter=each)) for each in SEPARATORS]
        cells = min(splits, key=lambda cells: (len(cells) == 1, abs(len(cells) - len(names))))
        cells = list(map(as_meant, cells))
        return dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)), cells[len(names) :]
