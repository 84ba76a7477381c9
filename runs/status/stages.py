"""How far runs have got through the stages that their agent declares."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Case, Count, Max, OuterRef, Subquery, When

from ledger.actions import description_of
from ledger.book import Book
from ledger.models import DID_NOT_HAPPEN, Entry, Movement, State
from ledger.proposals import may_ask_otherwise
from runs.engine.agents import Agent, loaded_agents
from runs.engine.receipts import GIVEN_UP, REFUSED
from runs.engine.stages import Stage
from runs.models import Mending, Run, Step
from runs.models import State as RunState
from runs.models.states import STOPPED, TROUBLED
from runs.status.entries import as_used_by
from runs.status.motion import ACTIVE
from runs.status.words import capitalised

# Runs may wait in any number, and finding one's stage takes a look at its steps.
WAITING_COUNTED = 1000


class AtLeast(int):
    """A count that was cut short, and is written as such."""

    def __format__(self, spec: str) -> str:
        return f"{int(self):{spec}}+"


@dataclass(frozen=True)
class StageStatus:
    run: Run
    stage: Stage
    # With several, the latest that is not confirmed, so that one confirmed hides none in doubt.
    entry: Entry | None
    count: int
    # The entry is yet to be sent, and its request is from before the input was corrected.
    outdated: bool = False
    # It has no entry, since a mending set aside its step after a refusal.
    was_refused: bool = False

    @property
    def noun(self) -> str:
        return self.entry.noun if self.entry else _noun(self.stage)

    @property
    def heading(self) -> str:
        done = self.entry and self.entry.state == State.CONFIRMED
        return self.stage.done if done else capitalised(self.noun)

    @property
    def undo(self) -> Movement | None:
        if not self.entry or self.entry.state != State.REVERSED:
            return None
        book = Book(self.entry)
        return next(iter(book.undos_of(book.current)), None) if book.current else None

    @property
    def detail(self) -> str:
        if self.entry and not self.outdated and (money := self.entry.shown_money):
            other = self.entry.other_money
            return f"{money}, and this run now asks for {other}" if other else str(money)
        if not self.stage.detail:
            return ""
        try:
            given = loaded_agents()[self.run.agent].parameters.with_file(self.run.input, None)
            return str(self.stage.detail(**given))
        except Exception:  # an old input may not fit, and its page must still open
            return ""


@dataclass(frozen=True)
class StageCount:
    noun: str
    open: int
    stopped: int


def declared_stages(agent: str) -> tuple[Stage, ...]:
    found = loaded_agents().get(agent)
    return found.stages if found else ()


def stages_of(runs: Sequence[Run]) -> list[list[StageStatus]]:
    """Usually in three queries, and with one entry read for a stage however many it has."""
    steps = Step.objects.filter(run__in=runs, entry__isnull=False)
    rows = steps.values_list("run", "entry__action", "entry__state").annotate(
        Count("pk"), Max("pk")
    )
    counts = Counter[tuple[UUID, str]]()
    candidates = defaultdict(list)
    for run_id, action, state, count, latest in rows:
        counts[run_id, action] += count
        candidates[run_id, action].append((state != State.CONFIRMED, latest))
    shown = {key: max(each)[1] for key, each in candidates.items()}
    by_id: dict[UUID | None, Run] = {run.pk: run for run in runs}
    chosen = Step.objects.select_related("entry").in_bulk(shown.values())
    entries = {pk: as_used_by(by_id[step.run_id], step) for pk, step in chosen.items()}
    outdated = {
        pk for pk, step in chosen.items() if _is_outdated(by_id[step.run_id], step, entries[pk])
    }
    refused = _refusals_set_aside(runs) - shown.keys()
    return [
        [
            StageStatus(
                run,
                stage,
                entries.get(shown.get((run.pk, stage.action), 0)),
                counts[run.pk, stage.action],
                shown.get((run.pk, stage.action)) in outdated,
                (run.pk, stage.action) in refused,
            )
            for stage in declared_stages(run.agent)
        ]
        for run in runs
    ]


def _refusals_set_aside(runs: Sequence[Run]) -> set[tuple[UUID, str]]:
    """Each run and action whose last step to be set aside had been refused."""
    mended = dict(Mending.objects.filter(run__in=runs).values_list("pk", "run"))
    effects = Step.objects.filter(mending__in=mended, kind=Step.Kind.EFFECT).order_by("pk")
    # Such a step has let go of its entry, but is still named "action:subject".
    last = {
        (mended[mending], name.partition(":")[0]): refusal
        for mending, name, refusal in effects.values_list("mending", "name", "refusal_seen")
    }
    return {key for key, refusal in last.items() if refusal is not None}


def _is_outdated(run: Run, step: Step, entry: Entry) -> bool:
    """A correction sets a first try's step aside, so only the rare others cost a query."""
    is_redone = entry.state in DID_NOT_HAPPEN and (step.saved or entry.generation > 1)
    if run.is_final or not is_redone or step.state in (REFUSED, GIVEN_UP):
        return False
    step.run = run
    return may_ask_otherwise(step)


def unfinished_by_stage(agent: Agent) -> list[StageCount]:
    """A run is at the stage that stopped it, or else after the last whose effect it has saved."""
    numbers = [When(entry__action=each.action, then=at) for at, each in enumerate(agent.stages, 1)]
    saved = Step.objects.filter(run=OuterRef("pk"), saved__gt=0, entry__isnull=False)
    last = saved.annotate(number=Case(*numbers, default=0)).order_by("-number").values("number")
    passed = Case(When(steps_done__gt=0, then=Subquery(last[:1])))
    # The agent is hidden from the planner, or it might go through all of its finished runs too.
    own = Run.objects.alias(own=Case(When(agent=agent.name, then=1))).filter(own=1)
    own = own.filter(range_of=None)
    rows = own.annotate(passed=passed).values_list("state", "stage", "passed")
    others = rows.filter(state__in=[*ACTIVE, *STOPPED]).annotate(Count("pk"))
    parked = Run.objects.filter(agent=agent.name, state=RunState.WAITING).annotate(passed=passed)
    latest = parked.values_list("state", "stage", "passed").order_by("-pk")
    waiting = list(latest[: WAITING_COUNTED + 1])
    places = {_noun(stage): place for place, stage in enumerate(agent.stages)}
    at, stopped = Counter[int](), Counter[int]()
    for state, noun, number, count in [*others, *((*row, 1) for row in waiting[:WAITING_COUNTED])]:
        place = min(number or 0, len(agent.stages) - 1)
        if state in TROUBLED:
            place = places.get(noun, place)
        at[place] += count
        stopped[place] += count if state in TROUBLED else 0
    figure = AtLeast if len(waiting) > WAITING_COUNTED else int
    return [
        StageCount(_noun(stage), figure(at[n]), stopped[n]) for n, stage in enumerate(agent.stages)
    ]


def _noun(stage: Stage) -> str:
    return description_of("", stage.action).wording.noun or stage.action
