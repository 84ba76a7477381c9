"""The few hot statements, in SQL because the ORM costs four times as much here.

Every write names the attempt that makes it, and so does nothing once that attempt is over.
"""

from collections.abc import Callable, Sequence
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
    parallel_call, started_at, finished_at
)
SELECT %(run)s, %(name)s, %(kind)s, %(state)s, 1, %(failed)s, 0, %(error)s, %(entry)s,
    %(parallel_call)s, {earlier}, {now} {source}
ON CONFLICT (run_id, name) DO UPDATE
SET state = excluded.state, saved = runs_step.saved + 1, tries_spent = 0, error = excluded.error,
    failures = runs_step.failures + excluded.failures, entry_id = excluded.entry_id,
    waits_spent = 0, finished_at = excluded.finished_at
RETURNING id, saved
"""
_SAVE_VALUE = """
INSERT INTO runs_checkpoint (step_id, number, value_json, log_json, seconds, created_at)
SELECT {step}, %(value)s, %(log)s, CAST(%(try_seconds)s AS double precision), {now} {source}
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
    token_budget: int | None
    trace_parent: str | None
    may_be_early: bool  # for its time or its turn
    retry_of: UUID | None
    range_of: UUID | None = None

    @property
    def whole_id(self) -> UUID:
        """Of the run that people see."""
        return self.range_of or self.run_id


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


class Written(NamedTuple):
    step_id: int
    number: int
    pause_requested: bool


def insert(run: Run) -> None:
    """Saves a new run as made now, by the database's clock, and due as soon as it may begin."""
    moments = times()
    ((now,),) = execute(in_dialect(_INSERT + "RETURNING created_at"), row_of(run) | moments)
    if on_sqlite():
        now = datetime.fromisoformat(moments["now"]).replace(tzinfo=UTC)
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
    statement, moments = in_dialect(_INSERT + "ON CONFLICT DO NOTHING"), times()
    with connection.cursor() as cursor:
        cursor.executemany(statement, [row | moments for row in rows])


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


def succeed(claim: Claim, result_json: str) -> bool:
    """Whether another run may be waiting for its end. False too, if the attempt was over."""
    rows = execute(in_dialect(_SUCCEED), {**fence_of(claim), **times(), "result": result_json})
    return bool(rows and rows[0][0])


def saved_steps(claim: Claim) -> dict[str, SavedStep]:
    """Every step with its last checkpoint, in one query. Values are decoded only when used."""
    return {row[0]: tuple.__new__(SavedStep, row) for row in execute(_SAVED_STEPS, fence_of(claim))}


def lock(claim: Claim) -> Fence | None:
    """Holds the fence for this transaction. None if the attempt has lost the run."""
    if on_sqlite():  # the transaction already holds the one write lock
        rows = execute(f"SELECT pause_requested FROM runs_run WHERE {FENCE}", fence_of(claim))
    else:
        patience = locks.idle_limit()
        rows = execute(_POSTGRES_LOCK, {**fence_of(claim), "patience": patience})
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
    parallel_call: int | None = None,
    log_json: str | None = None,
    is_the_first_try: bool = True,
) -> Written:
    """Advances the run, the step and its checkpoint together, or not at all."""
    parameters = {
        **fence_of(claim),
        "name": name,
        "seconds": took,
        "kind": str(kind),
        "state": "done" if done else "started",
        "newly_done": int(newly_done),
        "failed": int(bool(error)),
        "error": error,
        "entry": entry_id,
        "parallel_call": parallel_call,
        "value": value_json,
        "log": log_json,
        "try_seconds": None if is_the_first_try else took,
    }
    if not on_sqlite():
        if rows := execute(_POSTGRES_CHECKPOINT, parameters | times(took)):
            return Written(*rows[0])
        raise LeaseLost
    advance_run, save_step, save_value = _SQLITE_CHECKPOINT
    with transaction.atomic(savepoint=False):
        parameters |= times(took)
        if not (fenced := execute(advance_run, parameters)):
            raise LeaseLost
        ((step_id, number),) = execute(save_step, parameters)
        execute(save_value, {**parameters, "step": step_id, "number": number})
    return Written(step_id, number, bool(fenced[0][0]))


def take_signal(claim: Claim, topic: str, step_name: str) -> str | None:
    """Marks the oldest unread one as read, and gives its value. The caller holds the fence."""
    parameters = {**fence_of(claim), **times(), "topic": topic, "step": step_name}
    rows = execute(in_dialect(_TAKE_SIGNAL), parameters)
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
def in_dialect(statement: str) -> str:
    return statement.format(**(_SQLITE if on_sqlite() else _POSTGRES))


def fence_of(claim: Claim) -> dict[str, Any]:
    return {"run": claim.run_id.hex if on_sqlite() else claim.run_id, "attempt": claim.attempt}


def times(seconds_taken: float = 0) -> dict[str, Any]:
    lease = timedelta(seconds=settings.CHECKPOINTS_LEASE_SECONDS)
    took = timedelta(seconds=seconds_taken)
    if not on_sqlite():
        return {"lease": lease, "took": took}
    now = datetime.now(UTC).replace(tzinfo=None)
    return {"now": str(now), "soon": str(now + lease), "earlier": str(now - took)}
