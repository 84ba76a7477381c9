"""`run.effect` and `run.try_effect`: the ledger's protocol, with this attempt as the sender."""

from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import Max

from ledger import protocol
from ledger.actions import Action
from ledger.base import values
from ledger.base.reasons import Reason
from ledger.base.redaction import describe
from ledger.models import DID_NOT_HAPPEN, Entry, Movement
from ledger.protocol.outcomes import Lingering
from runs.engine import sql
from runs.engine.errors import Fatal, LeaseLost, Stop
from runs.engine.first_send import FirstSend
from runs.engine.receipts import REFUSED, Origin, Receipt, Saved
from runs.engine.replay import check_all_replayed
from runs.engine.step_call import StepCall
from runs.models import Step
from runs.models.history import steps_set_aside
from runs.models.states import FINAL

# A held run looks again after this long, even if nothing wakes it.
HELD_AT_MOST = timedelta(days=1)


def run_effect(
    step_call: StepCall,
    action: Action,
    subject: str,
    request: dict[str, Any],
    *,
    takes_refusals: bool = False,
) -> Receipt:
    saved = Saved.read(step_call.saved.value_json)
    if step_call.attempt.read_only:
        saved = step_call.attempt.surely(partial(as_it_was_saved, step_call))
    elif not saved.is_final:
        saved = _perform(step_call, action, subject, request, takes_refusals)
    if saved.refused and not takes_refusals:
        raise Stop(
            Reason.AGENT_ERROR,
            f"The step {step_call.name!r} was refused, and run.try_effect went on without it. "
            "Now the agent asks for it with run.effect. Restore the code, or cancel this run.",
        )
    is_an_undo = ":" in action.name
    return saved.receipt(None if is_an_undo else Origin(step_call.attempt, step_call.name, action))


def as_it_was_saved(step_call: StepCall) -> Saved:
    """For a range. The run itself replays the effect from the ledger, before and after it."""
    saved = Saved.read(step_call.saved.value_json)
    entry = None if saved.is_final else Entry.objects.filter(pk=step_call.saved.entry_id).first()
    return saved._replace(movement_id=_movement_of(entry)) if entry else saved


def _perform(
    step_call: StepCall, action: Action, subject: str, request: dict[str, Any], takes_refusals: bool
) -> Saved:
    try:
        request_json = values.encode(request)
    except values.Unstorable as error:
        raise step_call.failure(Fatal(f"its request's {error}")) from None
    if not step_call.saved.saved:
        # Found out inside the call, a misspelt keyword would leave the entry in doubt.
        if misfit := action.misfit(request):
            raise step_call.failure(Fatal(f"its request doesn't fit the action: {misfit}"))
        step_call.attempt.surely(lambda: check_all_replayed(step_call.attempt))
    if not step_call.done:
        step_call.attempt.yield_if_asked()
    step_call.limit = action.limit
    sender = _Sender(step_call, request_json, takes_refusals)
    effect = protocol.Effect(action, subject, request_json, sender, step_call.saved.refusal_seen)
    if overdue := step_call.overdue():
        sentence = f"the {action.name} for {subject} may have happened: {describe(overdue)}"
        effect.cut_short = protocol.Unfinished(Reason.NO_ANSWER, sentence)
    first = FirstSend(step_call, action, subject, request_json, sender.name)
    if not first.send():
        outcome = effect.perform()
    elif first.confirm(Saved(first.answer.detail).json):
        return Saved(first.answer.detail, movement_id=first.intent.movement_id)
    else:
        sender.take_over()
        outcome = effect.take_over(first.row(), first.answer)
    if takes_refusals and isinstance(outcome, protocol.Declined):
        return Saved.read(step_call.saved.value_json)
    lingering = isinstance(outcome, Lingering)
    if isinstance(outcome, protocol.Wait) and effect.cut_short and not lingering:
        outcome = effect.cut_short  # or a send that always hangs would never spend its tries
    if outcome:
        stop = stop_for(step_call, outcome, effect.entry)
        stop.step_changes["request_json"] = request_json
        if overdue and lingering:  # the try is judged once its sender has answered or been killed
            stop.step_changes["state"] = Step.State.OVERDUE
        raise stop
    assert effect.entry
    saved = Saved.read(step_call.saved.value_json)
    return saved._replace(movement_id=step_call.attempt.surely(partial(_movement_of, effect.entry)))


def _movement_of(entry: Entry) -> int | None:
    """The one that a confirmed entry stands on. An undo's lies with the entry that it undoes."""
    named = Movement.objects.filter(
        entry=entry.undoes_id or entry.pk, confirmation_id=entry.confirmation_id
    )
    own = named.filter(undo_entry=entry if entry.undoes_id else None)
    last: int | None = own.exclude(kind=Movement.Kind.CORRECTION).aggregate(last=Max("pk"))["last"]
    return last


def stop_for(step_call: StepCall, outcome: protocol.Outcome, entry: Entry | None) -> Stop:
    link: dict[str, Any] = {"entry": entry} if entry else {}
    why = outcome.reason, outcome.sentence
    if isinstance(outcome, protocol.Unfinished):
        return step_call.failure(outcome.error, *why, **link)
    if isinstance(outcome, protocol.Declined):
        assert entry
        return step_call.failure(Fatal(), *why, refusal_seen=entry.generation, **link)
    stop = step_call.stop(*why, **link)
    if isinstance(outcome, protocol.Wait):
        stop.delay = outcome.delay
    elif isinstance(outcome, protocol.Held):
        stop.delay, stop.held_for = HELD_AT_MOST, outcome.action  # or until it is released
        stop.still_holds = partial(_is_unchanged, entry) if entry else None
    return stop


