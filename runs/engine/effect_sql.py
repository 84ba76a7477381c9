"""The two commits of a usual effect, which write just the rows that the ledger's protocol would.

Each is a list of writes, of which the first decides whether any is made. PostgreSQL takes the list
as one statement, and SQLite as one transaction. Like the protocol, both lock the run first.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction

from ledger.base import clock
from ledger.base.money import Money
from runs.engine.prepared import execute
from runs.engine.sql import FENCE, Claim, Written, on_sqlite

# An action's own hold outranks the hold on all. A locked run is left to the protocol: this
# statement would wait for it, and then judge by the holds as they were before the wait.
_BEGIN = {
    "entry": f"""
INSERT INTO ledger_entry (
 action, subject, provider, state, version, request_json, proposed_json, accepted_json, generation,
 key, key_first_sent_at, key_expires_at, reference, deadline, confirmation_id, contradicted,
 abandoned, kept, left_standing, detail, created_at, changed_at
)
SELECT CAST(%(action)s AS text), %(subject)s, %(provider)s, 'pending', 1, %(request)s, '', '', 1,
 %(key)s, {{now}}, {{key_life}}, '', {{limit}}, '', false, false, false, '', '', {{now}}, {{now}}
WHERE EXISTS (SELECT 1 FROM runs_run WHERE {FENCE} AND NOT pause_requested {{lock}} {{or_skip}})
 AND EXISTS (SELECT 1 FROM ledger_installation WHERE identity = %(identity)s)
 AND NOT coalesce((
  SELECT held FROM ledger_hold WHERE action IN (CAST(%(action)s AS text), '')
  ORDER BY action DESC LIMIT 1
 ), false)
ON CONFLICT (subject, action) DO NOTHING
RETURNING {{columns}}""",
    "step": """
INSERT INTO runs_step (
 run_id, name, kind, state, saved, failures, tries_spent, error, entry_id, request_json, started_at
)
SELECT %(run)s, %(name)s, 'effect', 'started', 0, 0, 0, '', id, request_json, changed_at
FROM {entry} RETURNING id""",
    "send": """
INSERT INTO ledger_send (
 entry_id, key, sender, process, version, started_at, deadline, outcome, detail
)
SELECT id, key, %(sender)s, %(process)s, version, changed_at, deadline, '', ''
FROM {entry} RETURNING id""",
}
# While a send is open, an admin's word leaves the version alone. One that accepts another request
# or leaves a key in doubt bears on the movement, so it too is left to the protocol.
_CONFIRM = {
    "entry": f"""
UPDATE ledger_entry
SET state = 'confirmed', version = 2, confirmation_id = %(confirmation)s, confirmed_at = {{now}},
 changed_at = {{now}}, deadline = NULL, detail = '', kept = false
WHERE id = %(entry)s AND version = 1 AND state = 'pending' AND accepted_json = ''
 AND left_in_doubt = '' AND EXISTS (SELECT 1 FROM runs_run WHERE {FENCE} {{lock}})
RETURNING {{columns}}""",
    "movement": """
INSERT INTO ledger_movement (
 entry_id, action, subject, provider, kind, key, confirmation_id, request_json, sign, amount,
 currency, stated, "by", at
)
SELECT id, action, subject, provider, 'confirmed', key, confirmation_id, request_json, 1,
 %(amount)s, %(currency)s, false, %(sender)s, changed_at
FROM {entry} RETURNING id""",
    "send": """
UPDATE ledger_send SET ended_at = {now}, outcome = 'confirmed', detail = %(confirmation)s
WHERE id = %(send)s {if_entry}""",
    "checkpoint": """
INSERT INTO runs_checkpoint (step_id, number, value_json, log_json, created_at)
SELECT %(step)s, 1, %(value)s, %(log)s, changed_at FROM {entry}""",
    "step": """
UPDATE runs_step SET state = 'done', saved = 1, finished_at = {now}
WHERE id = %(step)s {if_entry}""",
    "run": """
UPDATE runs_run
SET steps_done = steps_done + 1, crashes = 0, record = NULL, lease_until = {lease},
 work_seconds = work_seconds + %(seconds)s
