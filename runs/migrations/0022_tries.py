from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0021_mending_and_budgets")]

    operations = []
