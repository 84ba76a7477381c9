"""`run.undo`.

An undo is decided in one commit, which locks the run, then the entry's undos, then the entry. An
admin's undo takes the same locks in the same order, so the second to come finds the first's undo
entry. That entry is then sent like any effect.
"""

from collections.abc import Callable

from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.db.models import F, Q

from ledger.actions import Action, declared_action
from ledger.amendments import UNKNOWN_REQUEST, request_is_lost
from ledger.amendments.record import has_undo_in_doubt, locked_with_undos
from ledger.amendments.undos import open_undo, undo_under_way
from ledger.base import clock
from ledger.base.clock import Duration
from ledger.base.reasons import Reason
from ledger.book import Book, Writer
from ledger.models import DID_NOT_HAPPEN, Entry, Finding, Movement
from ledger.protocol import answers
from runs.engine.attempt import Attempt
from runs.engine.effects import as_it_was_saved, made_by_another, run_effect, sender_name
from runs.engine.errors import Stop
from runs.engine.receipts import GIVEN_UP, LET_GO, UNDO_OF, Origin, Receipt, Saved
from runs.engine.replay import check_all_replayed
from runs.engine.step_call import StepCall
from runs.models import Checkpoint, State, Step
from runs.models.states import FINAL

Limits = Callable[[int | None, Duration | None], tuple[int, float]]

_BY_AN_ADMIN = "have an admin undo it, or record that it was reversed"


def undo(attempt: Attempt, limits: Limits, receipt: Receipt) -> Receipt:
    origin = _origin_of(receipt, attempt)
    name, tries = UNDO_OF + origin.step_name, limits(origin.action.retries, origin.action.timeout)
    with attempt.step_call(name, Step.Kind.EFFECT, *tries) as step_call:
        if attempt.read_only:
            return attempt.surely(lambda: as_it_was_saved(step_call)).receipt()
        if not step_call.saved.saved:
            attempt.surely(lambda: check_all_replayed(attempt))
            attempt.yield_if_asked()
        while True:
            decision = attempt.surely(_Decision(step_call, receipt, origin).make)
            if isinstance(decision, Receipt):
                return decision
            if isinstance(decision, Stop):
                raise decision
            try:
                return _send(step_call, origin.action, decision)
            except Stop as stop:
                if stop.reason != Reason.UNDO_CALLED_OFF:  # an admin may have done it another way
                    raise


def _origin_of(receipt: Receipt, attempt: Attempt) -> Origin:
    """A mistake stops the run. An agent that caught it would go on as if it had undone."""
    origin = receipt.origin if isinstance(receipt, Receipt) else None
    if origin is None or origin.attempt is not attempt:
        problem = f"takes a receipt from this run's run.effect or run.try_effect, not {receipt!r}"
    elif receipt.refused:
        problem = f"has nothing to undo, since {origin.step_name!r} was refused"
    elif origin.action.reverse is None:
        problem = f"can't undo {origin.step_name!r}, since its action declares no undo"
    else:
        return origin
    attempt.stop = attempt.stop or Stop(Reason.AGENT_ERROR, f"run.undo {problem}.")
    raise attempt.stop


def _send(step_call: StepCall, asked: Action, entry: Entry) -> Receipt:
    action = _reversal(asked, entry.provider, entry.action)
    if action is None:
        error = ImproperlyConfigured(
            f"This worker has no undo for the {entry.base_action} that {entry.provider} made."
        )
        raise step_call.failure(error)
    return run_effect(step_call, action, entry.subject, entry.request)


def _reversal(asked: Action, provider: str, name: str) -> Action | None:
    """An undo goes to the provider that made the effect."""
    action = asked if provider in ("", asked.provider) else declared_action(provider, asked.name)
    return action.reversal(name) if action else None


