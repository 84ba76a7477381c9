"""What was sent, learned and amended of an entry."""

from django.db import models
from django.db.models import Q

from ledger.models.entry import Entry, State
from ledger.models.kept import Kept


class Send(Kept):
    """One request to a provider. Committed before it leaves; completed by its answer."""

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="sends")
    key = models.CharField(max_length=36)
    sender = models.CharField(max_length=80)
    process = models.CharField(max_length=32)
    # Copied from the entry when that takes a new key.
    request_json = models.TextField(null=True)  # noqa: DJ001
    # The entry's version once this send had made it pending.
    version = models.PositiveIntegerField()
    started_at = models.DateTimeField()
    deadline = models.DateTimeField()
    # Set when the call returned or its process was seen to die, never by a lease running out.
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=10, choices=State, blank=True)
    detail = models.TextField(blank=True)
    # What came with a confirmation, such as a mail server's queue ID. Nothing is decided by it.
    remark = models.TextField(blank=True, db_default="")

    class Meta:
        indexes = [models.Index(fields=["process"], condition=Q(ended_at=None), name="send_open")]

    @property
    def run_id(self) -> str:
        return self.sender.removeprefix("run ").partition(",")[0]

    def is_from(self, run_id: object) -> bool:
        return self.sender.startswith(f"run {run_id},")


class Finding(Kept):
    """Something learned about an entry other than by sending it."""

    class Kind(models.TextChoices):
        FOUND = "found", "Lookup found it"
        NOT_FOUND = "not_found", "Lookup did not find it"
        DECLINED = "declined", "Lookup found it declined"
        IN_PROGRESS = "in_progress", "Lookup found it in progress"
        FAILED = "failed", "Lookup failed"
        CONTRADICTION = "contradiction", "A confirmation contradicts this entry"
        # What a run made of it, which the ledger must know after that run has been pruned.
        REFUSAL_TAKEN = "refusal_taken", "A run went on without it"
        GIVEN_UP = "given_up", "A run asked for it to be undone"

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="findings")
    key = models.CharField(max_length=36)
    kind = models.CharField(max_length=15, choices=Kind)
    detail = models.TextField(blank=True)
    by = models.CharField(max_length=200)
    at = models.DateTimeField()


class Amendment(Kept):
    """An admin's word on an entry: who, why, before and after."""

    class Kind(models.TextChoices):
        HAPPENED = "happened", "It happened"
        DID_NOT_HAPPEN = "did-not-happen", "It didn't happen"
        REVERSED = "reversed", "It was reversed"
        AGAIN = "again", "Do it again"
        ACCEPT = "accept", "Accept the new request"
        KEEP = "keep", "It has been dealt with"
        RELEASE = "release", "Release it from a run"
        ENTERED = "entered", "Done outside"
        UNDO = "undo", "Undo it"
        # What "It happened" means for an entry that is confirmed, being undone or undone.
        CORRECT_ID = "correct-id", "Correct its confirmation ID"
        CALL_OFF = "call-off", "Call off the undo"
        NOT_UNDONE = "not-undone", "It was not undone after all"

    entry = models.ForeignKey(Entry, models.PROTECT, related_name="amendments")
    kind = models.CharField(max_length=15, choices=Kind)
    by = models.CharField(max_length=200)
    # The earlier movement's confirmation ID, or the earlier key, if it speaks of one.
    about = models.TextField(blank=True, db_default="")
    reason = models.TextField()
    # The admin went ahead although a sender may still have been alive.
    override = models.BooleanField(default=False)
    before = models.JSONField()
    after = models.JSONField()
    at = models.DateTimeField()
