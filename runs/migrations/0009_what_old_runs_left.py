"""Takes from each entry what a cancel takes from it today, and 0.1.0's did not."""

from typing import Any

from django.db import migrations
from django.db.models import Exists, OuterRef, Subquery

PROPOSED = "Cancel this run, or have an admin review the entry, which shows both."


def tables(apps: Any, editor: Any, *labels: str) -> list[Any]:
    return [apps.get_model(label).objects.using(editor.connection.alias) for label in labels]


def clear_stale_proposals(apps: Any, editor: Any) -> None:
    """A proposal is the request of the last run that blocked on it, and ends with that run."""
    entries, steps, events = tables(apps, editor, "ledger.Entry", "runs.Step", "runs.Event")
    proposals = entries.exclude(proposed_json="").values_list("pk", "proposed_json")
    for pk, proposed_json in list(proposals):
        stopped = steps.filter(entry=pk).exclude(state="done")
        blocks = events.filter(run__in=stopped.values("run"), detail__endswith=PROPOSED)
        last = blocks.filter(kind="blocked").order_by("pk").values_list("run", flat=True).last()
        asking = stopped.filter(run=last).exclude(run__state__in=["succeeded", "cancelled"])
        if not asking.update(request_json=proposed_json):
            entries.filter(pk=pk).update(proposed_json="")


def forget_outdated_keeps(apps: Any, editor: Any) -> None:
    """What an admin left standing after one cancel says nothing of a later one."""
    entries, amendments, events = tables(
        apps, editor, "ledger.Entry", "ledger.Amendment", "runs.Event"
    )
    keeps = amendments.filter(entry=OuterRef("pk"), kind="keep").order_by("-pk")
    kept = entries.filter(kept=True, state="confirmed").alias(at=Subquery(keeps.values("at")[:1]))
    since = events.filter(run__steps__entry=OuterRef("pk"), kind="cancelled", at__gt=OuterRef("at"))
    kept.filter(Exists(since)).update(kept=False)


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0004_movements_of_old_entries"),
        ("runs", "0008_requests_of_steps"),
    ]

    operations = [
        migrations.RunPython(clear_stale_proposals, migrations.RunPython.noop),
        migrations.RunPython(forget_outdated_keeps, migrations.RunPython.noop),
    ]
