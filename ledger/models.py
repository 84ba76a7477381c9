"""The ledger's tables. Their rows are never deleted, and outlive the runs that made them."""

import json
import uuid
from typing import Any, NoReturn

from django.db import models
from django.db.models import Q

from ledger import values


class Installation(models.Model):
    """One row. Keeps the keys of two installations that share a provider apart."""

    identity = models.UUIDField(default=uuid.uuid4)

    @classmethod
    def key_for(cls, action: str, subject: str, generation: int) -> str:
        """Derived, not random: a database restored from backup makes the same keys again."""
        return str(
            uuid.uuid5(cls.objects.get().identity, json.dumps([action, subject, generation]))
        )


class KeptQuerySet(models.QuerySet[Any]):
    def delete(self) -> NoReturn:
        raise TypeError("The ledger's rows are never deleted.")


class Kept(models.Model):
    objects = KeptQuerySet.as_manager()

    class Meta:
        abstract = True

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("The ledger's rows are never deleted.")


class State(models.TextChoices):
    PENDING = "pending", "Being sent"
    UNKNOWN = "unknown", "In doubt"
    CONFIRMED = "confirmed", "Confirmed"
    REFUSED = "refused", "Refused"
    UNSENT = "unsent", "Not sent"
    REVERSING = "reversing", "Being undone"
    REVERSED = "reversed", "Undone"


UNSETTLED = (State.PENDING, State.UNKNOWN)
DID_NOT_HAPPEN = (State.REFUSED, State.UNSENT)
MAY_STAND = (*UNSETTLED, State.CONFIRMED, State.REVERSING)


class Entry(Kept):
    """What is known of one action on one subject, such as the payment for order 1042."""

    action = models.CharField(max_length=80)
    subject = models.CharField(max_length=255)
    provider = models.CharField(max_length=255)
    state = models.CharField(max_length=10, choices=State)
    version = models.PositiveIntegerField(default=0)
    request_json = models.TextField()
    # What a blocked run asked for instead.
    proposed_json = models.TextField(blank=True)
    generation = models.PositiveIntegerField(default=1)
    key = models.CharField(max_length=36)
    key_first_sent_at = models.DateTimeField(null=True)
    key_expires_at = models.DateTimeField(null=True)
    # While pending: when the send in flight will have returned or been killed.
    deadline = models.DateTimeField(null=True)
    confirmation_id = models.TextField(blank=True)
    confirmed_at = models.DateTimeField(null=True)
    # The provider confirmed something that this entry doesn't account for.
    contradicted = models.BooleanField(default=False)
    detail = models.TextField(blank=True)
    created_at = models.DateTimeField()
    changed_at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "entries"
        constraints = [
            models.UniqueConstraint(fields=["subject", "action"], name="entry_once_per_subject"),
            models.CheckConstraint(
                condition=~Q(state="confirmed", confirmation_id=""), name="entry_confirmed_has_id"
            ),
            models.CheckConstraint(
                condition=~Q(state="pending", deadline=None), name="entry_pending_has_deadline"
            ),
        ]
        indexes = [
            models.Index(fields=["state", "id"], name="entry_by_state"),
            models.Index(fields=["id"], condition=Q(contradicted=True), name="entry_contradicted"),
        ]

    def __str__(self) -> str:
        return f"{self.action} for {self.subject}"

    @property
    def request(self) -> dict[str, Any]:
        request: dict[str, Any] = values.decode(self.request_json)
        return request

    @property
    def proposed(self) -> dict[str, Any] | None:
        return values.decode(self.proposed_json) if self.proposed_json else None

    def use_new_key(self) -> None:
        self.generation += 1
        self.key = Installation.key_for(self.action, self.subject, self.generation)
        self.key_first_sent_at = self.key_expires_at = None


class Send(Kept):
    """One request to a provider. Committed before it leaves; completed by its answer."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="sends")
    key = models.CharField(max_length=36)
    sender = models.CharField(max_length=80)
    process = models.CharField(max_length=32)
    # The entry's version once this send had made it pending.
    version = models.PositiveIntegerField()
    started_at = models.DateTimeField()
    deadline = models.DateTimeField()
    # Set when the call returned or its process was seen to die, never by a lease running out.
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=10, choices=State, blank=True)
    detail = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["process"], condition=Q(ended_at=None), name="send_open")]


class Finding(Kept):
    """Something learned about an entry other than by sending it."""

    class Kind(models.TextChoices):
        FOUND = "found", "Lookup found it"
        NOT_FOUND = "not_found", "Lookup did not find it"
        DECLINED = "declined", "Lookup found it declined"
        FAILED = "failed", "Lookup failed"
        CONTRADICTION = "contradiction", "A confirmation contradicts this entry"

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="findings")
    key = models.CharField(max_length=36)
    kind = models.CharField(max_length=15, choices=Kind)
    detail = models.TextField(blank=True)
    by = models.CharField(max_length=200)
    at = models.DateTimeField()
