"""Lets time pass for waiting runs, on both databases, by moving their times back."""

from datetime import timedelta

from runs.testing.surroundings import bring_waits_forward


def skip(**duration):
    bring_waits_forward(timedelta(**duration))
