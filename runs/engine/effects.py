"""`run.effect`: the ledger's protocol, with this attempt as the sender."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from ledger import protocol
from ledger.actions import Action
from ledger.base import values
from ledger.base.reasons import Reason
from ledger.base.redaction import describe
from ledger.models import MAY_STAND, Entry
from ledger.protocol.outcomes import Lingering
from runs.engine import sql
from runs.engine.attempt import Attempt
from runs.engine.errors import Fatal, LeaseLost, Stop
from runs.engine.first_send import FirstSend
from runs.engine.step_call import StepCall
from runs.models import Step
from runs.models.states import FINAL


@dataclass(frozen=True)
class Receipt:
    confirmation_id: str


def run_effect(
    step_call: StepCall, action: Action, subject: str, request: dict[str, Any]
) -> Receipt:
    try:
        request_json = values.encode(request)
    except values.Unstorable as error:
        raise step_call.failure(Fatal(f"its request's {error}")) from None
    if not step_call.saved.saved:
        # Found out inside the call, a misspelt keyword would leave the entry in doubt.
        if misfit := action.misfit(request):
            raise step_call.failure(Fatal(f"its request doesn't fit the action: {misfit}"))
        check_all_replayed(step_call.attempt)
    if not step_call.done:
        step_call.attempt.yield_if_asked()
    step_call.limit = action.limit
    sender = _Sender(step_call, request_json)
    effect = protocol.Effect(action, subject, request_json, sender, step_call.saved.refusal_seen)
    if overdue := step_call.overdue():
        sentence = f"the {action.name} for {subject} may have happened: {describe(overdue)}"
        effect.cut_short = protocol.Unfinished(Reason.NO_ANSWER, sentence)
    first = FirstSend(step_call, action, subject, request_json, sender.name)
    if not first.send():
        outcome = effect.perform()
    elif first.confirm(_receipt_json(first.answer.detail)):
        return Receipt(first.answer.detail)
    else:
        sender.take_over()
        outcome = effect.take_over(first.row(), first.answer)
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
    return Receipt(effect.entry.confirmation_id)


def check_all_replayed(attempt: Attempt) -> None:
    """An effect that the agent no longer asks for might be about to happen under another name."""
    skipped = {step.entry_id: name for name, step in attempt.saved.items() if step.entry_id}
    if skipped and (entry := Entry.objects.filter(pk__in=skipped, state__in=MAY_STAND).first()):
        raise Stop(
            Reason.EFFECT_SKIPPED,
            f"The {entry} may have happened in this run, but the agent no longer asks for it, so "
            "its code or its path has changed. Restore the code and resume, or have an admin "
            "release the entry from this run.",
            step_name=skipped[entry.pk],
        )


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
        stop.delay, stop.held_for = timedelta(days=1), outcome.action  # or until it is released
    return stop


def met_the_refusal(run_id: UUID, entry: Entry) -> bool:
    ours = entry.sends.filter(key=entry.key, sender__startswith=f"run {run_id},")
    others = entry.steps.exclude(run=run_id).exclude(run__state__in=FINAL)
    return ours.exists() or others.exists()


class _Sender:
    def __init__(self, step_call: StepCall, request_json: str) -> None:
        self.step_call, self.request_json = step_call, request_json
        self.claim = step_call.attempt.claim
        self.name = f"run {self.claim.run_id}, attempt {self.claim.attempt}"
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
        step_call = self.step_call
        if self._checkpointing and not step_call.done:  # a commit whose answer was lost may stand
            step_call.saved = sql.saved_steps(self.claim).get(step_call.name, step_call.saved)
        return step_call.done and step_call.saved.value_json == _receipt_json(entry.confirmation_id)

    def confirmed(self, entry: Entry) -> None:
        """The checkpoint is only a record. Replay reads the ledger, so amendments take effect."""
        if not self.has_taken(entry):
            self._checkpointing = True
            written = self.step_call.checkpoint(
                _receipt_json(entry.confirmation_id), entry_id=entry.pk
            )
            if not self._intended:
                Step.objects.filter(pk=written.step_id).update(request_json=self.request_json)

    def met_the_refusal(self, entry: Entry) -> bool:
        return met_the_refusal(self.claim.run_id, entry)

    def calling(self, limit: timedelta) -> AbstractContextManager[None]:
        return self.step_call.authors_code(limit)

    def alive(self) -> None:
        self.step_call.attempt.watch.enter_engine()


def _receipt_json(confirmation_id: str) -> str:
    return values.encode({"confirmation_id": confirmation_id})
