"""`run.effect`: the ledger's protocol, with this attempt as the sender."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ledger import protocol
from ledger.actions import Action
from ledger.base import values
from ledger.base.redaction import describe
from ledger.models import MAY_STAND, Entry
from runs.engine import sql
from runs.engine.attempt import Attempt, Turn
from runs.engine.errors import Fatal, LeaseLost, Stop
from runs.models import State, Step


@dataclass(frozen=True)
class Receipt:
    confirmation_id: str


def run_effect(turn: Turn, action: Action, subject: str, request: dict[str, Any]) -> Receipt:
    try:
        request_json = values.encode(request)
    except values.Unstorable as error:
        raise turn.failure(Fatal(f"its request's {error}")) from None
    if not turn.saved.saved:
        # Found out inside the call, a misspelt keyword would leave the entry in doubt.
        if misfit := action.misfit(request):
            raise turn.failure(Fatal(f"its request doesn't fit the action: {misfit}"))
        check_all_replayed(turn.attempt)
    if not turn.done:
        turn.attempt.yield_if_asked()
    sender = _Sender(turn)
    effect = protocol.Effect(action, subject, request_json, sender, turn.saved.refusal_seen)
    if overdue := turn.overdue():
        reason = f"the {action.name} for {subject} may have happened: {describe(overdue)}"
        effect.cut_short = protocol.Unfinished(reason)
    outcome = effect.perform()
    if isinstance(outcome, protocol.Wait) and effect.cut_short:
        outcome = effect.cut_short  # or a send that always hangs would never spend its tries
    if outcome:
        raise stop_for(turn, outcome, effect.entry)
    assert effect.entry
    sender.confirmed(effect.entry)
    return Receipt(effect.entry.confirmation_id)


def check_all_replayed(attempt: Attempt) -> None:
    """An effect that the agent no longer asks for might be about to happen under another name."""
    skipped = {step.entry_id: name for name, step in attempt.saved.items() if step.entry_id}
    if skipped and (entry := Entry.objects.filter(pk__in=skipped, state__in=MAY_STAND).first()):
        raise Stop(
            State.BLOCKED,
            f"The {entry} may have happened in this run, but the agent no longer asks for it, so "
            "its code or its path has changed. Restore the code and resume, or have an admin "
            "release the entry from this run.",
            step_name=skipped[entry.pk],
        )


def stop_for(turn: Turn, outcome: protocol.Outcome, entry: Entry | None) -> Stop:
    link = {"entry": entry} if entry else {}
    if isinstance(outcome, protocol.Unfinished):
        return turn.failure(outcome.error, outcome.reason, **link)
    if isinstance(outcome, protocol.Declined):
        assert entry
        return turn.failure(Fatal(), outcome.reason, refusal_seen=entry.generation, **link)
    if isinstance(outcome, protocol.Wait):
        stop = turn.stop(State.WAITING, outcome.reason, **link)
        stop.delay = outcome.delay
        return stop
    if isinstance(outcome, protocol.Held):
        stop = turn.stop(State.WAITING, outcome.reason, **link)
        stop.delay, stop.held_for = timedelta(days=1), outcome.action  # or until it is released
        return stop
    return turn.stop(State.BLOCKED, outcome.reason, **link)


class _Sender:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.claim = turn.attempt.claim
        self.name = f"run {self.claim.run_id}, attempt {self.claim.attempt}"
        self.process = self.claim.worker
        self._pause_requested: bool | None = None
        self._checkpointing = False

    def lock(self) -> bool:
        self._pause_requested = sql.lock(self.claim)
        return self._pause_requested is not None

    def intend(self, entry: Entry) -> None:
        if self._pause_requested is None:
            raise LeaseLost
        if self._pause_requested:
            raise Stop(State.QUEUED)
        changes = {"state": Step.State.STARTED, "entry": entry}
        Step.objects.bulk_create(
            [
                Step(
                    run_id=self.claim.run_id,
                    name=self.turn.name,
                    kind=Step.Kind.EFFECT,
                    started_at=entry.changed_at,
                    **changes,
                )
            ],
            update_conflicts=True,
            unique_fields=["run", "name"],
            update_fields=list(changes),
        )
        self.turn.saved = self.turn.saved._replace(state=Step.State.STARTED)

    def confirmed(self, entry: Entry) -> None:
        """The checkpoint is only a record. Replay reads the ledger, so amendments take effect."""
        value_json = values.encode({"confirmation_id": entry.confirmation_id})
        if self._checkpointing and not self.turn.done:  # a commit whose answer was lost may stand
            self.turn.saved = sql.saved_steps(self.claim).get(self.turn.name, self.turn.saved)
        if not self.turn.done or self.turn.saved.value_json != value_json:
            self._checkpointing = True
            self.turn.checkpoint(value_json, entry_id=entry.pk)

    def calling(self, limit: timedelta) -> AbstractContextManager[None]:
        return self.turn.authors_code(limit)
