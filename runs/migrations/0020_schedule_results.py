from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0019_file_choices")]

    operations = [
        migrations.AddField(
            "Schedule", "choices_json", models.TextField(blank=True, db_default="", default="")
        ),
        migrations.AddField(
            "Schedule", "result", models.TextField(blank=True, db_default="", default="")
        ),
        migrations.AddField(
            "Night", "result_path", models.TextField(blank=True, db_default="", default="")
        ),
        migrations.CreateModel(
            "BackfillNight",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slot", models.CharField(max_length=30)),
                ("at", models.DateTimeField()),
                ("by", models.CharField(max_length=200)),
                ("schedule", models.ForeignKey(db_index=False, on_delete=models.CASCADE, related_name="backfill", to="runs.schedule")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("schedule", "slot"), name="backfill_once_per_slot")
                ]
            },
        ),
    ]
