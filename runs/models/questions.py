from django.db import models

from runs.models.steps import Step


class Question(models.Model):
    step = models.ForeignKey(Step, models.CASCADE, related_name="questions")
    answered_at = models.DateTimeField(null=True)
