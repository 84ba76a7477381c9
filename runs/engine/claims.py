"""Which runs a worker may take, the statement that takes them, and the keeper's count of them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from runs.engine.prepared import execute
from runs.engine.sql import Claim, in_dialect, on_sqlite, times

CRASHES_BEFORE_ALONE = 2

# In RETURNING, SQLite 3.40 takes `turn IS NOT NULL` for true of every row.
_CLAIM = """
UPDATE runs_run
SET state = 'running', attempt = attempt + 1, worker = %(worker)s, due_at = NULL,
    lease_until = {soon}, changed_at = {now}, claimed_at_v2 = {now},
    reason = '', error = '', traceback = ''
WHERE id {among}(
    SELECT id FROM runs_run WHERE <due> ORDER BY due_at LIMIT <most> {skip_locked}
))
RETURNING id, attempt, agent, key, input_json, snapshot_id, crashes, file_path,
    max_rejected_percent, turns, tokens_in + tokens_out, token_budget, trace_parent,
    coalesce(begins_at > {now}, false) OR (coalesce(turn = turn, false) AND NOT has_turn),
    retry_of_id, range_of_id
"""
_COUNT_DUE = (
    "(SELECT count(*) FROM (SELECT 1 FROM runs_run WHERE <due> ORDER BY due_at LIMIT <most>) due)"
)
_NEXT_DUE = "(SELECT min(due_at) FROM runs_run WHERE queue = %(<n>queue)s AND due_at > {now})"
_ANY_EXPIRED = "EXISTS (SELECT 1 FROM runs_run WHERE state = 'running' AND lease_until < {now})"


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


def claim(queue: str, worker: str) -> Claim | None:
    """Takes the run that has been due longest, whatever its agent."""
    return next(iter(claim_some(Takes(queue), worker, 1)), None)


def claim_some(takes: Takes, worker: str, most: int) -> list[Claim]:
    statement, parameters = _claiming(takes, most)
    # SQLite's clock is read with the write lock held, or a long wait would eat the lease.
    with transaction.atomic() if on_sqlite() else nullcontext():
        rows = execute(statement, {**parameters, "worker": worker, **times()})
    claims = []
    for run_id, attempt, *rest in rows:
        rest[-2:] = [each and UUID(str(each)) for each in rest[-2:]]
        claims.append(Claim(UUID(str(run_id)), attempt, worker, *rest))
    return claims


@cache
def _claiming(takes: Takes, most: int) -> tuple[str, dict[str, str]]:
    due, parameters = takes.condition()
    return in_dialect(_CLAIM.replace("<due>", due).replace("<most>", str(most))), parameters


def survey(pools: tuple[Takes, ...], most: int) -> Survey:
    """All that a keeper asks, in one statement. Each pool's due runs are counted up to `most`."""
    statement, parameters = _surveying(pools, most)
    now, any_expired, *rest = execute(statement, parameters | times())[0]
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
    return in_dialect(f"SELECT {', '.join(columns)}"), parameters