class _Decision:
    def __init__(self, step_call: StepCall, receipt: Receipt, origin: Origin) -> None:
        self.step_call, self.receipt, self.origin = step_call, receipt, origin
        self.claim = step_call.attempt.claim
        self.steps = Step.objects.filter(run=self.claim.run_id)

    @transaction.atomic
    def make(self) -> Receipt | Entry | Stop:
        """It is done; or this entry is to be sent; or the run must stop. Safe to repeat."""
        fence = self.step_call.attempt.hold_fence()
        if fence.pause_requested and not self.step_call.saved.saved:
            return Stop(reason=None)
        named = Movement.objects.get(pk=self.receipt.movement_id)
        entry = locked_with_undos(named.entry_id)
        book = answers.writer(entry, sender_name(self.claim), clock.now())
        self._give_up(book, named)
        effect = book.as_corrected(named)
        if effect is None:  # an admin says that it never happened
            return self._done(None)
        if begun := undo_under_way(book, effect):
            return self._take(begun)
        if undos := book.undos_of(effect):
            return self._done(undos[0])
        return self._obstacle(book, effect) or self._take(open_undo(book, effect))

    def _give_up(self, book: Writer, effect: Movement) -> None:
        """From this commit the effect replays as this receipt, and the run doesn't rely on it."""
        step, entry = self.steps.get(name=self.origin.step_name), book.entry
        if Saved.read(step.checkpoints.get(number=step.saved).value_json).is_final:
            return
        saved = Saved(self.receipt.confirmation_id, self.receipt.already, movement_id=effect.pk)
        Checkpoint.objects.create(
            step=step, number=step.saved + 1, value_json=saved.json, created_at=book.at
        )
        self.steps.filter(pk=step.pk).update(
            saved=step.saved + 1, state=GIVEN_UP, request_json=None
        )
        # If the undo never comes about, the effect is a loose end, whatever becomes of this run.
        entry.findings.create(
            key=effect.key,
            kind=Finding.Kind.GIVEN_UP,
            detail=effect.confirmation_id,
            by=book.by,
            at=book.at,
        )
        entry.abandoned, entry.kept = True, False
        entry.save(update_fields=["abandoned", "kept"])
        self._write(None)

    def _obstacle(self, book: Book, effect: Movement) -> Stop | None:
        entry, reason = book.entry, Reason.CANNOT_UNDO
        if called_off := entry.undos.filter(undoes_movement=effect).first():
            reason = Reason.UNDO_CALLED_OFF
            why = f"An admin has called off the {called_off}. Cancel this run, or {_BY_AN_ADMIN}."
        elif has_undo_in_doubt(entry):
            why = f"Another undo of the {entry} may have been sent. Have an admin settle it."
        elif request_is_lost(effect):
            why = f"The {entry} was not undone. {UNKNOWN_REQUEST}"
        elif other := self._who_relies_on(book, effect):
            why = f"The {entry} was not undone, since {other}"
        else:
            return None
        # With no entry on its step, Resume stays on: the way out lies elsewhere.
        return self.step_call.stop(reason, f"{why} Then resume this run.", entry=None)

    def _who_relies_on(self, book: Book, effect: Movement) -> str:
        """A run takes an effect under the entry's lock, so none can be missed."""
        entry, is_current = book.entry, effect == book.current
        others = entry.steps.exclude(LET_GO).exclude(run__state=State.CANCELLED)
        since = entry.confirmed_at if is_current and entry.confirmed_at else None
        saved_it = [Saved(effect.confirmation_id, already).json for already in (False, True)]
        took_it = Q(checkpoints__number=F("saved"), checkpoints__value_json__in=saved_it)
        if since:  # under an ID that has been corrected since
            took_it |= Q(saved__gt=0, finished_at__gte=since)
        sends = entry.sends.filter(key=effect.key).exclude(outcome__in=DID_NOT_HAPPEN)
        sent_it = Q(run__in=[send.run_id for send in sends], saved=0)
        if step := others.filter(took_it | sent_it).select_related("run").order_by("pk").first():
            cancel = "Cancel that run, or have" if step.run.state not in FINAL else "Have"
            relies = f"{step.run} ({step.run.state}, {step.run.pk}) relies on it"
            return f"{relies}. {cancel} {_BY_AN_ADMIN.removeprefix('have ')}."
        if entry.relied_on_at and entry.relied_on_at >= min(effect.at, since or effect.at):
            return f"a run that has succeeded relied on it. {_BY_AN_ADMIN.capitalize()}."
        return ""

    def _take(self, undo: Entry) -> Entry:
        """Linked before it is sent, so that the entry shows which run will finish it."""
        step_call = self.step_call
        if not self.steps.filter(name=step_call.name, entry=undo).exists():
            self._write(undo)
        if step_call.saved.entry_id != undo.pk:  # a refusal that was seen was another entry's
            step_call.saved = step_call.saved._replace(
                state=Step.State.STARTED, entry_id=undo.pk, refusal_seen=None
            )
        return undo

    def _write(self, undo: Entry | None) -> None:
        changes = {"state": Step.State.STARTED, "entry": undo, "refusal_seen": None, "error": ""}
        self.steps.update_or_create(
            run_id=self.claim.run_id,
            name=self.step_call.name,
            defaults=changes,
            create_defaults={**changes, "kind": Step.Kind.EFFECT, "started_at": clock.now()},
        )

    def _done(self, undone: Movement | None) -> Receipt:
        step_call, undo = self.step_call, undone.undo_entry if undone else None
        if step_call.saved.saved:
            already = Saved.read(step_call.saved.value_json).already
        else:
            already = not (undone and undo) or made_by_another(self.claim, undo, undone.key)
        saved = Saved(undone.confirmation_id if undone else "", already)
        step = self.steps.get(name=step_call.name)
        last = step.checkpoints.filter(number=step.saved, value_json=saved.json)
        if step.state != Step.State.DONE or not last.exists():
            step_call.checkpoint(saved.json, entry_id=undo.pk if undo else None)
        return saved._replace(movement_id=undone.pk if undone else None).receipt()
