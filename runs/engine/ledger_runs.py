"""Undos and checks with a provider. They are runs, since only workers need hold the credentials."""

from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils import timezone

from ledger import amendments, protocol
from ledger.base import clock, locks, values
from ledger.base.reasons import Reason
from ledger.models import Entry, Finding
from ledger.protocol.outcomes import SOON
from runs.engine.agents import agent
from runs.engine.context import RunContext
from runs.engine.effects import stop_for
from runs.engine.receipts import LET_GO
from runs.models import Run, State, Step
from runs.models.run import LEDGER_RUN_PREFIX
from runs.models.states import MOVING

CHECK = LEDGER_RUN_PREFIX + "check"
UNDO = LEDGER_RUN_PREFIX + "undo"
_WAITS: dict[str, str] = {
    Reason.SLEEP: "is asleep",
    Reason.SIGNAL: "is waiting for a signal",
    Reason.QUESTION: "is waiting for an answer",
    Reason.CHILDREN: "is waiting for its children",
}


def start_check(entry: Entry, by: str) -> Run:
    """One that is already on its way will do."""
    coming = entry.ledger_runs.filter(agent=CHECK, state__in=[State.QUEUED, State.RUNNING]).first()
    given = {"entry_id": entry.pk, "by": by}
    return coming or _start(CHECK, f"Check the {entry}", entry, given)


@transaction.atomic
def start_undo(
    entry_id: int, version: int, by: str, reason: str, movement_id: int | None = None
) -> Run:
    """The undo's entry and the run that will see to it commit together."""
    locks.expire_if_idle()
    users = Run.objects.filter(pk__in=Step.objects.filter(entry=entry_id).values("run"))
    list(users.select_for_update(no_key=True).order_by("pk").values("pk"))  # none resumes meanwhile
    undo = amendments.begin_undo(entry_id, version, by=by, reason=reason, movement_id=movement_id)
    # Read under the entry's lock, so it includes a run that took the entry a moment ago. Such a
    # run may be past this effect, and would go on as if it stood.
    if obstacle := why_not_undo_now(entry_id):
        raise amendments.NotAmended(obstacle)
    title = str(undo)
    return _start(UNDO, title[0].upper() + title[1:], undo.undoes, {"entry_id": undo.pk})


def why_not_undo_now(entry_id: int) -> str:
    """Names a run that uses the entry and will go on by itself, however long it may wait first."""
    users = Step.objects.filter(entry=entry_id).exclude(LET_GO).values("run")
    going = Run.objects.filter(pk__in=users, state__in=MOVING).order_by("pk").first()
    if going is None:
        return ""
    doing = _WAITS.get(going.reason, "is waiting") if going.state == State.WAITING else ""
    if going.reason == Reason.SLEEP and going.due_at:
        doing += f" until {timezone.localtime(going.due_at):%Y-%m-%d %H:%M %Z}"
    return (
        f"{going} {doing or 'is still going'}, and relies on this. Pause or cancel it first. "
        "Once this is undone, that run can go on only if you have it done again."
    )


@agent(UNDO)
def undo(run: RunContext, entry_id: int) -> dict[str, str]:
    entry = run._attempt.surely(lambda: Entry.objects.get(pk=entry_id))
    action = entry.declared_action()
    if action is None:
        raise ImproperlyConfigured(
            f"This worker has no undo for the {entry.base_action}. Check its settings."
        )
    return {"undo": run.effect(action, entry.subject, **entry.request).confirmation_id}


@agent(CHECK)
def check(run: RunContext, entry_id: int, by: str) -> str:
    """Settles what a lookup can settle. It never sends, so it is safe for a cancelled run."""
    with run._attempt.step_call("lookup", Step.Kind.STEP, retries=3, seconds=0) as step_call:
        entry = Entry.objects.get(pk=entry_id)
        if protocol.being_sent(entry, clock.now()):
            raise stop_for(
                step_call, protocol.Wait(Reason.PROVIDER, f"the {entry} is being sent", SOON), None
            )
        action = entry.declared_action()
        if not action or not action.find:
            return "Its provider has no lookup."
        if step_call.overdue():
            return "The lookup did not return in time."
        step_call.finish_its_wait()
        step_call.limit = action.limit
        inquiry = protocol.inquire(action, entry, values.storable(by)[:200], step_call.authors_code)
        if isinstance(inquiry.not_yet, protocol.Wait) or (
            inquiry.not_yet and step_call.may_retry(inquiry.not_yet.error)
        ):
            raise stop_for(step_call, inquiry.not_yet, None)
        assert inquiry.answer
        return f"{Finding.Kind(inquiry.answer.kind).label}. {inquiry.answer.detail}".rstrip()


def _start(name: str, title: str, entry: Entry | None, given: dict[str, Any]) -> Run:
    now = clock.now()
    return Run.objects.create(
        agent=name,
        title=title[:200],
        queue="default",
        for_entry=entry,
        input_json=values.encode(given),
        created_at=now,
        changed_at=now,
        due_at=now,
    )
