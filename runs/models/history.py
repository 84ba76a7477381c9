"""What has happened to a run, beside its checkpoints."""

from uuid import UUID

from django.db import models
from django.db.models import Q

from runs.models.run import Run
from runs.models.steps import Step

# In place of a reason, for an attempt that lasted until its batch's ranges came to rest.
SPREAD = "spread"
# In place of an attempt's number, for the crash of a range.
OF_A_RANGE = 0


class Event(models.Model):
    """Something that happened to a run, other than steady progress."""

    class Kind(models.TextChoices):
        CRASHED = "crashed"
        FAILED = "failed"
        BLOCKED = "blocked"
        RESUMED = "resumed"
        PAUSED = "paused"
        CANCELLED = "cancelled"
        AMENDED = "amended"
        NOTE = "note"
        SET_ASIDE = "set aside", "Record set aside"
        ANSWERED = "answered"
        MENDED = "mended"

    run = models.ForeignKey(Run, models.CASCADE, related_name="events")
    kind = models.CharField(max_length=20, choices=Kind)
    attempt = models.PositiveIntegerField()
    by = models.CharField(max_length=200, blank=True)
    detail = models.TextField(blank=True)
    # For a note: what makes a repeat of it the same note.
    mark = models.CharField(max_length=64, blank=True)
    at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "mark"], condition=~Q(mark=""), name="note_once")
        ]


class Mending(models.Model):
    """A person's correction of a run's input, redo from a step, or both. `steps` were set aside."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="mendings")
    by = models.CharField(max_length=200)
    why = models.TextField(blank=True)
    at = models.DateTimeField()
    from_step = models.CharField(max_length=500, blank=True)
    # Both are empty if the input was left alone.
    input_before_json = models.TextField(blank=True)
    input_after_json = models.TextField(blank=True)

    class Meta:
        default_permissions = ()


def steps_set_aside(run_id: UUID) -> models.QuerySet[Step]:
    """With a join, PostgreSQL takes them for common, and reads every step to find none."""
    mendings = list(Mending.objects.filter(run=run_id).values_list("pk", flat=True))
    return Step.objects.filter(mending__in=mendings)


class AttemptRecord(models.Model):
    """An attempt that ended short of success, with what had been saved by then."""

    pk = models.CompositePrimaryKey("run", "number")
    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    began_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    ending = models.CharField(max_length=10)
    reason = models.CharField(max_length=20, blank=True, default="", db_default="")
    steps_done = models.PositiveIntegerField()
    records_done = models.BigIntegerField()
    work_seconds = models.FloatField()

    class Meta:
        db_table = "runs_stint"
