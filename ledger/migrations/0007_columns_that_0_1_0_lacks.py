"""Renames columns, so that a process of 0.1.0 can't change an entry, or act in a person's name."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0006_final_refusals_and_remarks")]

    operations = [
        migrations.AlterField(
            "Entry", "relied_on_at", models.DateTimeField(null=True, db_column="relied_on_at_v2")
        ),
        migrations.AlterField("AuditEvent", "path", models.TextField(blank=True, db_column="path_v2")),
    ]
