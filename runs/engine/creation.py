"""Creating a run."""

import json
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q

from ledger.base import values
from ledger.base.redaction import describe
from ledger.models import AuditEvent
from runs.engine import sql
from runs.engine.agents import Agent, find_agent
from runs.engine.batches.uploads import named_encoding, note_encoding, take_snapshot
from runs.engine.errors import InvalidInput, KeyTaken
from runs.models import Run, Snapshot, State
from runs.models.run import new_id

MAX_INPUT_CHARACTERS = 4_000_000


def start(
    agent: str,
    *,
    key: str | None = None,
    input: dict[str, Any] | None = None,
    file: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
) -> Run:
    """Queues a run. The same agent, key and input give the same run, however often it is asked."""
    path = None if file is None else Path(file)
    return start_for("", agent, key=key, input=input, file=path, encoding=encoding)


def start_for(
    by: str,
    agent: str,
    *,
    key: str | None = None,
    input: dict[str, Any] | None = None,
    file: Path | Snapshot | None = None,
    encoding: str | None = None,
    **fields: Any,
) -> Run:
    """`start`, on behalf of a person or a token. An `id` among the fields makes it repeatable."""
    found = find_agent(agent)
    input_json = stored_input(key, {} if input is None else input)
    found.parameters.check_file(given=file is not None)
    encoding = named_encoding(encoding, with_a_file=file is not None)
    if isinstance(file, Path):
        found.parameters.arguments(values.decode(input_json))  # before the slow part
    snapshot = take_snapshot(file, encoding=encoding) if isinstance(file, Path) else file
    try:
        return _created_or_found(_draft(found, key or "", input_json, snapshot, by, fields))
    finally:
        if snapshot and snapshot is not file and not snapshot.runs.exists():
            snapshot.delete()


def parsed_input(text: str | bytes, what: str = "The input") -> dict[str, Any]:
    try:
        given = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}.") from None
    if not isinstance(given, dict):
        raise InvalidInput(f'{what} must be a JSON object, such as {{"name": "value"}}.')
    return given


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r} is given twice")
        found[name] = value
    return found


def stored_input(key: str | None, given: object) -> str:
    if not isinstance(given, dict):
        raise InvalidInput(f"The input must be a JSON object, not {type(given).__name__}.")
    try:
        if key is not None:
            values.check_name("The key", key, 200)
        text = values.encode(given)
    except values.Unstorable as error:
        raise InvalidInput(f"The input's {error}.") from None
    except ValueError as error:
        raise InvalidInput(f"{error}.", "key") from None
    if len(text) > MAX_INPUT_CHARACTERS:
        raise InvalidInput(
            f"The input is {len(text):,} characters long, and the limit is "
            f"{MAX_INPUT_CHARACTERS:,}. Give large data as a file."
        )
    return text


def _draft(
    agent: Agent,
    key: str,
    input_json: str,
    snapshot: Snapshot | None,
    by: str,
    fields: dict[str, Any],
) -> Run:
    shown = agent.parameters.with_file(values.decode(input_json), snapshot)
    agent.plan_for(shown)
    run_id = fields.get("id") or new_id()
    try:
        title, steps_total = agent.title_for(key or run_id.hex[-6:], shown), agent.steps_for(shown)
    except Exception as error:
        raise InvalidInput(
            f"The title or steps option of {agent.name} doesn't fit its input: {describe(error)}"
        ) from error
    usual = {
        "id": run_id,
        "title": title,
        "steps_total": steps_total,
        "records_total": snapshot.count if snapshot else None,
    }
    return Run(
        agent=agent.name,
        key=key,
        queue=agent.queue,
        input_json=input_json,
        snapshot=snapshot,
        started_by=values.storable(by)[:200],
        **usual | fields,
    )


def _created_or_found(draft: Run) -> Run:
    same_key = Q(agent=draft.agent, key=draft.key) & ~Q(key="") & ~Q(state=State.CANCELLED)
    # The usual start is one statement and one commit.
    alone = not (draft.started_by or draft.snapshot) and transaction.get_autocommit()
    for last_try in (False, False, True):  # the key's holder may be cancelled as we look
        try:
            with nullcontext() if alone else transaction.atomic():
                sql.insert(draft)
                if draft.snapshot:
                    note_encoding(draft.pk, draft.snapshot)
                if draft.started_by:
                    AuditEvent.record(
                        draft.started_by, f"Started: {draft}", draft.get_absolute_url()
                    )
            return draft
        except IntegrityError:
            if last_try:
                raise
        if (
            holder := Run.objects.filter(same_key).first()
            or Run.objects.filter(pk=draft.pk).first()
        ):
            break
    assert holder
    if not values.same(holder.input_json, draft.input_json) or _digest(holder) != _digest(draft):
        raise KeyTaken(
            f"The key {draft.key!r} belongs to run {holder.pk}, which has a different input. "
            + ("Use another key." if holder.is_final else "Use another key, or cancel that run."),
            "key",
        )
    return holder


def _digest(run: Run) -> str:
    return run.snapshot.digest if run.snapshot else ""
