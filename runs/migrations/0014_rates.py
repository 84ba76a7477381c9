import django.db.models.deletion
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
        migrations.CreateModel(
            name='Deferral',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('step_name', models.CharField(max_length=500)),
                ('attempt', models.IntegerField()),
                ('reason', models.CharField(max_length=20)),
                ('until', models.DateTimeField()),
                ('waited', models.FloatField(default=0)),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='runs.run')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('run', 'step_name'), name='deferral_once_per_step')],
            },
        ),
    ]
