"""Lets time pass for waiting runs, on both databases, by moving their times back."""

from datetime import timedelta

from django.db.models import F

from runs.models import Run, Wait
from runs.models.rates import Deferral
from runs.models.run import NEVER


def skip(**duration):
    by = timedelta(**duration)
    Wait.objects.update(since=F("since") - by, until=F("until") - by)
    Deferral.objects.update(until=F("until") - by)
    Run.objects.filter(state="waiting", due_at__lt=NEVER).update(due_at=F("due_at") - by)
    Run.objects.filter(begins_at__lt=NEVER).update(begins_at=F("begins_at") - by)
