"""What `run.shards` returns."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import UUID, uuid5

from runs.engine.batches.outputs import Export, Row, format_for
from runs.engine.errors import Fatal
from runs.files.replacing import write_whole
from runs.models import Run


@dataclass(frozen=True)
class Totals:
    # A slot is no field, so `==`, `asdict` and `vars` see the two counts alone.
    __slots__ = ("__dict__", "__weakref__", "_batch")

    done: int
    rejected: int

    @classmethod
    def of(cls, run_id: UUID, step_name: str, done: int, rejected: int) -> "Totals":
        totals = cls(done, rejected)
        object.__setattr__(totals, "_batch", (run_id, step_name))
        return totals

    def __reduce__(self) -> tuple[Any, ...]:
        batch = getattr(self, "_batch", ())
        return self.of if batch else type(self), (*batch, self.done, self.rejected)

    def outputs(self) -> Iterator[Row]:
        """What `work` returned for each record, in source order, read a few shards at a time."""
        return self._stored().rows()

    def rejects(self) -> Iterator[Row]:
        """Each has its `record_number` and `reason`, and then the record's own fields."""
        return self._stored(rejected=True).rows()

    def export(self, path: str | os.PathLike[str], format: str | None = None) -> str:
        """Writes the outputs whole or not at all, and returns the file's absolute path."""
        file, stored = Path(path).expanduser().absolute(), self._stored()
        try:
            form = format_for(file, format)
        except ValueError as error:
            raise Fatal(str(error)) from None
        writer = uuid5(stored.run.pk, ascii(file.name)).hex
        try:
            write_whole(file, stored.written_as(form), writer)
        except OSError as error:  # as it is, it would name the draft
            raise OSError(error.errno, f"Can't write {file}: {error.strerror or error}") from None
        return str(file)

    def _stored(self, *, rejected: bool = False) -> Export:
        if not (batch := getattr(self, "_batch", None)):
            raise Fatal("Only the totals that run.shards returns have outputs and rejects.")
        return Export(Run.objects.only("title").get(pk=batch[0]), rejected=rejected, step=batch[1])
