from typing import Any

from django.db import models
from django.db.models import Q
from django.urls import reverse

from ledger.actions import Action, declared_action, description_of
from ledger.base import values
from ledger.base.money import Money
from ledger.base.wording import Description
from ledger.models.installation import Installation
from ledger.models.kept import Kept

ANY_REQUEST = "*"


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
    """What is known of one action on one subject."""

    action = models.CharField(max_length=80)
    subject = models.CharField(max_length=255)
    provider = models.CharField(max_length=255)
    state = models.CharField(max_length=10, choices=State)
    version = models.PositiveIntegerField(default=0)
    request_json = models.TextField()
    # What a blocked run asked for instead.
    proposed_json = models.TextField(blank=True)
    # Other requests that an admin has said this effect satisfies, one a line; or ANY_REQUEST.
    accepted_json = models.TextField(blank=True)
    generation = models.PositiveIntegerField(default=1)
    key = models.CharField(max_length=36)
    key_first_sent_at = models.DateTimeField(null=True)
    key_expires_at = models.DateTimeField(null=True)
    # The provider's own ID for what was prepared under this key.
    reference = models.TextField(blank=True)
    # While pending: when the send in flight will have returned or been killed.
    deadline = models.DateTimeField(null=True)
    confirmation_id = models.TextField(blank=True)
    confirmed_at = models.DateTimeField(null=True)
    # The provider confirmed something that this entry doesn't account for.
    contradicted = models.BooleanField(default=False)
    # A run that used it has been cancelled. Only these few can have been left behind.
    abandoned = models.BooleanField(default=False)
    # When a run that has since succeeded, and been pruned, last took it as done.
    relied_on_at = models.DateTimeField(null=True)
    # An admin has seen that a cancelled run left this behind, and is leaving it so.
    kept = models.BooleanField(default=False)
    # The IDs, one a line, of what still stood when an admin had it done again.
    left_standing = models.TextField(blank=True)
    # An undo is an entry of its own, so the same protocol makes it happen once.
    undoes = models.ForeignKey(
        "self", models.PROTECT, null=True, related_name="undos", db_index=False
    )
    detail = models.TextField(blank=True)
    created_at = models.DateTimeField()
    changed_at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "entries"
        default_permissions = ()
        permissions = [("amend_entry", "Can amend and undo ledger entries")]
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
            models.Index(fields=["created_at"], name="entry_by_time"),
            models.Index(
                fields=["state", "kept"], condition=Q(abandoned=True), name="entry_abandoned"
            ),
            models.Index(
                fields=["undoes"], condition=Q(undoes__isnull=False), name="entry_by_original"
            ),
            models.Index(fields=["confirmation_id"], name="entry_by_confirmation"),
            models.Index(fields=["id"], condition=Q(contradicted=True), name="entry_contradicted"),
            models.Index(fields=["id"], condition=Q(left_standing__gt=""), name="entry_doubled"),
        ]

    def __str__(self) -> str:
        return f"{self.noun} for {self.subject}"

    def get_absolute_url(self) -> str:
        return reverse("checkpoints:entry", args=[self.pk])

    @property
    def base_action(self) -> str:
        """An undo's action is "payment:undo", and a later one's "payment:undo:2"."""
        return self.action.partition(":")[0]

    @property
    def description(self) -> Description:
        return description_of(self.provider, self.base_action)

    @property
    def noun(self) -> str:
        wording = self.description.wording
        noun = wording.noun or self.base_action
        return wording.undo_noun or f"{noun} undo" if self.undoes_id else noun

    @property
    def money(self) -> Money | None:
        return self.description.money(self.terms)

    def what_befalls(self, tense: str, request: dict[str, Any] | None = None) -> str:
        """Such as "the customer will be charged $84.20"; or "" if its action has no such words."""
        wording = self.description.wording
        verb = wording.undo_verb if self.undoes_id else wording.verb
        money = self.description.money(request or self.terms)
        return verb and f"{wording.party} {tense} {verb} {money or ''}".rstrip()

    @property
    def terms(self) -> dict[str, Any]:
        """The request that holds the amount: for an undo, the one that it reverses."""
        return dict(self.request["request"]) if self.undoes_id else self.request

    def satisfies(self, request_json: str) -> bool:
        accepted = filter(None, [self.request_json, *self.accepted_json.split("\n")])
        return any(each == ANY_REQUEST or values.same(each, request_json) for each in accepted)

    def declared_action(self) -> Action | None:
        found = declared_action(self.provider, self.base_action)
        return found.reversal(self.action) if found and self.undoes_id else found

    def current_undo(self) -> "Entry | None":
        return self.undos.order_by("pk").last() if self.state == State.REVERSING else None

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
        self.reference = ""
