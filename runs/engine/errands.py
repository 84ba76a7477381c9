"""The ledger's own errands. They are runs, since only workers need hold the credentials."""

from typing import Any

from ledger import clock, protocol, values
from ledger.actions import declared_action
from ledger.models import Entry
from ledger.protocol.outcomes import SOON
from runs.engine.agents import agent
from runs.engine.context import RunContext
from runs.engine.effects import stop_for
from runs.models import Run, Step
from runs.models.run import ERRAND_PREFIX

CHECK = ERRAND_PREFIX + "check"


def start_check(entry: Entry, by: str) -> Run:
    return _start(CHECK, f"Check the {entry}", {"entry_id": entry.pk, "by": by})


@agent(CHECK)
def check(run: RunContext, entry_id: int, by: str) -> str:
    """Settles what a lookup can settle. It never sends, so it is safe for a cancelled run."""
    with run._attempt.turn("lookup", Step.Kind.STEP, retries=3, seconds=0) as turn:
        entry = Entry.objects.get(pk=entry_id)
        if protocol.being_sent(entry, clock.now()):
            raise stop_for(turn, protocol.Wait(f"the {entry} is being sent", SOON), None)
        action = declared_action(entry.provider, entry.action)
        if not action or not action.find:
            return "Its provider has no lookup."
        if turn.overdue():
            return "The lookup did not return in time."
        inquiry = protocol.inquire(action, entry, values.storable(by)[:200], turn.authors_code)
        if isinstance(inquiry.not_yet, protocol.Wait) or (inquiry.not_yet and turn.may_retry(None)):
            raise stop_for(turn, inquiry.not_yet, None)
        return "The answer is in the entry's history."


def _start(name: str, title: str, given: dict[str, Any]) -> Run:
    now = clock.now()
    return Run.objects.create(
        agent=name,
        title=title[:200],
        queue="default",
        input_json=values.encode(given),
        created_at=now,
        changed_at=now,
        due_at=now,
    )
