"""One try at bringing an entry to `confirmed`: read it, then send, settle, or say why not."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction

from ledger import holds
from ledger.actions import Action, Mismatch, seconds_asked
from ledger.base import clock
from ledger.base.outages import surely
from ledger.base.reasons import Reason
from ledger.book import Book
from ledger.models import DID_NOT_HAPPEN, Entry, Finding, Installation, Send, State
from ledger.proposals import next_proposal
from ledger.protocol import answers, calls, settling
from ledger.protocol.outcomes import (
    GRACE,
    SOON,
    Blocked,
    Declined,
    Held,
    Lingering,
    Outcome,
    Sender,
    Unfinished,
    Wait,
)

ASK_THE_PROVIDER = "An admin must ask the provider, then record whether it happened."


@dataclass
class Effect:
    action: Action
    subject: str
    request_json: str
    sender: Sender
    # The generation whose refusal a person has seen, and answered with Resume.
    refusal_seen: int | None = None
    # Set when the last try was cut short: settle what can be, but fail with this rather than send.
    cut_short: Unfinished | None = None
    entry: Entry | None = None

    def perform(self) -> Outcome | None:
        """None means confirmed. `entry` is left as it was last read."""
        while True:
            self.entry = Entry.objects.filter(action=self.action.name, subject=self.subject).first()
            if self.entry and self.entry.state == State.CONFIRMED and self._asks_the_same():
                if self.sender.has_taken(self.entry) or self._take(self.entry):
                    return None
            # No outcome means that the entry has changed, by our hand or another's: read it again.
            elif outcome := self._advance(self.entry):
                if self.entry and not self._asks_the_same():
                    self._propose(self.entry)
                return outcome

    def take_over(self, send: Send, answer: calls.Answer) -> Outcome | None:
        """As `perform`, from the answer to a first send that the sender committed by itself."""
        outcome = self._conclude(send, answer, in_doubt=False)
        if outcome and self.entry and not self._asks_the_same():
            self._propose(self.entry)
        return outcome or self.perform()

    @transaction.atomic
    def _take(self, seen: Entry) -> bool:
        """Makes a confirmed entry this run's own. False if it has changed since it was read.

        An admin's undo takes the same lock. If that comes first, the version differs here. If this
        does, the undo's form is stale, and the run is among those that the undo looks for.
        """
        self.sender.lock()
        entry = answers.locked(seen.pk)
        if entry.version != seen.version:
            return False
        self.sender.confirmed(entry)
        Entry.objects.filter(pk=entry.pk).update(version=entry.version + 1)
        return True

    @transaction.atomic
    def _take_refusal(self, seen: Entry) -> bool:
        """For one that was learned by a lookup, or too late for its own attempt to save it."""
        self.sender.lock()
        entry = answers.locked(seen.pk)
        if entry.version != seen.version:
            return False
        self._hand_over_refusal(entry, clock.now())
        return True

    def _hand_over_refusal(self, entry: Entry, now: datetime) -> None:
        """The finding is what makes a later confirmation of this key a contradiction."""
        self.sender.refused(entry, self._final_refusal(entry) or entry.detail)
        if self._asks_the_same():  # otherwise the key is another request's, which may yet succeed
            entry.findings.create(
                key=entry.key, kind=Finding.Kind.REFUSAL_TAKEN, by=self.sender.name, at=now
            )

    def _final_refusal(self, entry: Entry) -> str:
        """One provider's word doesn't bind another."""
        same_provider = entry.provider == self.action.provider
        return entry.final_refusal(self.request_json) if same_provider else ""

    def _declined(self, entry: Entry) -> Declined:
        if why := self._final_refusal(entry):
            return Declined(Reason.REFUSED_FOR_GOOD, f"The {entry} was refused: {why}")
        return Declined(Reason.REFUSED, f"The {entry} was refused: {entry.detail}")

    def _asks_the_same(self) -> bool:
        return self.entry is not None and self.entry.satisfies(self.request_json)

    def _advance(self, entry: Entry | None) -> Outcome | None:
        if entry is None:
            return self._send(None, in_doubt=False)
        if entry.undoes_id and entry.state in DID_NOT_HAPPEN and not still_wanted(entry):
            return Blocked(
                Reason.UNDO_CALLED_OFF, f"An admin has called off the {entry}. Cancel this run."
            )
        if settling.being_sent(entry, clock.now()):
            if entry.detail:  # only `sender_lost` gives a pending entry one
                return Lingering(
                    Reason.PROVIDER, f"the {entry} may yet happen: {entry.detail}", GRACE
                )
            return Wait(Reason.PROVIDER, f"another run is sending the {entry}", SOON)
        if entry.state == State.REVERSING:
            return Blocked(
                Reason.UNDOING,
                f"The {entry} is being undone. "
                "Cancel this run, or have an admin finish the undo or call it off.",
            )
        if entry.state == State.REVERSED:
            return Blocked(
                Reason.UNDONE,
                f"The {entry} is undone. "
                "Cancel this run, or have an admin record that it should be done again.",
            )
        if entry.blocks_as_contradicted:
            return Blocked(
                Reason.CONTRADICTED,
                f"The provider confirmed a {entry} that the ledger doesn't account for. "
                "An admin must review the entry.",
            )
        if entry.state in DID_NOT_HAPPEN:
            unseen = entry.state == State.REFUSED and entry.generation != self.refusal_seen
            if self._final_refusal(entry) or (
                unseen and self._asks_the_same() and self.sender.met_the_refusal(entry)
            ):
                if self.sender.takes_refusals and not self._take_refusal(entry):
                    return None
                return self._declined(entry)
            return self._send(entry, in_doubt=False)
        if not self._asks_the_same():
            how = "sent" if entry.key_first_sent_at else "recorded"
            return Blocked(
                Reason.REQUEST_CHANGED,
                f"The {entry} was already {how} with a different request. "
                "Cancel this run, or have an admin review the entry, which shows both.",
            )
        if entry.provider != self.action.provider:
            return Blocked(
                Reason.PROVIDER_CHANGED,
                f"The {entry} may have happened, through {entry.provider}, "
                f"which {self.action.provider} knows nothing of. {ASK_THE_PROVIDER}",
            )
        return self._settle(entry)

    @transaction.atomic
    def _propose(self, entry: Entry) -> None:
        if not self.sender.lock():
            return
        # A new version, so that a form which showed another proposal can't accept this one.
        version = entry.version + (entry.state == State.CONFIRMED)
        unchanged = Entry.objects.filter(pk=entry.pk, version=entry.version)
        unchanged.exclude(proposed_json=self.request_json).update(
            proposed_json=self.request_json, version=version
        )

    def _held(self) -> Held | None:
        name = self.action.name.partition(":")[0]
        return Held(Reason.HOLD, f"every {name} is on hold", name) if holds.is_held(name) else None

    def _settle(self, entry: Entry) -> Outcome | None:
        if held := self._held():  # in an outage the lookup would only spend the tries
            return held
        inquiry = settling.inquire(self.action, entry, self.sender.name, self.sender.calling)
        if inquiry.entry_changed:
            return None
        if inquiry.answer and isinstance(inquiry.answer.error, Mismatch):
            return Blocked(Reason.MISMATCH, f"{inquiry.answer.detail}. {ASK_THE_PROVIDER}")
        if inquiry.answer and seconds_asked(inquiry.answer.error) is not None:
            return inquiry.not_yet  # a resend would go to the provider that has asked for a wait
        in_progress = inquiry.answer and inquiry.answer.kind == Finding.Kind.IN_PROGRESS
        if not in_progress and may_resend(self.action, entry, clock.now(), self.sender.lingers):
            return self._send(entry, in_doubt=True)
        return inquiry.not_yet or _cannot_settle(entry)

    def _still_deduped(self, entry: Entry, now: datetime) -> bool:
        return settling.still_deduped(self.action, entry, now, self.sender.lingers)

    def _send(self, seen: Entry | None, *, in_doubt: bool) -> Outcome | None:
        if self.cut_short:
            return self.cut_short
        if self.action.limit and not self._held():
            self.sender.wait_for_a_place()
        with transaction.atomic():
            may_write = self.sender.lock()
            if held := self._held():
                # Entered all the same, so that it can be reconciled before the hold ends.
                self.entry = seen or (self._create() if may_write else None)
                # If another has just made it, it is read again: the run must park on its entry.
                return None if may_write and not self.entry else held
            entry = self._make_pending(seen, in_doubt=in_doubt)
            if entry is None:
                return None
            self.sender.intend(entry)
            send = entry.sends.create(
                key=entry.key,
                sender=self.sender.name,
                process=self.sender.process,
                version=entry.version,
                started_at=entry.changed_at,
                deadline=entry.changed_at + self.action.timeout + GRACE,
            )
            call = calls.prepare(self.action, entry)
        # The intent is durable. From here a crash leaves doubt, never a forgotten effect.
        with self.sender.calling(self.action.timeout + GRACE):
            answer = calls.send(self.action, call)
        return self._conclude(send, answer, in_doubt=in_doubt)

    def _conclude(self, send: Send, answer: calls.Answer, *, in_doubt: bool) -> Outcome | None:
        # An answer exists only in this process, so it waits out a lost connection.
        entry = surely(lambda: self._record(send, answer, in_doubt=in_doubt), self.sender.alive)
        if answer.kind == State.REFUSED and self.sender.has_taken_a_refusal():
            return self._declined(entry)
        if entry.state == State.UNSENT:
            return Unfinished(
                Reason.NOT_SENT, f"the {entry} was not sent: {answer.detail}", answer.error
            )
        if entry.state != State.UNKNOWN:
            return None
        if answer.kind == State.REFUSED:
            return Blocked(
                Reason.RESEND_REFUSED,
                f"The {entry} may have happened: its first answer was lost, and a second try was "
                f"refused ({answer.detail}). {ASK_THE_PROVIDER}",
            )
        if isinstance(answer.error, Mismatch) or not self._may_be_settled(entry, answer):
            return _cannot_settle(entry)
        return Unfinished(
            Reason.NO_ANSWER, f"the {entry} may have happened: {answer.detail}", answer.error
        )

    def _may_be_settled(self, entry: Entry, answer: calls.Answer) -> bool:
        """A wait that outlasts the key would only keep the doubt from a person."""
        if self.action.find or not (asked := seconds_asked(answer.error)):
            return bool(self.action.find or self.action.dedupes_for)
        return self._still_deduped(
            entry, surely(clock.now, self.sender.alive) + timedelta(seconds=min(asked, 1e9))
        )

    def _create(self) -> Entry | None:
        """None if another run got there first."""
        name, now = self.action.name, clock.now()
        entry: Entry
        entry, created = Entry.objects.get_or_create(
            action=name,
            subject=self.subject,
            defaults={
                "state": State.UNSENT,
                "provider": self.action.provider,
                "request_json": self.request_json,
                "key": Installation.key_for(name, self.subject, 1),
                "created_at": now,
                "changed_at": now,
            },
        )
        return entry if created else None

    def _make_pending(self, seen: Entry | None, *, in_doubt: bool) -> Entry | None:
        """The pending entry, or None if what was seen no longer justifies a send."""
        entry = answers.locked(seen.pk) if seen else self._create()
        action, now = self.action, clock.now()
        if entry is None or (seen and entry.version != seen.version):
            return None
        if entry.undoes_id and not still_wanted(entry, lock=True):
            return None
        if in_doubt:
            if not self._still_deduped(entry, now):
                return None
        elif (
            entry.state == State.REFUSED
            or not entry.satisfies(self.request_json)
            or entry.provider != action.provider
            or (entry.key_expires_at and not self._still_deduped(entry, now))
        ):
            entry.use_new_key()
        if entry.key_first_sent_at is None:
            entry.key_first_sent_at = now
            entry.key_expires_at = now + action.dedupes_for if action.dedupes_for else None
            entry.request_json = self.request_json
        if entry.provider != action.provider:
            entry.provider, entry.final_refusals = action.provider, None
        entry.proposed_json = entry.proposed_json and next_proposal(entry)
        # What is sent afresh is this run's, whoever had let go of the entry before.
        entry.abandoned = entry.abandoned and in_doubt
        entry.deadline = now + action.timeout + GRACE
        answers.change(entry, State.PENDING, now)
        return entry

    @transaction.atomic
    def _record(self, send: Send, answer: calls.Answer, *, in_doubt: bool) -> Entry:
        may_write = self.sender.lock()
        entry, now = answers.locked(send.entry_id), clock.now()
        self.entry = entry
        if answer.kind == State.CONFIRMED:
            answers.confirm(entry, send.key, answer.detail, self.sender.name, now)
            if may_write and entry.state == State.CONFIRMED and self._asks_the_same():
                self.sender.confirmed(entry)
        elif entry.version == send.version:
            # Doubt outlives a refusal: a no to this send says nothing of the one before.
            state = State.UNKNOWN if in_doubt else answer.kind
            if state == State.UNSENT and entry.key_first_sent_at == send.started_at:
                entry.key_first_sent_at = entry.key_expires_at = None  # the provider never saw it
            if answer.is_final:
                entry.bar_its_request(answer.detail)
            answers.change(entry, state, now, answer.detail)
            if may_write and state == State.REFUSED and self.sender.takes_refusals:
                self._hand_over_refusal(entry, now)
        Send.objects.filter(pk=send.pk).update(
            ended_at=now, outcome=answer.kind, detail=answer.detail, remark=answer.remark
        )
        return entry


def _cannot_settle(entry: Entry) -> Blocked:
    return Blocked(
        Reason.IN_DOUBT,
        f"The {entry} may have happened ({entry.detail or 'no answer came'}), "
        f"and sending it again could do it twice. {ASK_THE_PROVIDER}",
    )


def may_resend(
    action: Action, entry: Entry, now: datetime, lingers: timedelta = timedelta()
) -> bool:
    """Of an entry in doubt. A key can't keep an undo from repeating one made under another."""
    deduped = settling.still_deduped(action, entry, now, lingers)
    return deduped and (not entry.undoes_id or still_wanted(entry))


def still_wanted(undo: Entry, *, lock: bool = False) -> bool:
    """Whether an undo that is not confirmed should yet be sent."""
    assert undo.undoes_id
    book = Book(answers.locked(undo.undoes_id) if lock else Entry.objects.get(pk=undo.undoes_id))
    effect = book.by_id(undo.undoes_movement_id)
    return not undo.called_off and effect is not None and book.stands(effect)
