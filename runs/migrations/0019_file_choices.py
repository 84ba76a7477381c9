from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0018_ranges")]
    operations: list[migrations.operations.base.Operation] = []
