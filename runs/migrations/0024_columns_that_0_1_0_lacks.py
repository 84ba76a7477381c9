"""Renames columns, so that a process of 0.1.0 can't start, take, move or prune a run.

Nor can it fire a night, handle an alert, or count as a worker.
"""

from typing import Any

from django.db import migrations, models


def renamed(model: str, name: str, kind: Any, **options: Any) -> migrations.AlterField:
    return migrations.AlterField(model, name, kind(db_column=f"{name}_v2", **options))


class Migration(migrations.Migration):
    dependencies = [("ledger", "0007_columns_that_0_1_0_lacks"), ("runs", "0023_pruned_nights")]

    operations = [
        renamed("Run", "alert_due", models.BooleanField, default=False),
        renamed("Run", "being_pruned", models.BooleanField, default=False),
        renamed("Run", "claimed_at", models.DateTimeField, null=True),
        renamed("Night", "reason", models.TextField, blank=True),
        renamed("Alert", "is_open", models.BooleanField, default=True),
        renamed("Alert", "next_try_at", models.DateTimeField, null=True),
        renamed("Worker", "seen_at", models.DateTimeField),
    ]
