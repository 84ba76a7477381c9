"""Renames a model. Its table keeps its name, so nothing is rewritten."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]

    operations = [
        migrations.AlterModelTable("Deed", "ledger_deed"),
        migrations.RenameModel("Deed", "AuditEvent"),
    ]
