from django.db import migrations, models


def encoding() -> "models.CharField[str, str]":
    return models.CharField(blank=True, db_default="", default="", max_length=40)


class Migration(migrations.Migration):
    dependencies = [("runs", "0005_view_dashboard")]

    operations = [
        migrations.AddField("Run", "file_encoding", encoding()),
        migrations.AddField("Schedule", "encoding", encoding()),
        migrations.AddField("Snapshot", "encoding", encoding()),
        migrations.AddField(
            "Snapshot", "accented_json", models.TextField(db_default="[]", default="[]")
        ),
    ]
