import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0015_bulk_resume_of_children"),
    ]

    operations = [
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("key", models.CharField(max_length=400)),
                ("ended", models.BooleanField(default=False)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("ended", False)), fields=("key",), name="incident_once"
                    )
                ],
            },
        ),
    ]
