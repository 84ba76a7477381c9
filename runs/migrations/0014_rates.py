from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('runs', '0013_questions'),
    ]

    operations = [
        migrations.CreateModel(
            name='Rate',
            fields=[
                ('name', models.CharField(max_length=100, primary_key=True, serialize=False)),
            ],
        ),
    ]
