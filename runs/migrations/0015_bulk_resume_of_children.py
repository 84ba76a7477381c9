from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('runs', '0014_rates'),
    ]

    operations = [
        migrations.AddField(
            model_name='bulkresume',
            name='parent',
            field=models.UUIDField(null=True),
        ),
    ]
