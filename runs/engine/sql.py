"""The few hot statements, in SQL because the ORM costs four times as much here.

Every write names the attempt that makes it, and so does nothing once that attempt is over.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from ledger.base import locks
from runs.engine.errors import LeaseLost
from runs.engine.prepared import execute
from runs.models import Run

FENCE = "id = %(run)s AND attempt = %(attempt)s AND state = 'running'"
CRASHES_BEFORE_ALONE = 2
MANY_RUNS = 200

_GIVEN = {
    str(field.column): field
    for field in Run._meta.concrete_fields
    if field.name not in ("created_at", "changed_at", "due_at")
}
_INSERT = f"""
INSERT INTO runs_run (created_at, changed_at, due_at, {", ".join(f'"{each}"' for each in _GIVEN)})
VALUES (
    {{now}}, {{now}}, coalesce(%(begins_at)s, {{now}}),
    {", ".join(f"%({each})s" for each in _GIVEN)}
)
"""
# In RETURNING, SQLite 3.40 takes `turn IS NOT NULL` for true of every row.
_CLAIM = """
UPDATE runs_run
SET state = 'running', attempt = attempt + 1, worker = %(worker)s, due_at = NULL,
    lease_until = {soon}, changed_at = {now}, claimed_at = {now},
    reason = '', error = '', traceback = ''
WHERE id {among}(
    SELECT id FROM runs_run WHERE <due> ORDER BY due_at LIMIT <most> {skip_locked}
))
RETURNING id, attempt, agent, key, input_json, snapshot_id, crashes, file_path,
    max_rejected_percent, turns, tokens_in + tokens_out,
    coalesce(begins_at > {now}, false) OR (coalesce(turn = turn, false) AND NOT has_turn),
    retry_of_id, range_of_id
"""
_COUNT_DUE = (
    "(SELECT count(*) FROM (SELECT 1 FROM runs_run WHERE <due> ORDER BY due_at LIMIT <most>) due)"
)
_NEXT_DUE = "(SELECT min(due_at) FROM runs_run WHERE queue = %(<n>queue)s AND due_at > {now})"
_ANY_EXPIRED = "EXISTS (SELECT 1 FROM runs_run WHERE state = 'running' AND lease_until < {now})"
_SUCCEED = f"""
UPDATE runs_run
SET state = 'succeeded', result_json = %(result)s, changed_at = {{now}}, worker = '',
    lease_until = NULL, pause_requested = false, step_name = '', begins_at = NULL,
    has_turn = false, follow_up_due = followed
WHERE {FENCE} RETURNING followed
"""
_SAVED_STEPS = """
SELECT s.name, s.kind, s.state, s.saved, s.tries_spent, s.waits_spent, s.entry_id, s.refusal_seen,
    c.value_json
FROM runs_step s LEFT JOIN runs_checkpoint c ON c.step_id = s.id AND c.number = s.saved
WHERE s.run_id = %(run)s
"""
# The + 0 keeps the planner off the primary key, which holds every run's signals.
_TAKE_SIGNAL = """
UPDATE runs_signal SET read_at = {now}, read_by = %(step)s
WHERE id = (
    SELECT id FROM runs_signal WHERE run_id = %(run)s AND topic = %(topic)s AND read_at IS NULL
    ORDER BY id + 0 LIMIT 1
)
RETURNING value_json
"""
# It renews the lease too: the keeper skips a locked row, and a fast run's row is mostly locked.
_ADVANCE_RUN = f"""
UPDATE runs_run
SET steps_done = steps_done + %(newly_done)s, crashes = 0, record = NULL, lease_until = {{soon}},
    work_seconds = work_seconds + %(seconds)s
WHERE {FENCE} RETURNING pause_requested
"""
_SAVE_STEP = """
INSERT INTO runs_step (
    run_id, name, kind, state, saved, failures, tries_spent, error, entry_id,
    started_at, finished_at
)
SELECT %(run)s, %(name)s, %(kind)s, %(state)s, 1, %(failed)s, 0, %(error)s, %(entry)s,
    {earlier}, {now} {source}
ON CONFLICT (run_id, name) DO UPDATE
SET state = excluded.state, saved = runs_step.saved + 1, tries_spent = 0, error = excluded.error,
    failures = runs_step.failures + excluded.failures, entry_id = excluded.entry_id,
    waits_spent = 0, finished_at = excluded.finished_at
