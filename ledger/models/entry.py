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

# In place of a request that an effect done outside satisfies: any, or any for its amount.
ANY_REQUEST, SAME_AMOUNT = "*", "$"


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
    # What a run that is stopped at it asks for instead.
    proposed_json = models.TextField(blank=True)
    # Other requests that an admin has said this effect satisfies, one a line.
    accepted_json = models.TextField(blank=True)
    # The requests that its provider has refused for good, each with the reason that it gave.
    final_refusals = models.JSONField(null=True)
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
    # A run has let go of it, as by a Cancel or a mending. Only these few can have been left behind.
    abandoned = models.BooleanField(default=False)
    # When a run that has since succeeded, and been pruned, last took it as done.
    relied_on_at = models.DateTimeField(null=True, db_column="relied_on_at_v2")
    # An admin has seen that a cancelled run left this behind, and is leaving it so.
    kept = models.BooleanField(default=False)
    # The IDs, one a line, of what still stood when an admin had it done again.
    left_standing = models.TextField(blank=True)
    # The keys, one a line, that were still in doubt when an admin had it done again.
    left_in_doubt = models.TextField(blank=True, db_default="")
    # An undo is an entry of its own, so the same protocol makes it happen once.
    undoes = models.ForeignKey(
        "self", models.PROTECT, null=True, related_name="undos", db_index=False
    )
    undoes_movement = models.ForeignKey(
        "ledger.Movement", models.PROTECT, null=True, related_name="undo_entries", db_index=False
    )
    # An admin has spoken of that movement since, so this undo is never to be sent.
    called_off = models.BooleanField(default=False, db_default=False)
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
            models.Index(fields=["id"], condition=Q(left_in_doubt__gt=""), name="entry_doubt_left"),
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
        return self.description.noun(self.base_action, of_undo=bool(self.undoes_id))

    @property
    def money(self) -> Money | None:
        """Of the effect that it stands on, or else of the request that was last sent."""
        # 0.1.0 let an entry take an earlier key's effect, and keep a later request.
        if self.generation > 1 and self.confirmation_id and not self.undoes_id:
            same = self.movements.filter(confirmation_id=self.confirmation_id, reverses=None)
            if (effect := same.order_by("pk").last()) and effect.key != self.key:
                earlier: Money | None = effect.money
                return earlier
        return self.money_in(self.request_json)

    @property
    def shown_money(self) -> Money | None:
        """What was sent; or, for one that surely did not happen, what a run is to send."""
        to_come = self.state in DID_NOT_HAPPEN and self.proposed_json
        return self.money_in(to_come) if to_come else self.money

    @property
    def blocks_as_contradicted(self) -> bool:
        """Whether nothing more is sent for it until an admin has seen to its contradiction."""
        return self.contradicted and self.state != State.CONFIRMED

    @property
    def awaits_its_proposal(self) -> bool:
        """Nothing was sent under its key, so what happened can only be what a run waits with."""
        unsent = self.state == State.UNSENT and self.key_first_sent_at is None
        return unsent and bool(self.proposed_json) and not self.undoes_id

    @property
    def money_if_happened(self) -> Money | None:
        return self.shown_money if self.awaits_its_proposal else self.money

    @property
    def other_money(self) -> Money | None:
        """What a run asks for instead, if that is not the amount shown."""
        asked = self.money_in(self.proposed_json)
        return asked if asked != self.shown_money else None

    def money_in(self, request_json: str) -> Money | None:
        if self.undoes_movement:
            return self.undoes_movement.money
        if not request_json:
            return None
        request = values.decode(request_json)
        if request_json == self.request_json and SAME_AMOUNT in self.accepted_json.split("\n"):
            return Money.of(request["amount"], request["currency"])
        return self.description.money(request)

    def what_befalls(self, tense: str, money: Money | str | None) -> str:
        """Such as "the customer will be charged $84.20"; or "" if its action has no such words."""
        wording = self.description.wording
        verb = wording.undo_verb if self.undoes_id else wording.verb
        return verb and f"{wording.party} {tense} {verb} {money or ''}".rstrip()

    def satisfies(self, request_json: str) -> bool:
        for each in filter(None, [self.request_json, *self.accepted_json.split("\n")]):
            if each == SAME_AMOUNT:
                if self.money_in(request_json) == self.money:
                    return True
            elif each == ANY_REQUEST or values.same(each, request_json):
                return True
        return False

    def final_refusal(self, request_json: str) -> str:
        """Why this request must not be sent, or "" if nothing bars it."""
        barred = (self.final_refusals or {}) if self.state in DID_NOT_HAPPEN else {}
        return next((why for each, why in barred.items() if values.same(each, request_json)), "")

    def bar_its_request(self, why: str) -> None:
        self.final_refusals = {**(self.final_refusals or {}), self.request_json: why}

    @property
    def is_refused_for_good(self) -> bool:
        return bool(self.final_refusal(self.request_json))

    @property
    def remark(self) -> str:
        """What the provider said beside the confirmation ID that it has now."""
        sends = self.sends.filter(outcome=State.CONFIRMED, detail=self.confirmation_id)
        return sends.values_list("remark", flat=True).last() or ""

    def request_under(self, key: str) -> str:
        """What was asked for under one of its keys; or "" if that is not known."""
        if key == self.key:
            unknown = ANY_REQUEST in self.accepted_json.split("\n")
            return "" if unknown else self.request_json
        sent = self.sends.filter(key=key).values_list("request_json", flat=True)
        return sent.first() or ""

    def declared_action(self) -> Action | None:
        found = declared_action(self.provider, self.base_action)
        return found.reversal(self.action) if found and self.undoes_id else found

    @property
    def request(self) -> dict[str, Any]:
        request: dict[str, Any] = values.decode(self.request_json)
        return request

    @property
    def proposed(self) -> dict[str, Any] | None:
        return values.decode(self.proposed_json) if self.proposed_json else None

    def end_doubt_about(self, key: str) -> None:
        self.left_in_doubt = "\n".join(each for each in self.left_in_doubt.split() if each != key)

    def use_new_key(self) -> None:
        # A late answer under the old key must find the request that it answers.
        self.sends.filter(key=self.key, request_json=None).update(request_json=self.request_json)
        self.generation += 1
        self.key = Installation.key_for(self.action, self.subject, self.generation)
        self.key_first_sent_at = self.key_expires_at = None
        self.reference = ""
