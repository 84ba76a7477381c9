"""Creating a run."""

import json
import os
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Case, Q, When

from ledger.base import clock, locks, values
from ledger.base.reasons import Reason
from ledger.base.redaction import describe
from ledger.models import AuditEvent
from runs.engine import sql, tracing
from runs.engine.agents import Agent, find_agent
from runs.engine.batches.choosing import checked_choices
from runs.engine.batches.uploads import named_encoding, note_reading, take_snapshot
from runs.engine.errors import IdTaken, InvalidInput, KeyTaken, Problem
from runs.engine.usage import checked_budget
from runs.files import Choices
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
    sheet: str | None = None,
    header_row: int | None = None,
    columns: Mapping[str, str] | None = None,
    at: datetime | None = None,
    token_budget: int | None = None,
) -> Run:
    """Queues a run. The same agent, key and input give the same run, however often it is asked."""
    path = None if file is None else Path(file)
    return start_for(
        "",
        agent,
        key=key,
        input=input,
        file=path,
        encoding=encoding,
        sheet=sheet,
        header_row=header_row,
        columns=columns,
        at=at,
        token_budget=token_budget,
    )


def find_run(agent: str, *, key: str) -> Run | None:
    """The run that has this key; or, if all that had it were cancelled, the last of those."""
    try:
        values.check_name("An agent's name", agent, 100)
        values.check_name("The key", key, 200)
    except ValueError as error:
        raise InvalidInput(f"{error}.", "key") from None
    runs = Run.objects.filter(key=key, agent=agent).order_by(
        Case(When(state=State.CANCELLED, then=1), default=0), "-pk"
    )
    if (found := runs.first()) is None:
        find_agent(agent)  # a misspelt name would otherwise drop every webhook in silence
    return found


def start_for(
    by: str,
    agent: str,
    *,
    key: str | None = None,
    input: dict[str, Any] | None = None,
    file: Path | Snapshot | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    columns: Mapping[str, str] | None = None,
    at: datetime | None = None,
    token_budget: int | None = None,
    **fields: Any,
) -> Run:
    """`start`, on behalf of a person or a token. An `id` among the fields makes it repeatable."""
    found = find_agent(agent)
    input_json = stored_input(key, {} if input is None else input)
    try:
        at = None if at is None else clock.moment("The time to begin", at)
    except ValueError as error:
        raise InvalidInput(f"{error}.", "at") from None
    if token_budget is not None:
        fields["token_budget"] = checked_budget(token_budget)
    elif original := fields.get("retry_of"):
        fields["token_budget"] = original.token_budget
    found.parameters.check_file(given=file is not None)
    encoding = named_encoding(encoding, with_a_file=file is not None)
    choices = checked_choices(
        found.meanings, sheet, header_row, columns, with_a_file=file is not None
    )
    if isinstance(file, Path):
        found.parameters.arguments(values.decode(input_json))  # before the slow part
    snapshot = (
        take_snapshot(file, encoding=encoding, choices=choices) if isinstance(file, Path) else file
    )
    try:
        run = draft(found, key or "", input_json, snapshot, by, **fields)
        if at or run.turn is not None:
            put_in_line(run, clock.now(), at)
        return _created_or_found(run)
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
        problem = Problem("input", f"This {error.problem}.", tuple(error.path))
        raise InvalidInput(f"The input's {error}.", problems=[problem]) from None
    except ValueError as error:
        raise InvalidInput(f"{error}.", "key") from None
    if len(text) > MAX_INPUT_CHARACTERS:
        raise InvalidInput(
            f"The input is {len(text):,} characters long, and the limit is "
            f"{MAX_INPUT_CHARACTERS:,}. Give large data as a file."
        )
    return text


def draft(
    agent: Agent,
    key: str,
    input_json: str,
    snapshot: Snapshot | None = None,
    by: str = "",
    **fields: Any,
) -> Run:
    """A run that is checked, and not yet saved."""
    shown = agent.parameters.with_file(values.decode(input_json), snapshot)
    agent.plan_for(shown)
    run_id = fields.get("id") or new_id()
    try:
        title, steps_total = agent.title_for(key or run_id.hex[-6:], shown), agent.steps_for(shown)
    except Exception as error:
        raise InvalidInput(
            f"The title or steps option of {agent.name} doesn't fit its input: {describe(error)}"
        ) from error
    turn = checked_turn(agent, shown)
    usual = {
        "turn": turn,
        "followed": turn is not None,
        "on_end": agent.on_end,
        "id": run_id,
        "title": title,
        "steps_total": steps_total,
        "records_total": snapshot.count if snapshot else None,
    }
    run = Run(
        agent=agent.name,
        key=key,
        queue=agent.queue,
        input_json=input_json,
        snapshot=snapshot,
        started_by=values.storable(by)[:200],
        **usual | fields,
    )
    tracing.join_the_callers_trace(run)
    return run


