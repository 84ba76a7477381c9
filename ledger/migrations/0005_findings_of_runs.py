from django.db import migrations, models

KINDS = [
    ("found", "Lookup found it"),
    ("not_found", "Lookup did not find it"),
    ("declined", "Lookup found it declined"),
    ("in_progress", "Lookup found it in progress"),
    ("failed", "Lookup failed"),
    ("contradiction", "A confirmation contradicts this entry"),
    ("refusal_taken", "A run went on without it"),
    ("given_up", "A run asked for it to be undone"),
]


class Migration(migrations.Migration):
    dependencies = [("ledger", "0004_movements_of_old_entries")]

    operations = [
        migrations.AlterField("finding", "kind", models.CharField(choices=KINDS, max_length=15))
    ]