WHERE id = %(run)s {if_entry} RETURNING pause_requested""",
}

_SPANS = ("key_life", "limit", "lease")
_POSTGRES = {
    "now": "statement_timestamp()",
    **{span: f"statement_timestamp() + CAST(%({span})s AS interval)" for span in _SPANS},
    "lock": "FOR NO KEY UPDATE",
    "or_skip": "SKIP LOCKED",
    "columns": "*",
    "entry": "entry",
    "if_entry": "AND EXISTS (SELECT 1 FROM entry)",
}
_SQLITE = {
    **{moment: f"%({moment})s" for moment in ("now", *_SPANS)},
    **dict.fromkeys(("lock", "or_skip", "if_entry"), ""),
    "columns": "id",
    "entry": "ledger_entry WHERE id = %(entry)s",
}


def _as_one(writes: dict[str, str], select: str) -> str:
    parts = ",\n".join(f"{name} AS ({each.format(**_POSTGRES)})" for name, each in writes.items())
    return f"WITH {parts}\nSELECT {select}"


_POSTGRES_BEGIN = _as_one(_BEGIN, "entry.id, step.id, send.id FROM entry, step, send")
_POSTGRES_CONFIRM = _as_one(_CONFIRM, "pause_requested, movement.id FROM run, movement")
_SQLITE_BEGIN = [each.format(**_SQLITE) for each in _BEGIN.values()]
_SQLITE_CONFIRM = [each.format(**_SQLITE) for each in _CONFIRM.values()]


@dataclass
class Intent:
    entry_id: int
    step_id: int
    send_id: int
    movement_id: int | None = None  # set by `confirm`


def begin(
    claim: Claim, identity: UUID, limit: timedelta, key_life: timedelta | None, **texts: str
) -> Intent | None:
    """Commits a pending entry with its step and its send. None, and no write, if it is unusual."""
    spans = {"limit": limit, "key_life": key_life}
    given = {**texts, "attempt": claim.attempt, "process": claim.worker}
    if not on_sqlite():
        rows = execute(
            _POSTGRES_BEGIN, {**given, **spans, "run": claim.run_id, "identity": identity}
        )
        return Intent(*rows[0]) if rows else None
    entry, step, send = _SQLITE_BEGIN
    with transaction.atomic(savepoint=False):
        parameters = {**given, **_moments(spans), "run": claim.run_id.hex, "identity": identity.hex}
        if not (rows := execute(entry, parameters)):
            return None
        parameters["entry"] = rows[0][0]
        return Intent(rows[0][0], execute(step, parameters)[0][0], execute(send, parameters)[0][0])


def confirm(
    claim: Claim, intent: Intent, money: Money | None, seconds: float, **texts: str | None
) -> Written | None:
    """Commits the confirmation, its movement and its checkpoint. None if anything has changed."""
    spans = {"lease": timedelta(seconds=settings.CHECKPOINTS_LEASE_SECONDS)}
    parameters: dict[str, Any] = {
        **texts,
        "attempt": claim.attempt,
        "entry": intent.entry_id,
        "step": intent.step_id,
        "send": intent.send_id,
        "amount": money.minor_units if money else None,
        "currency": money.currency if money else "",
        "seconds": seconds,
    }
    if not on_sqlite():
        rows = execute(_POSTGRES_CONFIRM, {**parameters, **spans, "run": claim.run_id})
    else:
        with transaction.atomic(savepoint=False):
            parameters |= {**_moments(spans), "run": claim.run_id.hex}
            if not execute(_SQLITE_CONFIRM[0], parameters):
                return None
            movement, *_, run = (execute(each, parameters) for each in _SQLITE_CONFIRM[1:])
            rows = [(*run[0], *movement[0])]
    if not rows:
        return None
    pause_requested, intent.movement_id = rows[0]
    return Written(intent.step_id, 1, bool(pause_requested))


def _moments(spans: dict[str, Any]) -> dict[str, str | None]:
    """SQLite's clock is read with the write lock held, and its times are text."""
    now: datetime = clock.now().astimezone(UTC).replace(tzinfo=None)
    later = {name: None if span is None else str(now + span) for name, span in spans.items()}
    return {"now": str(now), **later}
