from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0006_encodings")]

    operations = [migrations.AddField("Alert", "entry_ids", models.JSONField(null=True))]
