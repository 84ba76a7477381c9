"""`run.children`: starts all of its runs in one commit, then waits as a row until they end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import OperationalError

from ledger.base import authored, clock, values
from ledger.base.reasons import Reason
from ledger.base.redaction import describe
from runs.engine import sql
from runs.engine.agents import Agent, find_agent
from runs.engine.creation import check_is_the_same, draft, stored_input
from runs.engine.errors import Fatal, InvalidInput, Stop, weightiest
from runs.engine.replay import check_all_replayed
from runs.engine.step_call import StepCall
from runs.engine.waits.conditions import any_being_cancelled, holding_back
from runs.engine.waits.followers import give_places
from runs.engine.waits.parking import begin, park, saved_terms
from runs.models import Child, Run, State, Wait
from runs.models.run import NEVER
from runs.models.states import ENDS, FINAL, TROUBLED

MAX_CHILDREN = 50_000
MAX_DEPTH = 20
MAX_INPUT_CHARACTERS = 200_000_000
BATCH = 500
# Before it looks again for keys that a Cancel is about to free.
KEY_DELAY = timedelta(seconds=5)


class _KeyNotYetFree(Exception):
    """To wait for its holder would be to get a cancelled end, for work that was never done."""


@dataclass(frozen=True)
class Wanted:
    agent: str
    inputs: Iterable[dict[str, Any]]
    key: str | None
    concurrency: int | None
    for_stopped: bool


@dataclass(frozen=True)
class ChildEnd:
    id: UUID
    key: str | None
    state: str
    result: Any
    error: str | None


def run_children(step_call: StepCall, wanted: Wanted) -> str:
    attempt = step_call.attempt
    attempt.yield_if_asked()
    wait = attempt.surely(lambda: saved_terms(step_call)) or _start(step_call, wanted)
    if (ends := attempt.surely(lambda: _ends(wait))) is None:
        raise park(step_call, Reason.CHILDREN, None)
    try:
        value_json = values.encode(ends)
    except values.Unstorable as error:
        raise step_call.failure(
            Fatal(f"its children's results can't be saved: their {error}")
        ) from None
    step_call.save(value_json)
    return value_json


def _ends(wait: Wait) -> list[dict[str, Any]] | None:
    """Read in one statement, so that no child which is resumed meanwhile passes for ended."""
    if holding_back(step=wait.pk).exists():
        return None
    columns = ("run", "run__key", "run__state", "run__result_json", "run__error")
    rows = list(Child.objects.filter(step=wait.pk).order_by("number").values_list(*columns))
    if any(row[2] not in (FINAL if wait.for_stopped else ENDS) for row in rows):
        return None
    return [
        {
            "id": run_id,
            "key": key or None,
            "state": state,
            "result": values.decode(result_json),
            "error": error if state in TROUBLED else None,
        }
        for run_id, key, state, result_json, error in rows
    ]


def _start(step_call: StepCall, wanted: Wanted) -> Wait:
    attempt = step_call.attempt
    attempt.surely(lambda: check_all_replayed(attempt))
    if overdue := step_call.overdue():
        raise step_call.failure(overdue)
    try:
        with step_call.authors_code():  # the inputs may be a generator, and have validators
            drafts = authored.call(weightiest, _drafts, wanted)
    except (Exception, SystemExit) as error:
        raise _failure(step_call, error) from None
    step_call.raise_if_stopped()
    now = attempt.surely(clock.now)
    for run in drafts:
        run.begins_at = None if run.turn is None else now
        run.token_budget = attempt.claim.token_budget
    rows = [sql.row_of(run) for run in drafts]  # the slow part, done before anything is locked
    wait = Wait()

    def create(fence: sql.Fence) -> None:
        nonlocal wait
        if found := saved_terms(step_call):  # a commit whose answer was lost has stood
            wait = found
            return
        if fence.pause_requested:  # that Pause could not reach children which didn't yet exist
            raise Stop(reason=None)
        ancestors = _checked_ancestors(attempt.claim.run_id, drafts)
        terms = {"concurrency": wanted.concurrency, "for_stopped": wanted.for_stopped}
        wait = begin(step_call, now, None, **terms)
        _create(wait, drafts, rows)
        _lend_its_place(wait, ancestors)
        sql.replan_if_outgrown(len(rows))
        sql.fenced_run(attempt.claim).update(lease_until=sql.lease_from(clock.now()), crashes=0)

    try:
        step_call.save_if(create)
    except _KeyNotYetFree:
        stop = step_call.stop(
            Reason.RETRY, "a child's key belongs to a run that is being cancelled"
        )
        stop.delay = KEY_DELAY
        raise stop from None
    except InvalidInput as error:
        raise _failure(step_call, error) from None
    return wait


def _failure(step_call: StepCall, error: BaseException) -> Stop:
    if isinstance(error, InvalidInput):
        return step_call.failure(Fatal(f"no child was started. {error}"), error.reason)
    return step_call.failure(error)


def _drafts(wanted: Wanted) -> list[Run]:
    agent = find_agent(wanted.agent)
    agent.parameters.check_file(given=False)
    if isinstance(wanted.inputs, dict | str):
        raise InvalidInput("The inputs must be a list, with a dict for each child.")
    inputs = list(islice(wanted.inputs, MAX_CHILDREN + 1))
    if len(inputs) > MAX_CHILDREN:
        raise InvalidInput(f"One call can start {MAX_CHILDREN:,} children at most.")
    drafts, numbers, characters = [], dict[str, int](), 0
    for number, given in enumerate(inputs):
        try:
            run = _draft(agent, given, wanted.key)
        except InvalidInput as error:
            raise InvalidInput(f"inputs[{number}]: {error}") from None
        if run.key and (first := numbers.setdefault(run.key, number)) != number:
            raise InvalidInput(f"inputs[{first}] and inputs[{number}] have one key, {run.key!r}.")
        if (characters := characters + len(run.input_json)) > MAX_INPUT_CHARACTERS:
            raise InvalidInput(f"Together the inputs pass {MAX_INPUT_CHARACTERS:,} characters.")
        drafts.append(run)
    return drafts


def _draft(agent: Agent, given: dict[str, Any], pattern: str | None) -> Run:
    input_json, key = stored_input(None, given), ""
    if pattern is not None:
        arguments = agent.parameters.with_file(values.decode(input_json), None)
        try:
            key = values.check_name("a key", pattern.format(**arguments), 200)
        except Exception as error:
            raise InvalidInput(f"The key {pattern!r} doesn't fit it: {describe(error)}.") from None
    return draft(agent, key, input_json, followed=True)


def _checked_ancestors(run_id: UUID, drafts: list[Run]) -> list[UUID]:
    """A child that was an ancestor, or needed one's turn, would be waited for without end."""
    keys = {(run.agent, run.key) for run in drafts if run.key}
    turns = {(run.agent, run.turn) for run in drafts if run.turn is not None}
    level, ancestors = [run_id], list[UUID]()
    for _ in range(MAX_DEPTH):
        for run in Run.objects.filter(pk__in=level).only("agent", "key", "turn", "title"):
            who = "this run" if run.pk == run_id else f"{run}, which waits for this run"
            if (run.agent, run.key) in keys:
                raise InvalidInput(f"The key {run.key!r} belongs to {who}.")
            if (run.agent, run.turn) in turns:
                raise InvalidInput(f"One would need the turn for {run.turn!r}, held by {who}.")
        links = Child.objects.filter(run__in=level, step__saved=0)
        waiting = links.exclude(step__run__state__in=FINAL)
        if not (level := list(waiting.values_list("step__run", flat=True).distinct())):
            return ancestors
        ancestors += level
    raise InvalidInput(f"Children can be nested {MAX_DEPTH} deep at most.")


