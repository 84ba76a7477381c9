from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0005_findings_of_runs"),
    ]

    operations = [
        migrations.AddField(
            model_name="entry",
            name="final_refusals",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="send",
            name="remark",
            field=models.TextField(blank=True, db_default=""),
        ),
    ]
