from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0017_waiting_indexes")]
    operations: list[migrations.operations.base.Operation] = []
