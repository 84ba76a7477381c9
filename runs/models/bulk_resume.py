from django.db import models
from django.db.models import Q


class BulkResume(models.Model):
    """A paced resuming of the runs that stopped at one stage. It needs no browser to go on."""

    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        STOPPED = "cancelled", "Stopped"
        HALTED = "failed", "Halted"

    agent = models.CharField(max_length=100)
    stage = models.CharField(max_length=100)
    cause = models.CharField(max_length=100, blank=True)
    # If set, it takes only that run's children. The run may have been pruned.
    parent = models.UUIDField(null=True)
    risk = models.CharField(max_length=8)
    wanted = models.PositiveIntegerField()
    resumed = models.PositiveIntegerField(default=0)
    per_minute = models.PositiveIntegerField()
    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    detail = models.TextField(blank=True)
    by = models.CharField(max_length=200)
    # A run that has stopped since its form was shown is not among them.
    shown_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField()
    paced_at = models.DateTimeField()

    class Meta:
        db_table = "runs_recovery"
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "stage"], condition=Q(state="running"), name="one_recovery_a_group"
            )
        ]
