from datetime import datetime

from django.db import models
from django.urls import reverse

from runs.models.states import State


class Schedule(models.Model):
    name = models.CharField(max_length=100, unique=True)
    agent = models.CharField(max_length=100)
    # Kept here, so that a host which doesn't have the agent can still start its nights.
    queue = models.CharField(max_length=50)
    input_json = models.TextField(default="{}")
    file = models.TextField(blank=True)
    encoding = models.CharField(max_length=40, blank=True, default="", db_default="")
    choices_json = models.TextField(blank=True, default="", db_default="")  # how to read the file
    result = models.TextField(blank=True, default="", db_default="")  # the path of each night's
    token_budget = models.BigIntegerField(null=True)  # for each night
    cron = models.CharField(max_length=200)
    time_zone = models.CharField(max_length=64)
    due_by = models.TimeField(null=True)
    skip_missed = models.BooleanField(default=False)
    max_rejected_percent = models.FloatField(null=True)
    # The first firing that has not been dealt with. None while it is switched off.
    next_at = models.DateTimeField(null=True)
    # A night goes with its run, so one up to this firing may have run although it has no row.
    pruned_through = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("checkpoints:schedule", args=[self.pk])

    @classmethod
    def note_pruning(cls, cutoff: datetime) -> None:
        """Call it before runs that ended by then are removed."""
        old = Night.objects.filter(run__state=State.SUCCEEDED, run__changed_at__lt=cutoff)
        for pk, at in list(old.values_list("schedule").annotate(models.Max("at"))):
            cls.objects.filter(pk=pk).exclude(pruned_through__gte=at).update(pruned_through=at)


class Night(models.Model):
    """What became of one firing. Its slot is unique, so no host or restart can double it."""

    class State(models.TextChoices):
        STARTED = "started"
        WAITING = "waiting", "Waiting for a worker"
        HELD = "held", "Held back"
        MISSED = "missed"
        SKIPPED = "skipped"

    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="nights", db_index=False)
    slot = models.CharField(max_length=30)
    at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)
    state = models.CharField(max_length=7, choices=State)
    reason = models.TextField(blank=True, db_column="reason_v2")
    run = models.OneToOneField("runs.Run", models.CASCADE, null=True, related_name="night")
    by_hand = models.BooleanField(default=False, db_default=False)  # a person started its run
    result_path = models.TextField(blank=True, default="", db_default="")  # once it is written
    changed_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["schedule", "slot"], name="night_once_per_slot")
        ]
        indexes = [
            models.Index(fields=["schedule", "at"], name="night_in_order"),
            models.Index(fields=["state", "changed_at"], name="night_by_state"),
        ]

    def __str__(self) -> str:
        daily = len(self.slot) == len("2030-01-02")
        return f"{self.schedule}, {'night of ' if daily else ''}{self.slot}"


class BackfillNight(models.Model):
    """A past night that waits for its turn. The commit that starts or skips it removes this."""

    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="backfill", db_index=False)
    slot = models.CharField(max_length=30)
    at = models.DateTimeField()
    by = models.CharField(max_length=200)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["schedule", "slot"], name="backfill_once_per_slot")
        ]

    def __str__(self) -> str:
        return self.slot
