"""An order as its three stages."""

from dataclasses import dataclass

from ledger.models import Entry, State
from runs.models import Run, Step

STAGES = {"payment": "Paid", "reservation": "Reserved", "notification": "Notified"}


@dataclass(frozen=True)
class Stage:
    action: str
    entry: Entry | None

    @property
    def heading(self) -> str:
        done = self.entry and self.entry.state == State.CONFIRMED
        return STAGES[self.action] if done else self.action.capitalize()


def stages_of(orders: list[Run]) -> list[list[Stage]]:
    steps = Step.objects.filter(run__in=orders).select_related("entry")
    entries = {(step.run_id, step.entry.action): step.entry for step in steps if step.entry}
    return [[Stage(name, entries.get((order.pk, name))) for name in STAGES] for order in orders]
