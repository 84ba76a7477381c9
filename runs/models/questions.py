"""What `run.ask` asked of a person, and the answer."""

from typing import Any

from django.db import models
from django.db.models import OuterRef, Q, Subquery
from django.urls import reverse

from ledger.base import values
from runs.models.run import BULKY, Run
from runs.models.states import FINAL, State
from runs.models.steps import Step

# The permission that it takes to answer for each role.
PERMISSIONS = {"operator": "runs.operate", "admin": "ledger.amend_entry"}
PAST_SHOWN = 5


class QuestionQuerySet(models.QuerySet["Question"]):
    def open(self) -> "QuestionQuerySet":
        """Oldest first. A run that has ended, or that a deploy has led elsewhere, asks no more."""
        here = ~Q(state=State.WAITING) | Q(step_name=OuterRef("name"))
        asking = Run.objects.filter(here, pk=OuterRef("run")).exclude(state__in=FINAL)
        # Asked of each in turn, since a join would read every waiting run to give the first five.
        unanswered = self.filter(answered_at=None).alias(asker=Subquery(asking.values("pk")))
        return unanswered.filter(asker__isnull=False).order_by("pk")

    def listed(self) -> "QuestionQuerySet":
        """With their runs, and without the bulky columns of either."""
        bulky = ("details_json", "schema_json", "values_json", *(f"run__{each}" for each in BULKY))
        return self.select_related("run").defer(*bulky)

    def past(self) -> list["Question"]:
        """The last few that were answered or timed out, the newest first."""
        return list(self.exclude(outcome="").listed().order_by("-pk")[:PAST_SHOWN])


class Question(models.Model):
    """What was asked never changes: to ask anything else, its step makes another row.

    It is asked and closed under its run's lock, so one of an answer and the timeout comes first.
    """

    class Outcome(models.TextChoices):
        APPROVED = "approved"
        DECLINED = "declined"
        TIMED_OUT = "timed_out", "Timed out"

    run = models.ForeignKey(Run, models.CASCADE, related_name="questions")
    step = models.ForeignKey(Step, models.CASCADE, related_name="questions")
    # Its step's.
    name = models.CharField(max_length=500)
    text = models.TextField()
    details_json = models.TextField(default="{}")
    role = models.CharField(max_length=20, default="operator")
    # The JSON schema of its `fields`, and where a process may find the model itself.
    schema_json = models.TextField(blank=True)
    model_path = models.TextField(blank=True)
    # Why the step's last question would not do.
    why_again = models.TextField(blank=True)
    asked_at = models.DateTimeField()
    until = models.DateTimeField(null=True)
    alerted = models.BooleanField(default=False)

    # When it was answered, timed out or was superseded.
    answered_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=10, choices=Outcome, blank=True)
    by = models.CharField(max_length=200, blank=True)
    note = models.TextField(blank=True)
    # As they were given. The step's checkpoint has them as the model read them.
    values_json = models.TextField(default="{}")
    # The step has asked again, so any answer to this one no longer counts.
    superseded = models.BooleanField(default=False)

    objects = QuestionQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["step"], condition=Q(answered_at=None), name="one_open_question"
            )
        ]
        indexes = [
            models.Index(fields=["id"], condition=Q(answered_at=None), name="question_open"),
            models.Index(
                fields=["role", "id"], condition=Q(answered_at=None), name="question_for_role"
            ),
            models.Index(
                fields=["id"],
                condition=Q(answered_at=None, alerted=False),
                name="question_to_alert",
            ),
        ]

    def __str__(self) -> str:
        return self.text

    def get_absolute_url(self) -> str:
        return reverse("checkpoints:question", args=[self.run_id, self.pk])

    @property
    def details(self) -> dict[str, Any]:
        shown: dict[str, Any] = values.decode(self.details_json)
        return shown

    @property
    def schema(self) -> dict[str, Any] | None:
        return values.decode(self.schema_json) if self.schema_json else None

    @property
    def given_values(self) -> dict[str, Any]:
        given: dict[str, Any] = values.decode(self.values_json)
        return given

    @property
    def permission(self) -> str:
        return PERMISSIONS[self.role]
