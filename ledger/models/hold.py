from django.db import models


class Hold(models.Model):
    """Stops the sending of an action. The row with no action covers all that have no row."""

    action = models.CharField(max_length=60, unique=True, blank=True)
    # False makes one action an exception to a hold on all.
    held = models.BooleanField(default=True)
    by = models.CharField(max_length=200)
    at = models.DateTimeField()
