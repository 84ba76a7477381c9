"""Builds the movements of each entry that 0.1.0 wrote, from its sends, findings and amendments.

What those don't prove is left unknown: an empty request, and no amount.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

from django.core.management.color import no_style
from django.db import migrations
from django.db.models import Max

from ._from_0_1_0 import changes
from ._from_0_1_0.replay import Replay
from ._from_0_1_0.rows import COLUMNS, History

PAGE = 500


def build_movements(apps: Any, editor: Any) -> None:
    connection = editor.connection
    tables = {
        name: apps.get_model("ledger", name).objects.using(connection.alias)
        for name in (*COLUMNS, "Movement")
    }
    movements = tables["Movement"]
    # IDs are given here, so that a movement can name another of the same insert.
    ids = count((movements.aggregate(last=Max("pk"))["last"] or 0) + 1)
    for page in pages(tables):
        replays = [Replay(history, ids) for history in page]
        movements.bulk_create(
            movements.model(
                entry_id=replay.own.entry.id,
                action=replay.own.entry.action,
                subject=replay.own.entry.subject,
                **vars(movement),
            )
            for replay in replays
            for movement in replay.book.movements
        )
        update(tables["Entry"], [row for each in replays for row in changes.of_entries(each)])
        update(tables["Send"], [row for each in replays for row in changes.of_sends(each)])
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), [movements.model]):
            cursor.execute(statement)


def pages(tables: dict[str, Any]) -> Iterator[list[History]]:
    """The effects that have no movements, each with its undos."""

    def rows(name: str, **where: Any) -> Any:
        found = tables[name].filter(**where).order_by("pk")
        return found.values_list(*COLUMNS[name].split(), named=True)

    last = 0
    while effects := list(rows("Entry", undoes=None, pk__gt=last)[:PAGE]):
        span = (effects[0].id, last := effects[-1].id)
        undos = list(rows("Entry", undoes__id__range=span))
        histories = {entry.id: History(entry) for entry in (*effects, *undos)}
        for undo in undos:
            histories[undo.undoes_id].undos.append(histories[undo.id])
        ids = list(histories)
        for start in range(0, len(ids), PAGE):
            for name in ("Send", "Finding", "Amendment"):
                for row in rows(name, entry__in=ids[start : start + PAGE]):
                    getattr(histories[row.entry_id], f"{name.lower()}s").append(row)
        done = set(tables["Movement"].filter(entry__id__range=span).values_list("entry", flat=True))
        yield [histories[entry.id] for entry in effects if entry.id not in done]


def update(table: Any, rows: list[tuple[int, dict[str, Any]]]) -> None:
    by_columns = defaultdict(list)
    for pk, columns in rows:
        by_columns[tuple(columns)].append(table.model(pk=pk, **columns))
    for names, objects in by_columns.items():
        table.bulk_update(objects, names, batch_size=100)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_movements")]

    operations = [migrations.RunPython(build_movements, migrations.RunPython.noop)]
