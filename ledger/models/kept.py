"""The ledger's rows are never deleted, and outlive the runs that made them."""

from typing import Any, NoReturn

from django.db import models


class KeptQuerySet(models.QuerySet[Any]):
    def delete(self) -> NoReturn:
        raise TypeError("The ledger's rows are never deleted.")


class Kept(models.Model):
    objects = KeptQuerySet.as_manager()

    class Meta:
        abstract = True

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("The ledger's rows are never deleted.")
