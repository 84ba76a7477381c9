from django.db import models
from django.db.models import Q


class Rate(models.Model):
    """When a `Limit` next allows a call."""

    name = models.CharField(max_length=100, primary_key=True)
    gate = models.DateTimeField()
    # Between two calls, as the last caller declared it.
    gap = models.DurationField()


class Place(models.Model):
    """A run that has parked for a `Limit`. The lowest ID is the first in line."""

    rate = models.ForeignKey(Rate, models.CASCADE, related_name="+", db_index=False)
    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="+")
    in_line = models.BooleanField(default=True)
    # When it was told to come back, once it is near the front.
    called_for = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["rate", "id"], condition=Q(in_line=True), name="place_in_line")
        ]


class Deferral(models.Model):
    """The last time that a step was put off, by a failed try or by a provider."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="+", db_index=False)
    step_name = models.CharField(max_length=500)
    attempt = models.IntegerField()
    reason = models.CharField(max_length=20)
    until = models.DateTimeField()
    # The seconds that it has waited in all because a provider asked.
    waited = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "step_name"], name="deferral_once_per_step")
        ]
