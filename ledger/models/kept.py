"""The ledger's rows are never deleted, and outlive the runs that made them."""

from typing import Any, NoReturn

from django.db import models


class KeptQuerySet(models.QuerySet[Any]):
    def delete(self) -> NoReturn:
        raise TypeError("The ledger's rows are never deleted.")


class KeptManager(models.Manager[Any]):
    def get_queryset(self) -> KeptQuerySet:
        return KeptQuerySet(self.model, using=self._db)


class Kept(models.Model):
    objects = KeptManager()

    class Meta:
        abstract = True

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("The ledger's rows are never deleted.")
