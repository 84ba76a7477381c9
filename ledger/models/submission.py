from django.db import models


class Submission(models.Model):
    """One press of a form's button, kept so that a second press can be told what it did."""

    id = models.CharField(primary_key=True, max_length=64)
    # Where it led, and what it was told. Both are empty while it is in hand.
    location = models.TextField(blank=True)
    account = models.TextField(blank=True)
    at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()
