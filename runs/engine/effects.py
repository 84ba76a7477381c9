"""`run.effect`: the ledger's protocol, with this attempt as the sender."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ledger import protocol
from ledger.actions import Action
from ledger.base import values
from ledger.base.reasons import Reason
from ledger.base.redaction import describe
from ledger.models import MAY_STAND, Entry
from runs.engine import sql
from runs.engine.attempt import Attempt, StepCall
from runs.engine.errors import Fatal, LeaseLost, Stop
from runs.models import Step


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
    sender = _Sender(step_call)
    effect = protocol.Effect(action, subject, request_json, sender, step_call.saved.refusal_seen)
    if overdue := step_call.overdue():
        sentence = f"the {action.name} for {subject} may have happened: {describe(overdue)}"
        effect.cut_short = protocol.Unfinished(Reason.NO_ANSWER, sentence)
    outcome = effect.perform()
    if isinstance(outcome, protocol.Wait) and effect.cut_short:
        outcome = effect.cut_short  # or a send that always hangs would never spend its tries
    if outcome:
        raise stop_for(step_call, outcome, effect.entry)
    assert effect.entry
    sender.confirmed(effect.entry)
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


class _Sender:
    def __init__(self, step_call: StepCall) -> None:
        self.step_call = step_call
        self.claim = step_call.attempt.claim
        self.name = f"run {self.claim.run_id}, attempt {self.claim.attempt}"
        self.process = self.claim.worker
        self._fence: sql.Fence | None = None
        self._checkpointing = False

    def lock(self) -> bool:
        self._fence = sql.lock(self.claim)
        return self._fence is not None

    def intend(self, entry: Entry) -> None:
        if self._fence is None:
            raise LeaseLost
        if self._fence.pause_requested:
            raise Stop(reason=None)
        changes = {"state": Step.State.STARTED, "entry": entry}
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

    def confirmed(self, entry: Entry) -> None:
        """The checkpoint is only a record. Replay reads the ledger, so amendments take effect."""
        value_json = values.encode({"confirmation_id": entry.confirmation_id})
        if (
            self._checkpointing and not self.step_call.done
        ):  # a commit whose answer was lost may stand
            self.step_call.saved = sql.saved_steps(self.claim).get(
                self.step_call.name, self.step_call.saved
            )
        if not self.step_call.done or self.step_call.saved.value_json != value_json:
            self._checkpointing = True
            self.step_call.checkpoint(value_json, entry_id=entry.pk)

    def calling(self, limit: timedelta) -> AbstractContextManager[None]:
        return self.step_call.authors_code(limit)
