"""What a run waits for, while it is only a row."""

from typing import Any

from django.db import models
from django.db.models import Q

from ledger.base import values
from runs.models.run import Run
from runs.models.steps import Step


class Wait(models.Model):
    """The terms of a step that waits, saved as it begins, so that no replay restarts its clock."""

    step = models.OneToOneField(Step, models.CASCADE, primary_key=True, related_name="wait")
    since = models.DateTimeField()
    until = models.DateTimeField(null=True)
    # For a signal.
    topic = models.CharField(max_length=500, blank=True)
    # For children: how many may be under way, and whether a failed or blocked one holds the parent.
    concurrency = models.IntegerField(null=True)
    for_stopped = models.BooleanField(default=True)


class Signal(models.Model):
    """Written and read under its run's lock, so the order of IDs is the order of commits."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="signals")
    topic = models.CharField(max_length=500)
    value_json = models.TextField()
    key = models.CharField(max_length=200, blank=True)
    by = models.CharField(max_length=200, blank=True)
    sent_at = models.DateTimeField()
    read_at = models.DateTimeField(null=True)
    # The name of the step that took it.
    read_by = models.CharField(max_length=500, blank=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["run", "key"], condition=Q(key__gt=""), name="signal_once_per_key"
            )
        ]
        indexes = [
            models.Index(
                fields=["run", "topic", "id"], condition=Q(read_at=None), name="signal_unread"
            )
        ]

    @property
    def value(self) -> Any:
        return values.decode(self.value_json)


class Child(models.Model):
    """Links a `run.children` step to one of its runs. It changes only under the parent's lock."""

    class Place(models.TextChoices):
        """As the parent last noted it. The run's own state is the truth."""

        HELD = "held"  # by the parent's `concurrency`
        GOING = "going"
        STOPPED = "stopped"  # it has failed or blocked, and so gave up its place

    step = models.ForeignKey(Step, models.CASCADE, related_name="children", db_index=False)
    number = models.IntegerField()  # of its input, from 0
    run = models.ForeignKey(Run, models.RESTRICT, related_name="parents")
    # This parent started it, and so its Pause and its Cancel reach it.
    own = models.BooleanField()
    # Null once it is final, which keeps the index of the others small.
    place = models.CharField(max_length=7, choices=Place, null=True)  # noqa: DJ001

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["step", "number"], name="child_in_order")]
        indexes = [
            models.Index(
                fields=["step", "place", "number"],
                condition=Q(place__isnull=False),
                name="child_unfinished",
            )
        ]
