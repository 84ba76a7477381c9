"""Creating a run."""

import os
from pathlib import Path
from typing import Any

from django.db import IntegrityError, transaction

from ledger import clock, values
from ledger.redaction import describe
from runs.engine.agents import Agent, find_agent
from runs.engine.errors import InvalidInput
from runs.engine.uploads import Upload, take_snapshot
from runs.models import Run, Snapshot, State
from runs.models.run import new_id

MAX_INPUT_CHARACTERS = 4_000_000


def start(
    agent: str,
    *,
    key: str | None = None,
    input: dict[str, Any] | None = None,
    file: str | os.PathLike[str] | None = None,
) -> Run:
    """Queues a run. The same agent, key and input give the same run, however often it is asked."""
    found = find_agent(agent)
    input_json = _stored_input(key, {} if input is None else input)
    arguments = found.parameters.arguments(values.decode(input_json))
    found.parameters.check_file(given=file is not None)
    snapshot = None if file is None else take_snapshot(Path(file))
    try:
        return _created_or_found(_draft(found, key or "", input_json, snapshot, arguments))
    finally:
        if snapshot and not snapshot.runs.exists():
            snapshot.delete()


def _stored_input(key: str | None, given: object) -> str:
    if not isinstance(given, dict):
        raise InvalidInput(f"The input must be a JSON object, not {type(given).__name__}.")
    try:
        if key is not None:
            values.check_name("The key", key, 200)
        text = values.encode(given)
    except values.Unstorable as error:
        raise InvalidInput(f"The input's {error}.") from None
    except ValueError as error:
        raise InvalidInput(f"{error}.") from None
    if len(text) > MAX_INPUT_CHARACTERS:
        raise InvalidInput(
            f"The input is {len(text):,} characters long, and the limit is "
            f"{MAX_INPUT_CHARACTERS:,}. Give large data as a file."
        )
    return text


def _draft(
    agent: Agent, key: str, input_json: str, snapshot: Snapshot | None, arguments: dict[str, Any]
) -> Run:
    shown = {**agent.parameters.defaults, **arguments}
    if snapshot and agent.parameters.file:
        shown[agent.parameters.file] = Upload(snapshot)
    agent.plan_for(shown)
    run_id = new_id()
    try:
        title, steps_total = agent.title_for(key or run_id.hex[-6:], shown), agent.steps_for(shown)
    except Exception as error:
        raise InvalidInput(
            f"The title or steps option of {agent.name} doesn't fit its input: {describe(error)}"
        ) from error
    now = clock.now()
    return Run(
        id=run_id,
        agent=agent.name,
        key=key,
        title=title,
        queue=agent.queue,
        input_json=input_json,
        snapshot=snapshot,
        steps_total=steps_total,
        records_total=snapshot.count if snapshot else None,
        created_at=now,
        changed_at=now,
        due_at=now,
    )


def _created_or_found(draft: Run) -> Run:
    holders = Run.objects.filter(agent=draft.agent, key=draft.key).exclude(state=State.CANCELLED)
    for last_try in (False, False, True):  # the key's holder may be cancelled as we look
        try:
            with transaction.atomic():
                draft.save(force_insert=True)
            return draft
        except IntegrityError:
            if last_try or not draft.key:
                raise
        if holder := holders.exclude(key="").first():
            break
    assert holder
    if not values.same(holder.input_json, draft.input_json) or _digest(holder) != _digest(draft):
        raise InvalidInput(
            f"The key {draft.key!r} belongs to run {holder.pk}, which has a different input. "
            + ("Use another key." if holder.is_final else "Use another key, or cancel that run.")
        )
    return holder


def _digest(run: Run) -> str:
    return run.snapshot.digest if run.snapshot else ""
