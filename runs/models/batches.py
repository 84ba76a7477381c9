"""What a batch reads and what it writes, kept in the database where every host can reach it."""

import zlib
from typing import Any

from django.db import models

from ledger.base import values


def packed(text: str) -> bytes:
    """At the quickest level: about as small as PostgreSQL would make it, and on SQLite too."""
    return zlib.compress(text.encode(), 1)


def unpacked(data: bytes | memoryview) -> Any:
    return values.decode(zlib.decompress(data).decode())


class Snapshot(models.Model):
    """A file's records as they were when the run started."""

    name = models.TextField()
    digest = models.CharField(max_length=64, blank=True)
    columns_json = models.TextField(default="[]")
    count = models.BigIntegerField(default=0)
    malformed = models.BigIntegerField(default=0)
    # For a file that was not Unicode: how it was read, and a few of its accented values as read.
    encoding = models.CharField(max_length=40, blank=True, default="", db_default="")
    accented_json = models.TextField(default="[]", db_default="[]")
    # What a person chose, and what reading found: the sheets, the first rows and the header.
    choices_json = models.TextField(blank=True, default="", db_default="")
    layout_json = models.TextField(blank=True, default="", db_default="")
    created_at = models.DateTimeField()

    @property
    def encoding_notice(self) -> str:
        """Only a person can tell whether the accents came out right."""
        if not self.encoding:
            return ""
        shown = ", ".join(f"“{value}”" for value in values.decode(self.accented_json))
        return (
            f"{self.name} was read as {self.encoding}{shown and ', which gives '}{shown}. "
            "If that looks wrong, save it as UTF-8, or start again and name its encoding: with "
            "--encoding, under Encoding on the start form or the schedule, or in the API."
        )


class SnapshotChunk(models.Model):
    """The records up to, but not including, position `end`, as compressed JSON."""

    pk = models.CompositePrimaryKey("snapshot", "end")
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="chunks", db_index=False)
    end = models.BigIntegerField()
    data = models.BinaryField()


class ShardOutput(models.Model):
    """One shard's outputs, in source order. Committed with the checkpoint of the same number."""

    pk = models.CompositePrimaryKey("step", "number")
    step = models.ForeignKey("runs.Step", models.CASCADE, related_name="outputs", db_index=False)
    number = models.PositiveIntegerField()
    columns_json = models.TextField()
    # Compressed JSON. A row with just those columns, in that order, may be the list of its values.
    data = models.BinaryField()

    def rows(self) -> list[dict[str, Any]]:
        names = values.decode(self.columns_json)
        return [
            dict(zip(names, row, strict=True)) if isinstance(row, list) else row
            for row in unpacked(self.data)
        ]


class Rejection(models.Model):
    """A record that a batch set aside. `number` counts from 1 in source order."""

    pk = models.CompositePrimaryKey("step", "number")
    step = models.ForeignKey("runs.Step", models.CASCADE, related_name="rejections", db_index=False)
    number = models.BigIntegerField()
    shard = models.PositiveIntegerField()
    reason = models.TextField()
    record_json = models.TextField()


class Range(models.Model):
    """A stretch of a batch's source. A hidden run works through it, under the batch's name."""

    run = models.OneToOneField("runs.Run", models.CASCADE, primary_key=True, related_name="range")
    batch = models.ForeignKey("runs.Step", models.CASCADE, related_name="ranges")
    number = models.IntegerField()  # from 1, in source order
    # The cursor that it starts from, and the one that it ends at. Null is an end of the source.
    bounds_json = models.TextField()
    # How many records come before it, and how many it had when it was planned.
    before = models.BigIntegerField()
    count = models.BigIntegerField()
    # How often in a row the agent has taken a path that didn't lead to the batch.
    strays = models.SmallIntegerField(default=0)

    class Meta:
        default_permissions = ()


class SetAside(models.Model):
    """A person's word that a record is to be rejected without being tried again."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="set_aside")
    step_name = models.TextField()
    number = models.BigIntegerField()
    record_key = models.TextField()
    reason = models.TextField()
