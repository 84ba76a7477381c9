"""`on_end`: another agent's run, started in the commit that ends a run."""

from typing import Any

from django.db import connection, transaction

from ledger.base import clock, values
from ledger.base.redaction import describe
from runs.engine import sql, tracing
from runs.engine.agents import find_agent, loaded_agents
from runs.engine.creation import draft, put_in_line
from runs.logs import get_logger
from runs.models import Run, State
from runs.models.states import TROUBLED

log = get_logger(__name__)


def handler_of(agent: str, stored: str | None = None) -> str | None:
    declared = loaded_agents().get(agent)
    return declared.on_end if declared else stored


def start_handler(run: Run) -> None:
    """For a locked run that has just ended. A handler that can't start is left to say so itself."""
    if run.end_of or run.range_of_id or not (name := handler_of(run.agent, run.on_end)):
        return
    troubled = run.state in TROUBLED
    number = run.events.filter(kind__in=TROUBLED).count() + (not troubled)
    given = {
        "run_id": str(run.pk),
        "agent": run.agent,
        "key": run.key or None,
        "state": str(run.state),
        "result": run.result if run.state == State.SUCCEEDED else None,
        "error": run.error if troubled else None,
        "number": number,
    }
    title = f"{name}: {run.title}"[:200]
    try:
        with transaction.atomic():  # the handler's `steps` and validators are an author's code
            sql.insert(_handler(name, given, run, title))
    except (Exception, SystemExit) as error:
        if connection.needs_rollback:  # the connection was lost, so the whole end is tried again
            raise
        log.warning("The on_end handler of %s is not in order: %s", run, describe(error))
        declared = loaded_agents().get(name)
        handler = Run(
            agent=name,
            title=title,
            queue=declared.queue if declared else run.queue,
            input_json=_input_json(name, given),
            end_of=run.pk,
        )
        tracing.join_the_trace_of(run, number, handler)
        sql.insert(handler)


def _handler(name: str, given: dict[str, Any], run: Run, title: str) -> Run:
    agent = find_agent(name)
    handler = draft(agent, "", _input_json(name, given), end_of=run.pk)
    handler.title = handler.title if agent.title else title
    tracing.join_the_trace_of(run, given["number"], handler)
    if handler.turn is not None:
        put_in_line(handler, clock.now())
    return handler


def _input_json(name: str, given: dict[str, Any]) -> str:
    """A handler need not take the fields that it has no use for."""
    try:
        takes = find_agent(name).parameters
    except Exception:
        taken = given
    else:
        taken = {key: given[key] for key in given if takes.takes_any or key in takes.checkers}
    try:
        return values.encode(taken)
    except values.Unstorable:  # a result that was just within the limits, and is now past them
        return values.encode(taken | {"result": None})
