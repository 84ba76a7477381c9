import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0021_mending_and_budgets"),
    ]

    operations = [
        migrations.AddField(
            model_name="checkpoint",
            name="log_json",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="seconds",
            field=models.FloatField(null=True),
        ),
        migrations.CreateModel(
            name="Try",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "step",
                        "number",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("number", models.IntegerField()),
                ("attempt", models.IntegerField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("failed", "Failed"),
                            ("overdue", "Timed out"),
                            ("stopped", "Stopped"),
                        ],
                        max_length=8,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("traceback", models.TextField(blank=True)),
                ("log_json", models.TextField(null=True)),
                ("seconds", models.FloatField(null=True)),
                ("ended_at", models.DateTimeField()),
                (
                    "step",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tries",
                        to="runs.step",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
