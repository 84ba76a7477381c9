from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0019_file_choices")]
    operations: list[migrations.operations.base.Operation] = []
