from django.db import models

from ledger.base import clock, values
from ledger.base.mount import unmounted
from ledger.models.kept import Kept


class AuditEvent(Kept):
    """Something that a person or a token did, anywhere in the product."""

    by = models.CharField(max_length=200)
    what = models.TextField()
    path = models.TextField(blank=True, db_column="path_v2")
    at = models.DateTimeField()

    class Meta:
        db_table = "ledger_deed"
        indexes = [models.Index(fields=["by", "id"], name="deed_by_author")]

    @classmethod
    def record(cls, by: str, what: str, path: str = "") -> None:
        """Call it in the transaction that does the thing."""
        by, what = values.storable(by)[:200], values.storable(what)[:1000]
        cls.objects.create(by=by, what=what, path=unmounted(path), at=clock.now())