def _is_unchanged(entry: Entry) -> bool:
    """Locks it, so a change either is seen here or comes after the run has parked, and wakes it."""
    locked = Entry.objects.select_for_update(no_key=True).filter(pk=entry.pk)
    version: int = locked.values_list("version", flat=True).get()
    return version == entry.version


def met_the_refusal(run_id: UUID, entry: Entry) -> bool:
    if _is_to_be_redone(run_id, entry):
        return False
    ours = entry.sends.filter(key=entry.key, sender__startswith=f"run {run_id},")
    others = entry.steps.exclude(run=run_id).exclude(run__state__in=FINAL)
    return ours.exists() or others.exists()


def _is_to_be_redone(run_id: UUID, entry: Entry) -> bool:
    """A person who set aside the refused step has asked for another try, as with Resume."""
    set_aside = steps_set_aside(run_id).filter(name=f"{entry.action}:{entry.subject}")
    return set_aside.filter(refusal_seen=entry.generation).exists()


def made_by_another(claim: sql.Claim, entry: Entry, key: str) -> bool:
    """Of the sends that may have arrived, the last counts, so only one run has made an effect."""
    last = entry.sends.filter(key=key).exclude(outcome__in=DID_NOT_HAPPEN).order_by("pk").last()
    return last is None or not last.is_from(claim.run_id)


def sender_name(claim: sql.Claim) -> str:
    return f"run {claim.run_id}, attempt {claim.attempt}"


class _Sender:
    def __init__(self, step_call: StepCall, request_json: str, takes_refusals: bool) -> None:
        self.step_call, self.request_json = step_call, request_json
        self.takes_refusals = takes_refusals
        self.claim = step_call.attempt.claim
        self.name = sender_name(self.claim)
        self.process = self.claim.worker
        self.lingers = step_call.attempt.watch.lingers
        self._fence: sql.Fence | None = None
        self._checkpointing = self._intended = False

    def take_over(self) -> None:
        """From a FirstSend, whose checkpoint may stand although its answer was lost."""
        self._checkpointing = self._intended = True

    def lock(self) -> bool:
        self._fence = sql.lock(self.claim)
        return self._fence is not None

    def wait_for_a_place(self) -> None:
        self.step_call.wait_for_a_place()

    def intend(self, entry: Entry) -> None:
        if self._fence is None:
            raise LeaseLost
        # A drain outlasts only the sends that had begun.
        if self._fence.pause_requested or self.step_call.attempt.watch.stopping():
            raise Stop(reason=None)
        changes = {"state": Step.State.STARTED, "entry": entry, "request_json": self.request_json}
        Step.objects.bulk_create(
            [
                Step(
                    run_id=self.claim.run_id,
                    name=self.step_call.name,
                    kind=Step.Kind.EFFECT,
                    started_at=entry.changed_at,
                    **changes,
                )
            ],
            update_conflicts=True,
            unique_fields=["run", "name"],
            update_fields=list(changes),
        )
        self.step_call.saved = self.step_call.saved._replace(state=Step.State.STARTED)
        self._intended = True

    def has_taken(self, entry: Entry) -> bool:
        saved = self._saved()
        return self.step_call.done and saved.confirmation_id == entry.confirmation_id

    def has_taken_a_refusal(self) -> bool:
        return self.takes_refusals and bool(self._saved().refused)

    def _saved(self) -> Saved:
        step_call = self.step_call
        if self._checkpointing and not step_call.done:  # a commit whose answer was lost may stand
            step_call.saved = sql.saved_steps(self.claim).get(step_call.name, step_call.saved)
        return Saved.read(step_call.saved.value_json)

    def confirmed(self, entry: Entry) -> None:
        """The checkpoint is only a record. Replay reads the ledger, so amendments take effect."""
        if self.has_taken(entry):
            return
        if self.step_call.saved.saved:  # the agent may have branched on it
            already = self._saved().already
        else:
            already = made_by_another(self.claim, entry, entry.key)
        self._checkpointing = True
        written = self.step_call.checkpoint(
            Saved(entry.confirmation_id, already).json, entry_id=entry.pk
        )
        if not self._intended:
            Step.objects.filter(pk=written.step_id).update(request_json=self.request_json)

    def refused(self, entry: Entry, why: str) -> None:
        self._checkpointing = True
        saved = Saved(refused=why or "refused")
        written = self.step_call.checkpoint(saved.json, entry_id=entry.pk)
        # It asks for nothing from now on.
        Step.objects.filter(pk=written.step_id).update(state=REFUSED, request_json=None)

    def met_the_refusal(self, entry: Entry) -> bool:
        if not self.takes_refusals:
            return met_the_refusal(self.claim.run_id, entry)
        last = entry.sends.filter(key=entry.key).order_by("pk").last()
        ours = last is not None and last.is_from(self.claim.run_id)
        return ours and not _is_to_be_redone(self.claim.run_id, entry)

    def calling(self, limit: timedelta) -> AbstractContextManager[None]:
        return self.step_call.authors_code(limit)

    def alive(self) -> None:
        self.step_call.attempt.watch.enter_engine()