def checked_turn(agent: Agent, arguments: dict[str, Any]) -> str | None:
    try:
        return agent.turn_for(arguments)
    except Exception as error:
        raise InvalidInput(
            f"The one_at_a_time option of {agent.name} doesn't fit its input: {describe(error)}"
        ) from error


def put_in_line(run: Run, now: datetime, at: datetime | None = None) -> None:
    """For a draft. A time that has passed doesn't put it ahead of the runs that are due."""
    if at and at > now:
        run.state, run.reason, run.begins_at = State.WAITING, Reason.SLEEP, at
    elif run.turn is not None:
        run.begins_at = now


def _created_or_found(new: Run) -> Run:
    same_key = Q(agent=new.agent, key=new.key) & ~Q(key="") & ~Q(state=State.CANCELLED)
    callers_own = not transaction.get_autocommit()
    # The usual start is one statement and one commit.
    alone = not (new.started_by or new.snapshot or callers_own)
    for last_try in (False, False, True):  # the key's holder may be cancelled as we look
        try:
            with nullcontext() if alone else transaction.atomic():
                if not (alone or callers_own):  # a repeat at another host waits for this key
                    locks.expire_if_idle()
                sql.insert(new)
                if new.snapshot:
                    note_reading(new.pk, new.snapshot, has_a_key=bool(new.key))
                if new.started_by:
                    AuditEvent.record(new.started_by, f"Started: {new}", new.get_absolute_url())
            return new
        except IntegrityError:
            if last_try:
                raise
        if holder := Run.objects.filter(same_key).first() or Run.objects.filter(pk=new.pk).first():
            break
    assert holder
    check_is_the_same(holder, new)
    return holder


def check_is_the_same(holder: Run, new: Run) -> None:
    same = _has_had(holder, new.input_json) and _reading(holder) == _reading(new)
    same_name = (holder.agent, holder.key) == (new.agent, new.key)
    if not (same_name and new.key and holder.state != State.CANCELLED):  # it has only the ID
        if not (same and same_name and holder.max_rejected_percent == new.max_rejected_percent):
            raise IdTaken(f"The ID {new.pk} belongs to a run with a different input.", "id")
    elif not same:
        why = f"which has a different input{_how_the_files_differ(holder, new)}. " + (
            "Use another key." if holder.is_final else "Use another key, or cancel that run."
        )
        raise KeyTaken(
            f"The key {new.key!r} belongs to run {holder.pk}, {why}",
            "key",
            [Problem("key", f"This key belongs to the run “{holder}”, {why}")],
        )


def _has_had(run: Run, input_json: str) -> bool:
    """Whoever started it may not know that its input has been corrected since."""
    if values.same(run.input_json, input_json):
        return True
    earlier = run.mendings.exclude(input_before_json="").values_list("input_before_json", flat=True)
    return any(values.same(each, input_json) for each in earlier)


def _how_the_files_differ(holder: Run, new: Run) -> str:
    theirs, ours = holder.snapshot, new.snapshot
    if not theirs or not ours:
        return ""
    if theirs.choices_json != ours.choices_json:
        before, after = (Choices.from_stored(each.choices_json) for each in (theirs, ours))
        return f": it read {theirs.name} with {before}, and this time with {after}"
    if theirs.digest == ours.digest:
        return ""
    if (theirs.name, theirs.count) == (ours.name, ours.count) and theirs.encoding != ours.encoding:
        then, now = (each.encoding or "Unicode" for each in (theirs, ours))
        return f": it read {theirs.name} as {then}, and this time the file was read as {now}"
    if theirs.name == ours.name:
        return f": {theirs.name} had other records when that run read it"
    return f": it read another file, {theirs.name}, with other records"


def _reading(run: Run) -> tuple[str, str] | None:
    return (run.snapshot.digest, run.snapshot.choices_json) if run.snapshot else None