RETURNING id, saved
"""
_SAVE_VALUE = """
INSERT INTO runs_checkpoint (step_id, number, value_json, created_at)
SELECT {step}, %(value)s, {now} {source}
"""

_POSTGRES = {
    "now": "statement_timestamp()",
    "soon": "statement_timestamp() + %(lease)s",
    "earlier": "statement_timestamp() - %(took)s",
    "skip_locked": "FOR UPDATE SKIP LOCKED",
    "among": "= ANY(ARRAY",  # with IN, the planner may run the LIMIT more than once
}
_SQLITE = {
    "now": "%(now)s",
    "soon": "%(soon)s",
    "earlier": "%(earlier)s",
    "skip_locked": "",
    "among": "IN (SELECT id FROM",
}

# One statement is one round trip and one commit.
_POSTGRES_CHECKPOINT = f"""
WITH fenced AS ({_ADVANCE_RUN.format(**_POSTGRES)}),
step AS ({_SAVE_STEP.format(**_POSTGRES, source="FROM fenced")}),
saved AS ({_SAVE_VALUE.format(**_POSTGRES, step="id, saved", source="FROM step")})
SELECT step.id, step.saved, fenced.pause_requested FROM fenced, step
"""
_SQLITE_CHECKPOINT = (
    _ADVANCE_RUN.format(**_SQLITE),
    _SAVE_STEP.format(**_SQLITE, source="WHERE true"),
    _SAVE_VALUE.format(**_SQLITE, step="%(step)s, %(number)s", source=""),
)
# A host that vanishes inside a transaction must not keep any row locked for long.
_POSTGRES_LOCK = f"""
SELECT (SELECT pause_requested FROM runs_run WHERE {FENCE} FOR NO KEY UPDATE),
    set_config('idle_in_transaction_session_timeout', %(patience)s, true)
"""


@dataclass(frozen=True)
class Claim:
    run_id: UUID
    attempt: int
    worker: str
    agent: str
    key: str
    input_json: str
    snapshot_id: int | None
    crashes: int
    file_path: str
    max_rejected_percent: float | None
    turns: int
    tokens: int
    may_be_early: bool  # for its time or its turn
    retry_of: UUID | None
    range_of: UUID | None = None

    @property
    def whole_id(self) -> UUID:
        """Of the run that people see."""
        return self.range_of or self.run_id


@dataclass(frozen=True)
class Takes:
    """Which runs a worker claims."""

    queue: str
    # Whose runs it takes; or None, for any agent's.
    agents: tuple[str, ...] | None = None
    # Agents whose runs share a process, until one has lost its worker twice with no progress.
    threaded: tuple[str, ...] = ()
    shared: bool = False

    def condition(self, prefix: str = "") -> tuple[str, dict[str, str]]:
        parameters = {f"{prefix}queue": self.queue}

        def among(kind: str, names: Sequence[str]) -> str:
            named = {f"{prefix}{kind}{at}": name for at, name in enumerate(names)}
            parameters.update(named)
            # The || keeps the planner off the agents' index, which holds every finished run too.
            listed = ", ".join(f"%({key})s" for key in named)
            return f"agent || '' IN ({listed})" if names else "false"

        due = f"queue = %({prefix}queue)s AND due_at <= {{now}}"
        if self.agents is None:
            return due, parameters
        shares = f"({among('threaded', self.threaded)} AND crashes < {CRASHES_BEFORE_ALONE})"
        taken = shares if self.shared else f"{among('agent', self.agents)} AND NOT {shares}"
        return f"{due} AND {taken}", parameters


class Survey(NamedTuple):
    due: list[int]
    seconds_to_next: float
    any_expired: bool


class SavedStep(NamedTuple):
    name: str
    kind: str
    state: str
    saved: int
    tries_spent: int
    waits_spent: int
    entry_id: int | None
    refusal_seen: int | None
    value_json: str | None


class Fence(NamedTuple):
    pause_requested: bool


class Succeeded(NamedTuple):
    followed: bool


class Written(NamedTuple):
    step_id: int
    number: int
    pause_requested: bool


def insert(run: Run) -> None:
    """Saves a new run as made now, by the database's clock, and due as soon as it may begin."""
    times = _times()
    ((now,),) = execute(_in_dialect(_INSERT + "RETURNING created_at"), row_of(run) | times)
    if on_sqlite():
        now = datetime.fromisoformat(times["now"]).replace(tzinfo=UTC)
    run.created_at, run.changed_at, run.due_at = now, now, run.begins_at or now
    run._state.adding, run._state.db = False, DEFAULT_DB_ALIAS


