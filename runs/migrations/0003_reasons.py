from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_plainer_names")]

    operations = [
        migrations.AddField(
            "Run", "reason", models.CharField(blank=True, db_default="", default="", max_length=20)
        ),
        migrations.AddField(
            "Night", "by_hand", models.BooleanField(db_default=False, default=False)
        ),
    ]
