import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('runs', '0012_waits'),
    ]

    operations = [
        migrations.CreateModel(
            name='Question',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=500)),
                ('text', models.TextField()),
                ('details_json', models.TextField(default='{}')),
                ('role', models.CharField(default='operator', max_length=20)),
                ('schema_json', models.TextField(blank=True)),
                ('model_path', models.TextField(blank=True)),
                ('why_again', models.TextField(blank=True)),
                ('asked_at', models.DateTimeField()),
                ('until', models.DateTimeField(null=True)),
                ('alerted', models.BooleanField(default=False)),
                ('answered_at', models.DateTimeField(null=True)),
                ('outcome', models.CharField(blank=True, choices=[('approved', 'Approved'), ('declined', 'Declined'), ('timed_out', 'Timed out')], max_length=10)),
                ('by', models.CharField(blank=True, max_length=200)),
                ('note', models.TextField(blank=True)),
                ('values_json', models.TextField(default='{}')),
                ('superseded', models.BooleanField(default=False)),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='questions', to='runs.run')),
                ('step', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='questions', to='runs.step')),
            ],
            options={
                'default_permissions': (),
                'indexes': [models.Index(condition=models.Q(('answered_at', None)), fields=['id'], name='question_open'), models.Index(condition=models.Q(('answered_at', None)), fields=['role', 'id'], name='question_for_role'), models.Index(condition=models.Q(('alerted', False), ('answered_at', None)), fields=['id'], name='question_to_alert')],
                'constraints': [models.UniqueConstraint(condition=models.Q(('answered_at', None)), fields=('step',), name='one_open_question')],
            },
        ),
    ]
