from typing import Any, ClassVar

from django.db import models
from django.db.models import Q

from ledger.actions import description_of
from ledger.base import values
from ledger.base.money import Money
from ledger.models.kept import Kept, KeptManager, KeptQuerySet

_FOR_GOOD = "A movement never changes. Write another that corrects it."


class _AppendOnly(KeptQuerySet):
    def update(self, **changes: Any) -> int:
        raise TypeError(_FOR_GOOD)

    def bulk_create(self, *args: Any, **kwargs: Any) -> list[Any]:
        if kwargs.get("update_conflicts"):
            raise TypeError(_FOR_GOOD)
        return super().bulk_create(*args, **kwargs)


class _Manager(KeptManager):
    def get_queryset(self) -> KeptQuerySet:
        return _AppendOnly(self.model, using=self._db)


class Movement(Kept):
    """One thing that happened. An entry changes with what is believed, and a movement never."""

    class Kind(models.TextChoices):
        CONFIRMED = "confirmed"
        OUTSIDE = "outside", "Done outside"
        UNDONE = "undone"
        CORRECTION = "correction"

    # The effect's own entry, also for an undo, so that one lock and one query cover them all.
    entry = models.ForeignKey("ledger.Entry", models.PROTECT, related_name="movements")
    undo_entry = models.ForeignKey(
        "ledger.Entry", models.PROTECT, null=True, related_name="+", db_index=False
    )
    action = models.CharField(max_length=60)
    subject = models.CharField(max_length=255)
    provider = models.CharField(max_length=255, blank=True)
    kind = models.CharField(max_length=10, choices=Kind)
    # What an undo reverses, or a correction takes back.
    reverses = models.ForeignKey(
        "self", models.PROTECT, null=True, related_name="+", db_index=False
    )
    key = models.CharField(max_length=36, blank=True)
    confirmation_id = models.TextField(blank=True)
    # The effect's request. If it is empty, the request is not known.
    request_json = models.TextField(blank=True)
    sign = models.SmallIntegerField()
    # Signed, and in minor units, which both databases add up exactly.
    amount = models.BigIntegerField(null=True)
    currency = models.CharField(max_length=3, blank=True)
    # It rests on an admin's word, not on the provider's answer.
    stated = models.BooleanField(default=False)
    by = models.CharField(max_length=200)
    at = models.DateTimeField()

    objects: ClassVar[KeptManager] = _Manager()

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["at", "id"], name="movement_by_time"),
            models.Index(fields=["confirmation_id"], name="movement_by_confirmation"),
            models.Index(
                fields=["action"], condition=Q(amount__isnull=False), name="movement_of_money"
            ),
        ]
        constraints = [
            models.CheckConstraint(
                condition=Q(sign=1) | Q(sign=-1, reverses__isnull=False),
                name="movement_names_what_it_reverses",
            )
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.pk is not None and not kwargs.get("force_insert"):
            raise TypeError(_FOR_GOOD)
        super().save(*args, **kwargs)

    @property
    def money(self) -> Money | None:
        return Money.of(self.amount, self.currency)

    @property
    def request(self) -> dict[str, Any] | None:
        return values.decode(self.request_json) if self.request_json else None

    @property
    def noun(self) -> str:
        is_undo = self.kind == self.Kind.UNDONE
        if self.reverses_id and not is_undo:
            return "correction"
        return description_of(self.provider, self.action).noun(self.action, of_undo=is_undo)
