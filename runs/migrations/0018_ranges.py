from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0017_waiting_indexes")]
    operations = [
        migrations.AddField(
            model_name="run",
            name="range_of",
            field=models.ForeignKey(
                "runs.run", models.CASCADE, db_index=False, null=True, related_name="ranges"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(range_of__isnull=False), fields=["range_of"], name="run_by_whole"
            ),
        ),
        migrations.CreateModel(
            name="Range",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        "runs.run", models.CASCADE, primary_key=True, related_name="range", serialize=False
                    ),
                ),
                ("batch", models.ForeignKey("runs.step", models.CASCADE, related_name="ranges")),
                ("number", models.IntegerField()),
                ("bounds_json", models.TextField()),
                ("before", models.BigIntegerField()),
                ("count", models.BigIntegerField()),
                ("strays", models.SmallIntegerField(default=0)),
            ],
            options={"default_permissions": ()},
        ),
    ]
