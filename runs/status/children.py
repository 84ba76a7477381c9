"""A parent's children: how many are in each state, and which of them hold it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Count, F, OuterRef, QuerySet, Subquery

from runs.models import Child, Run, State, Step
from runs.models.run import BULKY
from runs.models.states import FINAL, STOPPED
from runs.status.motion import moving_soon

# What needs a person comes first.
ORDER = (*STOPPED, State.RUNNING, State.QUEUED, State.WAITING, *FINAL)


@dataclass
class Holding:
    """What a parent's sentence needs. It takes no count of the children that are going well."""

    total: int = 0
    by_state: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Children:
    step: Step
    states: Counter[str]
    move_soon: bool

    @property
    def total(self) -> int:
        return self.states.total()

    @property
    def ended(self) -> int:
        return sum(self.states[state] for state in FINAL)

    @property
    def counts(self) -> list[tuple[str, int]]:
        return [(state, self.states[state]) for state in ORDER if self.states[state]]


def children_of(step: Step, now: datetime) -> Children:
    counts = Count("pk"), Count("pk", filter=moving_soon(now, "run__"))
    rows = list(step.children.values_list("run__state").annotate(all=counts[0], soon=counts[1]))
    states = Counter({state: count for state, count, _ in rows})
    return Children(step, states, any(soon for _, _, soon in rows))


def holding_states(step: Step) -> tuple[str, ...]:
    """A child in one of these holds its parent until a person resumes or cancels it."""
    wait = getattr(step, "wait", None)
    return STOPPED if wait and wait.for_stopped else (State.PAUSED,)


def holders(step: Step) -> QuerySet[Run]:
    stopped = _stopped([step]).values("run")
    return Run.objects.listed().filter(pk__in=stopped, state__in=holding_states(step))


def holdings(steps: Collection[Step]) -> dict[int, Holding]:
    found: dict[int, Holding] = defaultdict(Holding)
    if not steps:
        return found
    for step_id, total in totals(steps).items():
        found[step_id].total = total
    states = {step.pk: holding_states(step) for step in steps}
    rows = _stopped(steps).values_list("step", "run__state").annotate(Count("pk"))
    for step_id, state, count in rows:
        if state in states[step_id]:
            found[step_id].by_state[state] = count
    return found


def totals(steps: Collection[Step]) -> dict[int, int]:
    """How many children each has, read from its last one's number."""
    last = Child.objects.filter(step=OuterRef("pk")).order_by("-number").values("number")[:1]
    rows = Step.objects.filter(pk__in=[step.pk for step in steps]).values_list("pk", Subquery(last))
    return {pk: 0 if number is None else number + 1 for pk, number in rows}


def with_parents(links: QuerySet[Child]) -> QuerySet[Child]:
    return links.select_related("step__run", "step__wait").defer(
        *(f"step__run__{name}" for name in BULKY)
    )


def _stopped(steps: Collection[Step]) -> QuerySet[Child]:
    """Found from the stopped runs. The sum keeps the planner from reading every child instead."""
    links = Child.objects.alias(call=F("step") + 0).filter(call__in=[step.pk for step in steps])
    return links.filter(run__in=Run.objects.filter(state__in=STOPPED).values("pk"))
