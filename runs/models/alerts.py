import uuid

from django.db import models
from django.db.models import Q


class Alert(models.Model):
    """Stored before it is sent, and tried until every address has taken it."""

    # What it is about. While it is open, more of the same raises no other.
    key = models.CharField(max_length=400)
    is_open = models.BooleanField(default=True, db_column="is_open_v2")
    sentence = models.TextField()
    path = models.TextField()
    count = models.PositiveIntegerField(default=1)
    # For the alert on loose ends: the entries that it has told of.
    entry_ids = models.JSONField(null=True)
    created_at = models.DateTimeField()
    last_seen_at = models.DateTimeField()

    next_try_at = models.DateTimeField(null=True, db_column="next_try_at_v2")
    tries = models.PositiveIntegerField(default=0)
    # Digests, since an address holds its credentials.
    taken_by = models.JSONField(default=list)
    sent_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["key"], condition=Q(is_open=True), name="alert_once")
        ]
        indexes = [
            models.Index(fields=["next_try_at"], name="alert_due"),
            models.Index(fields=["key"], name="alert_by_key", opclasses=["varchar_pattern_ops"]),
        ]


class Incident(models.Model):
    """What PagerDuty has open for one cause. It is deleted once PagerDuty has taken its end."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)  # PagerDuty's dedup_key
    key = models.CharField(max_length=400)  # that of its alerts
    ended = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["key"], condition=Q(ended=False), name="incident_once")
        ]
