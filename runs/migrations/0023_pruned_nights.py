from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0022_tries")]

    operations = [
        migrations.AddField("Schedule", "pruned_through", models.DateTimeField(null=True)),
    ]
