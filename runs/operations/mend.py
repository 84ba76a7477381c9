"""Corrects a stopped run's input, sets its steps aside, or both, and resumes it in that commit.

It locks the run, the children that were paused with it, and then its entries. So an amendment or a
late confirmation comes either before the plan is judged, or after the run has let go of that entry.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any
from uuid import UUID

from django.db.models import F, OuterRef, Q, QuerySet, Subquery

from ledger.base import clock, locks
from ledger.base.redaction import typed_text
from ledger.base.values import storable
from ledger.models import MAY_STAND, Entry
from ledger.models import State as EntryState
from ledger.proposals import withdraw_proposal
from runs.engine.errors import NotPossible
from runs.models import Event, Mending, Question, Run, Step, Wait
from runs.models.rates import Deferral
from runs.operations import control, family
from runs.status.mend import MendPlan, plan_mending


@locks.atomic_with_retries
def mend(
    run_id: UUID,
    by: str,
    *,
    from_step: str | None = None,
    input: Mapping[str, Any] | None = None,
    without: Collection[str] = (),
    why: str = "",
    attempt: int | None = None,
    mendings: int | None = None,
    review: Callable[[MendPlan], None] = lambda plan: None,
) -> Run:
    """Pass the `attempt` and the count of `mendings` that the person saw.

    `review` gets the very plan that is carried out, under the locks. It may raise to refuse it.
    """
    run = control.locked(run_id)
    check_it_has_not_moved_on(run, attempt, mendings)
    if run.is_paused:  # first, since a child that is still at work may be waiting for an entry
        family.resume_children(run, by)
    control.lock_entries(run.steps.all())
    plan = plan_mending(run, from_step=from_step, input=input, without=without)
    if plan.obstacles:
        raise NotPossible(refusal(plan))
    review(plan)
    columns = plan.correction.columns if plan.correction else {}
    mending = run.mendings.create(
        by=storable(by)[:200],
        why=typed_text(why.strip(), control.NOTE_CHARACTERS),
        at=clock.now(),
        from_step=plan.from_step.name if plan.from_step else "",
        input_before_json=run.input_json if columns else "",
        input_after_json=columns.get("input_json", ""),
    )
    columns = columns | _set_aside(run, plan.set_aside, mending)
    if plan.correction:
        _withdraw_requests(run)
    for name, value in columns.items():
        setattr(run, name, value)
    run.save(update_fields=list(columns))
    control.note_event(run, Event.Kind.MENDED, by, _account(plan, mending))
    return control.resume(run_id, by)


def refusal(plan: MendPlan) -> str:
    return f"{plan.run} can't be mended that way. {' '.join(map(str, plan.obstacles))}"


def check_it_has_not_moved_on(run: Run, attempt: int | None, mendings: int | None = None) -> None:
    if mendings not in (None, run.mendings.count()) and (last := run.mendings.last()):
        raise NotPossible(f"{run} has been mended since, by {last.by}. Look at it again.")
    if attempt not in (None, run.attempt):
        raise NotPossible(
            f"{run} has been tried again since, and is at attempt {run.attempt}. Look at it again."
        )


def _set_aside(run: Run, steps: QuerySet[Step], mending: Mending) -> dict[str, Any]:
    """Gives the run's columns that change with that."""
    Step.objects.filter(pk__in=steps.values("pk")).update(run=None, mending=mending)
    aside = mending.steps.all()
    _let_go_of_entries(aside)
    names = aside.values("name")
    Deferral.objects.filter(run=run, step_name__in=names).delete()
    Wait.objects.filter(step__in=aside, step__saved=0).delete()
    still_open = Question.objects.filter(step__in=aside, answered_at=None)
    still_open.update(answered_at=mending.at)
    # No shard is saved, so these hold no work, and what they spent has been added to the run.
    run.ranges.filter(range__batch__in=aside).delete()
    run.set_aside.filter(step_name__in=names).delete()
    unfinished_batch = Q(kind=Step.Kind.SHARDS) & ~Q(state=Step.State.DONE)
    counted = aside.filter(saved__gt=0).exclude(kind=Step.Kind.CHANGED).exclude(unfinished_batch)
    columns: dict[str, Any] = {"steps_done": max(run.steps_done - counted.count(), 0)}
    if aside.filter(name=run.step_name).exists():
        columns["step_name"] = ""
    return columns


def _let_go_of_entries(aside: QuerySet[Step]) -> None:
    effects = aside.exclude(entry=None)
    entries = Entry.objects.filter(pk__in=effects.values("entry"))
    # If one turns out to stand after all, and no run has taken it by then, it is a loose end.
    entries.exclude(state__in=MAY_STAND).update(abandoned=True)
    proposed = [step.entry for step in _proposing(effects)]
    # The person has seen these refusals, so the next attempt sends anew, as after a Resume.
    refused = Entry.objects.filter(pk=OuterRef("entry"), state=EntryState.REFUSED)
    effects.update(refusal_seen=Subquery(refused.values("generation")), entry=None)
    for entry in filter(None, proposed):
        withdraw_proposal(entry)


def _withdraw_requests(run: Run) -> None:
    """Those that are proposed or refused came from the old input. The agent may make them again."""
    for step in list(_proposing(run.steps.all())):
        assert step.entry
        run.steps.filter(pk=step.pk).update(request_json=None)
        withdraw_proposal(step.entry)
    run.steps.filter(entry__state=EntryState.REFUSED, entry__undoes=None).update(request_json=None)


def _proposing(steps: QuerySet[Step]) -> QuerySet[Step]:
    found = steps.filter(request_json=F("entry__proposed_json"), request_json__gt="")
    return found.select_related("entry").order_by("entry")


def _account(plan: MendPlan, mending: Mending) -> str:
    said = []
    if plan.correction:
        said.append(f"Changed {'; '.join(plan.changed)}.")
    if plan.from_step:
        count = mending.steps.count()
        said.append(
            f"Redone from {mending.from_step!r}, with {count:,} step{'s' * (count != 1)} set aside."
        )
    if mending.why:
        said.append(f"Why: {mending.why}")
    return " ".join(said)