def _create(wait: Wait, drafts: list[Run], rows: list[dict[str, Any]]) -> None:
    # In the order of their keys, so that two parents which share some can't deadlock.
    rows.sort(key=lambda row: row["key"])
    for first in range(0, len(rows), BATCH):
        sql.insert_all(rows[first : first + BATCH])
    links, room = [], wait.concurrency or len(drafts)
    for number, (new, holder) in enumerate(_with_holders(drafts)):
        if holder:
            place = None if holder.is_final else Child.Place.GOING
        else:
            place, room = Child.Place.GOING if room > 0 else Child.Place.HELD, room - 1
        run_id = (holder or new).pk
        links.append(
            Child(step_id=wait.pk, number=number, run_id=run_id, own=not holder, place=place)
        )
    Child.objects.bulk_create(links, batch_size=BATCH)
    held = [link.run_id for link in links if link.place == Child.Place.HELD]
    for first in range(0, len(held), BATCH):
        Run.objects.filter(pk__in=held[first : first + BATCH]).update(
            state=State.WAITING, reason=Reason.LIMIT, due_at=NEVER, begins_at=NEVER
        )


def _lend_its_place(wait: Wait, ancestors: list[UUID]) -> None:
    """To any run that it waits for and an ancestor holds back, or neither might ever move."""
    awaited = Child.objects.filter(step=wait.pk, own=False).values("run")
    held = Child.objects.filter(run__in=awaited, place=Child.Place.HELD, step__run__in=ancestors)
    while ancestors and (found := dict(held.values_list("pk", "run")[:BATCH])):
        give_places(found)


def _with_holders(drafts: list[Run]) -> Iterator[tuple[Run, Run | None]]:
    """Each with the run that had its key already, which from now on tells of its end."""
    for first in range(0, len(drafts), BATCH):
        some = drafts[first : first + BATCH]
        ids = Run.objects.filter(pk__in=[run.pk for run in some]).values_list("pk", flat=True)
        made = set(ids)
        taken = Run.objects.filter(key__in=[run.key for run in some if run.pk not in made])
        taken = taken.filter(agent=some[0].agent).exclude(state=State.CANCELLED)
        holders = {run.key: run for run in taken.select_for_update(no_key=True).order_by("pk")}
        unfinished = [run.pk for run in holders.values() if not run.is_final]
        if any_being_cancelled(unfinished):
            raise _KeyNotYetFree
        Run.objects.filter(pk__in=unfinished).update(followed=True)
        for new in some:
            if holder := holders.get(new.key):
                check_is_the_same(holder, new)
            elif new.pk not in made:
                raise OperationalError("A key's holder was cancelled just now, so try again.")
            yield new, holder
