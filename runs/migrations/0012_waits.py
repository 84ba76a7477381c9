"""Waits, signals, children and turns."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('ledger', '0004_movements_of_old_entries'),
        ('runs', '0011_notify_when_due'),
    ]

    operations = [
        migrations.CreateModel(
            name='Child',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.IntegerField()),
                ('own', models.BooleanField()),
                ('place', models.CharField(choices=[('held', 'Held'), ('going', 'Going'), ('stopped', 'Stopped')], max_length=7, null=True)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Signal',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('topic', models.CharField(max_length=500)),
                ('value_json', models.TextField()),
                ('key', models.CharField(blank=True, max_length=200)),
                ('by', models.CharField(blank=True, max_length=200)),
                ('sent_at', models.DateTimeField()),
                ('read_at', models.DateTimeField(null=True)),
                ('read_by', models.CharField(blank=True, max_length=500)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Wait',
            fields=[
                ('step', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='wait', serialize=False, to='runs.step')),
                ('since', models.DateTimeField()),
                ('until', models.DateTimeField(null=True)),
                ('topic', models.CharField(blank=True, max_length=500)),
                ('concurrency', models.IntegerField(null=True)),
                ('for_stopped', models.BooleanField(default=True)),
            ],
        ),
        migrations.AddField(
            model_name='attemptrecord',
            name='reason',
            field=models.CharField(blank=True, db_default='', default='', max_length=20),
        ),
        migrations.AddField(
            model_name='run',
            name='begins_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='end_of',
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='follow_up_due',
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name='run',
            name='followed',
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name='run',
            name='has_turn',
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name='run',
            name='on_end',
            field=models.CharField(max_length=100, null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='paused_with_parent',
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='turn',
            field=models.CharField(max_length=200, null=True),
        ),
        migrations.AlterField(
            model_name='event',
            name='kind',
            field=models.CharField(choices=[('crashed', 'Crashed'), ('failed', 'Failed'), ('blocked', 'Blocked'), ('resumed', 'Resumed'), ('paused', 'Paused'), ('cancelled', 'Cancelled'), ('amended', 'Amended'), ('note', 'Note'), ('set aside', 'Record set aside'), ('answered', 'Answered')], max_length=20),
        ),
        migrations.AlterField(
            model_name='step',
            name='kind',
            field=models.CharField(choices=[('step', 'step'), ('effect', 'effect'), ('shards', 'shards'), ('sleep', 'sleep'), ('wait', 'wait'), ('ask', 'ask'), ('commit', 'transaction'), ('runs', 'children'), ('change', 'changed')], max_length=6),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('begins_at__isnull', False)), fields=['agent', 'turn', 'begins_at', 'id'], name='run_in_line'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('follow_up_due', True)), fields=['id'], name='run_to_follow_up'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('has_turn', True)), fields=('agent', 'turn'), name='one_run_has_the_turn'),
        ),
        migrations.AddField(
            model_name='child',
            name='run',
            field=models.ForeignKey(on_delete=django.db.models.deletion.RESTRICT, related_name='parents', to='runs.run'),
        ),
        migrations.AddField(
            model_name='child',
            name='step',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='children', to='runs.step'),
        ),
        migrations.AddField(
            model_name='signal',
            name='run',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='signals', to='runs.run'),
        ),
        migrations.AddIndex(
            model_name='child',
            index=models.Index(condition=models.Q(('place__isnull', False)), fields=['step', 'place', 'number'], name='child_unfinished'),
        ),
        migrations.AddConstraint(
            model_name='child',
            constraint=models.UniqueConstraint(fields=('step', 'number'), name='child_in_order'),
        ),
        migrations.AddIndex(
            model_name='signal',
            index=models.Index(condition=models.Q(('read_at', None)), fields=['run', 'topic', 'id'], name='signal_unread'),
        ),
        migrations.AddConstraint(
            model_name='signal',
            constraint=models.UniqueConstraint(condition=models.Q(('key__gt', '')), fields=('run', 'key'), name='signal_once_per_key'),
        ),
        migrations.AlterField(
            "step",
            "state",
            models.CharField(
                choices=[
                    ("started", "Started"),
                    ("overdue", "Timed out"),
                    ("waiting", "Waiting"),
                    ("failed", "Failed"),
                    ("blocked", "Blocked"),
                    ("released", "Released"),
                    ("done", "Done"),
                    ("refused", "Refused"),
                    ("given_up", "Undo asked for"),
                ],
                max_length=8,
            ),
        ),
    ]
