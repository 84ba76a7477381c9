import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0006_final_refusals_and_remarks"),
        ("runs", "0020_schedule_results"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="run",
            options={
                "default_permissions": (),
                "permissions": [
                    ("view_dashboard", "Can see runs, nights and the ledger"),
                    ("operate", "Can start, resume, pause and cancel runs"),
                    ("mend", "Can correct a stopped run's input, and redo its steps"),
                ],
            },
        ),
        migrations.AddField(
            model_name="run",
            name="token_budget",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="trace_parent",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="schedule",
            name="token_budget",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="parallel_call",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="step",
            name="transcript_json",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="event",
            name="kind",
            field=models.CharField(
                choices=[
                    ("crashed", "Crashed"),
                    ("failed", "Failed"),
                    ("blocked", "Blocked"),
                    ("resumed", "Resumed"),
                    ("paused", "Paused"),
                    ("cancelled", "Cancelled"),
                    ("amended", "Amended"),
                    ("note", "Note"),
                    ("set aside", "Record set aside"),
                    ("answered", "Answered"),
                    ("mended", "Mended"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="step",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="steps",
                to="runs.run",
            ),
        ),
        migrations.CreateModel(
            name="Mending",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("by", models.CharField(max_length=200)),
                ("why", models.TextField(blank=True)),
                ("at", models.DateTimeField()),
                ("from_step", models.CharField(blank=True, max_length=500)),
                ("input_before_json", models.TextField(blank=True)),
                ("input_after_json", models.TextField(blank=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mendings",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="step",
            name="mending",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="steps",
                to="runs.mending",
            ),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                condition=models.Q(("mending__isnull", False)),
                fields=["mending", "id"],
                name="step_set_aside",
            ),
        ),
    ]
