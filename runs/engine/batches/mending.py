"""A file's rejected records alone, laid out as that file was, to be mended and started again."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from typing import Any

from ledger.base import values
from ledger.base.spreadsheets import unescaped
from runs.engine.batches.outputs import Export, Row
from runs.engine.batches.uploads import Upload, read_records
from runs.files import BadRecord
from runs.files.dialect import SEPARATORS
from runs.models import Run

_JSON_ENDINGS = {".json", ".jsonl", ".ndjson"}


class RecordsToMend(Export):
    """For a run that has a file. Nothing is added to a record, so no column changes its name."""

    def __init__(self, run: Run, step: str | None = None) -> None:
        super().__init__(run, rejected=True, step=step)
        assert run.snapshot
        self.upload = Upload(run.snapshot)

    def best_format(self) -> str:
        """A broken JSON line has no cells, so it can be mended only as a line."""
        named = _JSON_ENDINGS.intersection(PurePath(self.upload.name.lower()).suffixes)
        lines = (each for each in islice(self._records(), 100) if isinstance(each, str))
        return "jsonl" if named or any(line.startswith("{") for line in lines) else "xlsx"

    def as_jsonl(self) -> Iterator[str]:
        for record in self._records():
            yield (record if isinstance(record, str) else values.as_json(record)) + "\n"

    def rows(self) -> Iterator[Row]:
        for record in self._records():
            yield self._in_cells(record) if isinstance(record, str) else record

    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows() for name in row))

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

    def _in_cells(self, line: str) -> Row:
        """A misquoted row, split as well as it can be. Cells that are left over get columns."""
        names = self.upload.columns
        splits = [next(csv.reader([line], delimiter=each)) for each in SEPARATORS]
        cells = min(splits, key=lambda cells: (len(cells) == 1, abs(len(cells) - len(names))))
        extra = [f"left over {number + 1}" for number in range(len(cells) - len(names))]
        return dict.fromkeys(names, "") | dict(
            zip(names + extra, map(unescaped, cells), strict=False)
        )
