from django.db import migrations, models


def text() -> "models.TextField[str, str]":
    return models.TextField(blank=True, default="", db_default="")


class Migration(migrations.Migration):
    dependencies = [("runs", "0018_ranges")]
    operations = [
        migrations.AddField("Run", "file_choices_json", text()),
        migrations.AddField("Snapshot", "choices_json", text()),
        migrations.AddField("Snapshot", "layout_json", text()),
    ]
