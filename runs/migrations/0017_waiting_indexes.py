from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('ledger', '0006_final_refusals_and_remarks'),
        ('runs', '0016_incidents'),
    ]

    operations = [
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('state', 'waiting')), fields=['agent', 'state', 'id'], name='run_waiting_by_agent'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('state', 'waiting')), fields=['state', 'title'], name='run_waiting_by_title'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('state', 'waiting')), fields=['reason', 'id', 'agent'], name='run_waiting_by_reason'),
        ),
    ]
