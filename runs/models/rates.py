from django.db import models


class Rate(models.Model):
    """When a `Limit` next allows a call."""

    name = models.CharField(max_length=100, primary_key=True)
