import django.db.models.deletion
import django.db.models.lookups
import runs.models.run
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("agent", models.CharField(max_length=100)),
                ("queue", models.CharField(max_length=50)),
                ("input_json", models.TextField(default="{}")),
                ("file", models.TextField(blank=True)),
                ("cron", models.CharField(max_length=200)),
                ("time_zone", models.CharField(max_length=64)),
                ("due_by", models.TimeField(null=True)),
                ("skip_missed", models.BooleanField(default=False)),
                ("max_rejected_percent", models.FloatField(null=True)),
                ("next_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("columns_json", models.TextField(default="[]")),
                ("count", models.BigIntegerField(default=0)),
                ("malformed", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("verbs", models.JSONField()),
                ("agents", models.JSONField()),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                ("used_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("host", models.CharField(max_length=255)),
                ("pid", models.PositiveIntegerField()),
                ("queue", models.CharField(max_length=50)),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=400)),
                ("is_open", models.BooleanField(default=True)),
                ("sentence", models.TextField()),
                ("path", models.TextField()),
                ("count", models.PositiveIntegerField(default=1)),
                ("created_at", models.DateTimeField()),
                ("last_seen_at", models.DateTimeField()),
                ("next_try_at", models.DateTimeField(null=True)),
                ("tries", models.PositiveIntegerField(default=0)),
                ("taken_by", models.JSONField(default=list)),
                ("sent_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["next_try_at"], name="alert_due"),
                    models.Index(
                        fields=["key"], name="alert_by_key", opclasses=["varchar_pattern_ops"]
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_open", True)), fields=("key",), name="alert_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Recovery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("agent", models.CharField(max_length=100)),
                ("stage", models.CharField(max_length=100)),
                ("cause", models.CharField(blank=True, max_length=100)),
                ("risk", models.CharField(max_length=8)),
                ("wanted", models.PositiveIntegerField()),
                ("resumed", models.PositiveIntegerField(default=0)),
                ("per_minute", models.PositiveIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("done", "Done"),
                            ("cancelled", "Stopped"),
                            ("failed", "Halted"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField()),
                ("paced_at", models.DateTimeField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state", "running")),
                        fields=("agent", "stage"),
                        name="one_recovery_a_group",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=runs.models.run.new_id, primary_key=True, serialize=False
                    ),
                ),
                ("agent", models.CharField(max_length=100)),
                ("key", models.CharField(blank=True, max_length=200)),
                ("title", models.CharField(max_length=200)),
                ("queue", models.CharField(max_length=50)),
                ("input_json", models.TextField()),
                ("file_path", models.TextField(blank=True)),
                ("file_last_tried", models.CharField(blank=True, max_length=100)),
                ("max_rejected_percent", models.FloatField(null=True)),
                ("started_by", models.CharField(blank=True, max_length=200)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("paused", "Paused"),
                            ("failed", "Failed"),
                            ("blocked", "Blocked"),
                            ("succeeded", "Succeeded"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("attempt", models.IntegerField(default=0)),
                ("worker", models.CharField(blank=True, max_length=32)),
                ("lease_until", models.DateTimeField(null=True)),
                ("held_for", models.CharField(blank=True, max_length=60)),
                ("pause_requested", models.BooleanField(default=False)),
                ("crashes", models.SmallIntegerField(default=0)),
                ("step_name", models.TextField(blank=True)),
                ("record", models.BigIntegerField(null=True)),
                ("record_json", models.TextField(blank=True)),
                ("record_key", models.TextField(blank=True)),
                ("steps_done", models.IntegerField(default=0)),
                ("steps_total", models.IntegerField(null=True)),
                ("records_done", models.BigIntegerField(default=0)),
                ("records_rejected", models.BigIntegerField(default=0)),
                ("records_total", models.BigIntegerField(null=True)),
                ("turns", models.BigIntegerField(default=0)),
                ("tool_calls", models.BigIntegerField(default=0)),
                ("tokens_in", models.BigIntegerField(default=0)),
                ("tokens_out", models.BigIntegerField(default=0)),
                ("result_json", models.TextField(default="null")),
                ("error", models.TextField(blank=True)),
                ("traceback", models.TextField(blank=True)),
                ("stage", models.CharField(blank=True, max_length=100)),
                ("cause", models.CharField(blank=True, max_length=100)),
                (
                    "risk",
                    models.CharField(
                        choices=[
                            ("safe", "Safe to resume"),
                            ("doubt", "In doubt"),
                            ("declined", "Declined"),
                        ],
                        max_length=8,
                        null=True,
                    ),
                ),
                ("being_pruned", models.BooleanField(default=False)),
                ("alert_due", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField()),
                ("changed_at", models.DateTimeField()),
                ("claimed_at", models.DateTimeField(null=True)),
                ("work_seconds", models.FloatField(default=0)),
                (
                    "errand_for",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="errands",
                        to="ledger.entry",
                    ),
                ),
                (
                    "recovery",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="runs",
                        to="runs.recovery",
                    ),
                ),
                (
                    "retry_of",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="retries",
                        to="runs.run",
                    ),
                ),
                (
                    "snapshot",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="runs.snapshot",
                    ),
                ),
            ],
            options={
                "permissions": [("operate", "Can start, resume, pause and cancel runs")],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SetAside",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step_name", models.TextField()),
                ("number", models.BigIntegerField()),
                ("record_key", models.TextField()),
                ("reason", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="set_aside",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SnapshotChunk",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "snapshot",
                        "end",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("end", models.BigIntegerField()),
                ("data", models.BinaryField()),
                (
                    "snapshot",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="runs.snapshot",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=500)),
                (
                    "kind",
                    models.CharField(
                        choices=[("step", "Step"), ("effect", "Effect"), ("shards", "Shards")],
                        max_length=6,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("started", "Started"),
                            ("overdue", "Timed out"),
                            ("waiting", "Waiting"),
                            ("failed", "Failed"),
                            ("blocked", "Blocked"),
                            ("released", "Released"),
                            ("done", "Done"),
                        ],
                        max_length=8,
                    ),
                ),
                ("saved", models.IntegerField(default=0)),
                ("failures", models.IntegerField(default=0)),
                ("tries_spent", models.IntegerField(default=0)),
                ("waits_spent", models.SmallIntegerField(db_default=0)),
                ("error", models.TextField(blank=True)),
                ("summary", models.TextField(blank=True, db_default="")),
                ("refusal_seen", models.IntegerField(null=True)),
                ("started_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "entry",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="steps",
                        to="ledger.entry",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ShardOutput",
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
                ("number", models.PositiveIntegerField()),
                ("columns_json", models.TextField()),
                ("data", models.BinaryField()),
                (
                    "step",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="outputs",
                        to="runs.step",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rejection",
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
                ("number", models.BigIntegerField()),
                ("shard", models.PositiveIntegerField()),
                ("reason", models.TextField()),
                ("record_json", models.TextField()),
                (
                    "step",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rejections",
                        to="runs.step",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Checkpoint",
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
                ("value_json", models.TextField()),
                ("created_at", models.DateTimeField()),
                (
                    "step",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="checkpoints",
                        to="runs.step",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Stint",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run",
                        "number",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("began_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField()),
                ("ending", models.CharField(max_length=10)),
                ("steps_done", models.PositiveIntegerField()),
                ("records_done", models.BigIntegerField()),
                ("work_seconds", models.FloatField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stints",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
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
                        ],
                        max_length=20,
                    ),
                ),
                ("attempt", models.PositiveIntegerField()),
                ("by", models.CharField(blank=True, max_length=200)),
                ("detail", models.TextField(blank=True)),
                ("mark", models.CharField(blank=True, max_length=64)),
                ("at", models.DateTimeField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("mark", ""), _negated=True),
                        fields=("run", "mark"),
                        name="note_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Night",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slot", models.CharField(max_length=30)),
                ("at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("started", "Started"),
                            ("held", "Held back"),
                            ("missed", "Missed"),
                            ("skipped", "Skipped"),
                        ],
                        max_length=7,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("changed_at", models.DateTimeField()),
                (
                    "run",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="night",
                        to="runs.run",
                    ),
                ),
                (
                    "schedule",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="nights",
                        to="runs.schedule",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["schedule", "at"], name="night_in_order"),
                    models.Index(fields=["state", "changed_at"], name="night_by_state"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("schedule", "slot"), name="night_once_per_slot")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["queue", "due_at"],
                name="run_due",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["state", "id"], name="run_by_state"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["agent", "id"], name="run_by_agent"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["key"], name="run_by_key"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("snapshot__isnull", False)),
                fields=["snapshot"],
                name="run_by_snapshot",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("risk__isnull", False)),
                fields=["agent", "stage", "risk", "cause", "state"],
                name="run_in_trouble",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("records_total__isnull", False)),
                fields=["id"],
                name="run_of_batch",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("recovery__isnull", False)),
                fields=["recovery"],
                name="run_by_recovery",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("alert_due", True)), fields=["id"], name="run_to_alert"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("retry_of__isnull", False)),
                fields=["retry_of"],
                name="run_by_original",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("errand_for__isnull", False)),
                fields=["errand_for"],
                name="run_by_errand",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    models.Q(("key", ""), _negated=True),
                    models.Q(("state", "cancelled"), _negated=True),
                ),
                fields=("key", "agent"),
                name="run_once_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=django.db.models.lookups.Exact(
                    models.ExpressionWrapper(
                        models.Q(("lease_until__isnull", False)), models.BooleanField()
                    ),
                    models.ExpressionWrapper(models.Q(("state", "running")), models.BooleanField()),
                ),
                name="run_leased_while_running",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=django.db.models.lookups.Exact(
                    models.ExpressionWrapper(
                        models.Q(("due_at__isnull", False)), models.BooleanField()
                    ),
                    models.ExpressionWrapper(
                        models.Q(("state", "queued"), ("state", "waiting"), _connector="OR"),
                        models.BooleanField(),
                    ),
                ),
                name="run_due_while_queued",
            ),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(fields=["run", "id"], name="step_in_order"),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                condition=models.Q(("entry__isnull", False)), fields=["entry"], name="step_by_entry"
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("run", "name"), name="step_once_per_run"),
        ),
    ]
