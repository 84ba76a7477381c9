"""Raising a stopped run's token budget."""

from uuid import UUID

from ledger.base import locks
from ledger.base.reasons import Reason
from runs.engine.errors import AlreadyDone, InvalidInput, NotPossible
from runs.engine.usage import checked_budget
from runs.models import Event, Run
from runs.models.states import STOPPED
from runs.operations import control


@locks.atomic_with_retries
def raise_budget(run_id: UUID, tokens: int, by: str, *, attempt: int | None = None) -> Run:
    """Makes `tokens` its whole budget, and resumes it. `attempt` is the one that the person saw."""
    tokens, run = checked_budget(tokens), control.locked(run_id)
    before, used = run.token_budget, run.tokens_in + run.tokens_out
    if run.state not in STOPPED:
        if tokens == before:
            raise AlreadyDone(f"{run} already has a budget of {tokens:,} tokens.")
        # A worker reads the budget as it claims the run.
        raise NotPossible(f"{run} is not stopped, so its budget can't change: it is {run.state}.")
    if attempt not in (None, run.attempt):
        raise NotPossible(f"{run} has been tried again since, and is at attempt {run.attempt}.")
    if tokens <= used:
        raise InvalidInput(
            f"{run} has used {used:,} tokens, so its budget must be more than that.", "token_budget"
        )
    if tokens != before:
        Run.objects.filter(pk=run_id).update(token_budget=tokens)
        was = "It had none" if before is None else f"It was {before:,}"
        change = f"Its token budget was set to {tokens:,}. {was}, and {used:,} had been used."
        control.note_event(run, Event.Kind.AMENDED, by, change)
    return control.resume(run_id, by)


def check_resume_can_help(run: Run, how: str) -> None:
    """`how` says how the budget is raised, where the person is."""
    if run.reason == Reason.OVER_BUDGET:
        raise NotPossible(
            f"{run} has spent its token budget, so it would only stop again. Raise it {how}."
        )