def row_of(run: Run) -> dict[str, Any]:
    database = connections[DEFAULT_DB_ALIAS]
    return {
        column: field.get_db_prep_save(getattr(run, field.attname), database)
        for column, field in _GIVEN.items()
    }


def insert_all(rows: Sequence[dict[str, Any]]) -> None:
    """Leaves out each whose key is taken."""
    statement, times = _in_dialect(_INSERT + "ON CONFLICT DO NOTHING"), _times()
    with connection.cursor() as cursor:
        cursor.executemany(statement, [row | times for row in rows])


def replan_if_outgrown(added: int) -> None:
    """PostgreSQL keeps the plans that suited a few runs, and would read every row for each step.

    Its own analysis may be a minute away. This one is quick, since the table was small.
    """
    if on_sqlite() or added < MANY_RUNS:
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT reltuples FROM pg_class WHERE oid = 'runs_run'::regclass")
        if cursor.fetchone()[0] < added:
            cursor.execute("ANALYZE (SKIP_LOCKED) runs_run (state, queue, due_at), runs_child")


def claim(queue: str, worker: str) -> Claim | None:
    """Takes the run that has been due longest, whatever its agent."""
    return next(iter(claim_some(Takes(queue), worker, 1)), None)


def claim_some(takes: Takes, worker: str, most: int) -> list[Claim]:
    statement, parameters = _claiming(takes, most)
    # SQLite's clock is read with the write lock held, or a long wait would eat the lease.
    with transaction.atomic() if on_sqlite() else nullcontext():
        rows = execute(statement, {**parameters, "worker": worker, **_times()})
    claims = []
    for run_id, attempt, *rest in rows:
        rest[-2:] = [each and UUID(str(each)) for each in rest[-2:]]
        claims.append(Claim(UUID(str(run_id)), attempt, worker, *rest))
    return claims


@cache
def _claiming(takes: Takes, most: int) -> tuple[str, dict[str, str]]:
    due, parameters = takes.condition()
    return _in_dialect(_CLAIM.replace("<due>", due).replace("<most>", str(most))), parameters


def survey(pools: tuple[Takes, ...], most: int) -> Survey:
    """All that a keeper asks, in one statement. Each pool's due runs are counted up to `most`."""
    statement, parameters = _surveying(pools, most)
    now, any_expired, *rest = execute(statement, parameters | _times())[0]
    now, *coming = (
        datetime.fromisoformat(each) if isinstance(each, str) else each
        for each in (now, *filter(None, rest[1::2]))
    )
    seconds = (min(coming) - now).total_seconds() if coming else float("inf")
    return Survey(rest[::2], seconds, bool(any_expired))


@cache
def _surveying(pools: tuple[Takes, ...], most: int) -> tuple[str, dict[str, str]]:
    columns = ["{now}", _ANY_EXPIRED]
    parameters: dict[str, str] = {}
    for number, takes in enumerate(pools):
        due, own = takes.condition(prefix := f"pool{number}")
        columns.append(_COUNT_DUE.replace("<due>", due).replace("<most>", str(most)))
        columns.append(_NEXT_DUE.replace("<n>", prefix))
        parameters |= own
    return _in_dialect(f"SELECT {', '.join(columns)}"), parameters


def succeed(claim: Claim, result_json: str) -> Succeeded | None:
    """None if the attempt was over."""
    rows = execute(_in_dialect(_SUCCEED), {**_fence(claim), **_times(), "result": result_json})
    return Succeeded(bool(rows[0][0])) if rows else None


def saved_steps(claim: Claim) -> dict[str, SavedStep]:
    """Every step with its last checkpoint, in one query. Values are decoded only when used."""
    return {row[0]: tuple.__new__(SavedStep, row) for row in execute(_SAVED_STEPS, _fence(claim))}


