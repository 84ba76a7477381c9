from django.db import models


class Rate(models.Model):
    """When a `Limit` next allows a call."""

    name = models.CharField(max_length=100, primary_key=True)


class Deferral(models.Model):
    """The last time that a step was put off, by a failed try, a provider or a `Limit`."""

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
