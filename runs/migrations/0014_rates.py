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
                ('gate', models.DateTimeField()),
                ('gap', models.DurationField()),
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
        migrations.CreateModel(
            name='Place',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('in_line', models.BooleanField(default=True)),
                ('called_for', models.DateTimeField(null=True)),
                ('run', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='runs.run')),
                ('rate', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='runs.rate')),
            ],
            options={
                'indexes': [models.Index(condition=models.Q(('in_line', True)), fields=['rate', 'id'], name='place_in_line')],
            },
        ),
    ]