def lock(claim: Claim) -> Fence | None:
    """Holds the fence for this transaction. None if the attempt has lost the run."""
    if on_sqlite():  # the transaction already holds the one write lock
        rows = execute(f"SELECT pause_requested FROM runs_run WHERE {FENCE}", _fence(claim))
    else:
        patience = locks.idle_limit()
        rows = execute(_POSTGRES_LOCK, {**_fence(claim), "patience": patience})
    return Fence(bool(rows[0][0])) if rows and rows[0][0] is not None else None


def checkpoint(
    claim: Claim,
    *,
    name: str,
    kind: str,
    value_json: str,
    took: float,
    done: bool,
    newly_done: bool,
    error: str = "",
    entry_id: int | None = None,
) -> Written:
    """Advances the run, the step and its checkpoint together, or not at all."""
    parameters = {
        **_fence(claim),
        "name": name,
        "seconds": took,
        "kind": str(kind),
        "state": "done" if done else "started",
        "newly_done": int(newly_done),
        "failed": int(bool(error)),
        "error": error,
        "entry": entry_id,
        "value": value_json,
    }
    if not on_sqlite():
        if rows := execute(_POSTGRES_CHECKPOINT, parameters | _times(took)):
            return Written(*rows[0])
        raise LeaseLost
    advance_run, save_step, save_value = _SQLITE_CHECKPOINT
    with transaction.atomic(savepoint=False):
        parameters |= _times(took)
        if not (fenced := execute(advance_run, parameters)):
            raise LeaseLost
        ((step_id, number),) = execute(save_step, parameters)
        execute(save_value, {**parameters, "step": step_id, "number": number})
    return Written(step_id, number, bool(fenced[0][0]))


def take_signal(claim: Claim, topic: str, step_name: str) -> str | None:
    """Marks the oldest unread one as read, and gives its value. The caller holds the fence."""
    parameters = {**_fence(claim), **_times(), "topic": topic, "step": step_name}
    rows = execute(_in_dialect(_TAKE_SIGNAL), parameters)
    return rows[0][0] if rows else None


def about_run(query: Callable[[QuerySet[Run]], QuerySet[Any, Any]], run_id: UUID) -> Sequence[Any]:
    """The raw rows of a query on one run. It is built once, which is most of the ORM's cost."""
    statement, parameters = _compiled(query)
    return execute(statement, {**parameters, "run": run_id.hex if on_sqlite() else run_id})


@cache
def _compiled(query: Callable[[QuerySet[Run]], QuerySet[Any, Any]]) -> tuple[str, dict[str, Any]]:
    text, given = query(Run.objects.filter(pk=RawSQL("%%(run)s", []))).query.sql_with_params()
    parameters = {f"given{at}": getattr(each, "value", each) for at, each in enumerate(given)}
    return text % tuple(f"%({name})s" for name in parameters), parameters


def try_advisory_lock(lock_number: int) -> bool:
    """Whether this transaction is the one, among all hosts, that does a shared job now."""
    if on_sqlite():
        return True
    locks.expire_if_idle()
    return bool(execute("SELECT pg_try_advisory_xact_lock(%(lock)s)", {"lock": lock_number})[0][0])


def lease_from(now: datetime) -> datetime:
    return now + timedelta(seconds=settings.CHECKPOINTS_LEASE_SECONDS)


def fenced_run(claim: Claim) -> QuerySet[Run]:
    """The run, as a queryset that is empty once the attempt is over."""
    return Run.objects.filter(pk=claim.run_id, attempt=claim.attempt, state="running")


@cache
def on_sqlite() -> bool:
    return connection.vendor == "sqlite"


@cache
def _in_dialect(statement: str) -> str:
    return statement.format(**(_SQLITE if on_sqlite() else _POSTGRES))


def _fence(claim: Claim) -> dict[str, Any]:
    return {"run": claim.run_id.hex if on_sqlite() else claim.run_id, "attempt": claim.attempt}


def _times(seconds_taken: float = 0) -> dict[str, Any]:
    lease = timedelta(seconds=settings.CHECKPOINTS_LEASE_SECONDS)
    took = timedelta(seconds=seconds_taken)
    if not on_sqlite():
        return {"lease": lease, "took": took}
    now = datetime.now(UTC).replace(tzinfo=None)
    return {"now": str(now), "soon": str(now + lease), "earlier": str(now - took)}
