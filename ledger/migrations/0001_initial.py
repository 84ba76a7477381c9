import django.db.models.deletion
import uuid
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Hold",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.CharField(blank=True, max_length=60, unique=True)),
                ("held", models.BooleanField(default=True)),
                ("by", models.CharField(max_length=200)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("identity", models.UUIDField(default=uuid.uuid4)),
            ],
        ),
        migrations.CreateModel(
            name="Deed",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("by", models.CharField(max_length=200)),
                ("what", models.TextField()),
                ("path", models.TextField(blank=True)),
                ("at", models.DateTimeField()),
            ],
            options={
                "indexes": [models.Index(fields=["by", "id"], name="deed_by_author")],
            },
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.CharField(max_length=80)),
                ("subject", models.CharField(max_length=255)),
                ("provider", models.CharField(max_length=255)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Being sent"),
                            ("unknown", "In doubt"),
                            ("confirmed", "Confirmed"),
                            ("refused", "Refused"),
                            ("unsent", "Not sent"),
                            ("reversing", "Being undone"),
                            ("reversed", "Undone"),
                        ],
                        max_length=10,
                    ),
                ),
                ("version", models.PositiveIntegerField(default=0)),
                ("request_json", models.TextField()),
                ("proposed_json", models.TextField(blank=True)),
                ("accepted_json", models.TextField(blank=True)),
                ("generation", models.PositiveIntegerField(default=1)),
                ("key", models.CharField(max_length=36)),
                ("key_first_sent_at", models.DateTimeField(null=True)),
                ("key_expires_at", models.DateTimeField(null=True)),
                ("reference", models.TextField(blank=True)),
                ("deadline", models.DateTimeField(null=True)),
                ("confirmation_id", models.TextField(blank=True)),
                ("confirmed_at", models.DateTimeField(null=True)),
                ("contradicted", models.BooleanField(default=False)),
                ("abandoned", models.BooleanField(default=False)),
                ("relied_on_at", models.DateTimeField(null=True)),
                ("kept", models.BooleanField(default=False)),
                ("left_standing", models.TextField(blank=True)),
                ("detail", models.TextField(blank=True)),
                ("created_at", models.DateTimeField()),
                ("changed_at", models.DateTimeField()),
                (
                    "undoes",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="undos",
                        to="ledger.entry",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "entries",
                "permissions": [("amend_entry", "Can amend and undo ledger entries")],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Amendment",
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
                            ("happened", "It happened"),
                            ("did-not-happen", "It didn't happen"),
                            ("reversed", "It was reversed"),
                            ("again", "Do it again"),
                            ("accept", "Accept the new request"),
                            ("keep", "It has been dealt with"),
                            ("release", "Release it from a run"),
                            ("entered", "Done outside"),
                            ("undo", "Undo it"),
                        ],
                        max_length=15,
                    ),
                ),
                ("by", models.CharField(max_length=200)),
                ("reason", models.TextField()),
                ("override", models.BooleanField(default=False)),
                ("before", models.JSONField()),
                ("after", models.JSONField()),
                ("at", models.DateTimeField()),
                (
                    "entry",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="amendments",
                        to="ledger.entry",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=36)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("found", "Lookup found it"),
                            ("not_found", "Lookup did not find it"),
                            ("declined", "Lookup found it declined"),
                            ("in_progress", "Lookup found it in progress"),
                            ("failed", "Lookup failed"),
                            ("contradiction", "A confirmation contradicts this entry"),
                        ],
                        max_length=15,
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("by", models.CharField(max_length=200)),
                ("at", models.DateTimeField()),
                (
                    "entry",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="findings",
                        to="ledger.entry",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Send",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=36)),
                ("sender", models.CharField(max_length=80)),
                ("process", models.CharField(max_length=32)),
                ("version", models.PositiveIntegerField()),
                ("started_at", models.DateTimeField()),
                ("deadline", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("pending", "Being sent"),
                            ("unknown", "In doubt"),
                            ("confirmed", "Confirmed"),
                            ("refused", "Refused"),
                            ("unsent", "Not sent"),
                            ("reversing", "Being undone"),
                            ("reversed", "Undone"),
                        ],
                        max_length=10,
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                (
                    "entry",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sends",
                        to="ledger.entry",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["state", "id"], name="entry_by_state"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["created_at"], name="entry_by_time"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("abandoned", True)),
                fields=["state", "kept"],
                name="entry_abandoned",
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("undoes__isnull", False)),
                fields=["undoes"],
                name="entry_by_original",
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["confirmation_id"], name="entry_by_confirmation"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("contradicted", True)), fields=["id"], name="entry_contradicted"
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("left_standing__gt", "")), fields=["id"], name="entry_doubled"
            ),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=models.UniqueConstraint(
                fields=("subject", "action"), name="entry_once_per_subject"
            ),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=models.CheckConstraint(
                condition=models.Q(("confirmation_id", ""), ("state", "confirmed"), _negated=True),
                name="entry_confirmed_has_id",
            ),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=models.CheckConstraint(
                condition=models.Q(("deadline", None), ("state", "pending"), _negated=True),
                name="entry_pending_has_deadline",
            ),
        ),
        migrations.AddIndex(
            model_name="send",
            index=models.Index(
                condition=models.Q(("ended_at", None)), fields=["process"], name="send_open"
            ),
        ),
    ]
