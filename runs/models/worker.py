from datetime import datetime, timedelta

from django.db import models

# A worker's keeper vouches for it every second or two.
SILENCE = timedelta(seconds=6)


class Worker(models.Model):
    """A worker process, for showing who is there. Leases, not these rows, decide who may write."""

    id = models.CharField(primary_key=True, max_length=32)
    host = models.CharField(max_length=255)
    pid = models.PositiveIntegerField()
    queue = models.CharField(max_length=50)
    # The agents whose runs it takes. Null for a worker of 0.1.0, which takes any.
    agents = models.JSONField(null=True)
    # How many runs it can have at once.
    threads = models.PositiveIntegerField(default=1, db_default=1)
    seen_at = models.DateTimeField(db_column="seen_at_v2")

    @classmethod
    def served_queues(cls, now: datetime) -> set[str]:
        return set(cls.objects.filter(seen_at__gt=now - SILENCE).values_list("queue", flat=True))
