"""Renames two models and two fields. Tables, columns and indexes stay as they are."""

from typing import Any

from django.db import migrations, models


def link(to: str, on_delete: Any, related_name: str, **more: Any) -> Any:
    return models.ForeignKey(to, on_delete, related_name=related_name, db_index=False, **more)


def index(field: str, name: str) -> models.Index:
    return models.Index(fields=[field], condition=models.Q(**{f"{field}__isnull": False}), name=name)


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]

    operations = [
        migrations.AlterModelTable("Stint", "runs_stint"),
        migrations.RenameModel("Stint", "AttemptRecord"),
        migrations.AlterModelTable("Recovery", "runs_recovery"),
        migrations.RenameModel("Recovery", "BulkResume"),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "AttemptRecord", "run", link("runs.run", models.CASCADE, "attempts")
                ),
                migrations.RemoveIndex("Run", "run_by_recovery"),
                migrations.RemoveIndex("Run", "run_by_errand"),
                migrations.RenameField("Run", "recovery", "bulk_resume"),
                migrations.RenameField("Run", "errand_for", "for_entry"),
                migrations.AlterField(
                    "Run",
                    "bulk_resume",
                    link(
                        "runs.bulkresume", models.SET_NULL, "runs", null=True, db_column="recovery_id"
                    ),
                ),
                migrations.AlterField(
                    "Run",
                    "for_entry",
                    link(
                        "ledger.entry",
                        models.PROTECT,
                        "ledger_runs",
                        null=True,
                        db_column="errand_for_id",
                    ),
                ),
                migrations.AddIndex("Run", index("bulk_resume", "run_by_recovery")),
                migrations.AddIndex("Run", index("for_entry", "run_by_errand")),
            ]
        ),
    ]
