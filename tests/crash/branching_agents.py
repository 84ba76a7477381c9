"""Agents that branch and write to a table, and kill their own worker where they are told."""

import os
import signal
import time
import uuid
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from django.contrib.auth.models import Group
from django.db import connection, connections

from ledger.actions import Refused, action
from runs.agents.fulfillment.actions import order_action
from runs.engine import agent


def out_of_stock(call):
    raise Refused("out of stock")


reserve = action("scarce", dedupes_for=3600)(out_of_stock)
reserve.lookup(out_of_stock)


def write(order):
    return Group.objects.create(name=f"order {order} {uuid.uuid4()}").name


@contextmanager
def dying(nth, marker):
    """Each commit has two sides. The first attempt is killed at the nth side."""
    sides, database = count(1), connections["default"]

    def committing(commit, *given):
        for side in ("before", "after"):
            if next(sides) == nth:
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            if side == "before":
                result = commit(*given)
        return result

    def statement(execute, sql, *rest):
        commits = sql.lstrip().startswith("WITH") and not database.in_atomic_block
        return committing(execute, sql, *rest) if commits else execute(sql, *rest)

    with ExitStack() as stack:
        if not marker.exists():
            commit = database._commit
            database._commit = lambda: committing(commit)
            stack.callback(delattr, database, "_commit")
            stack.enter_context(database.execute_wrapper(statement))
        yield


@agent("refunds")
def refunds(run, nth: int, folder: str):
    with dying(nth, Path(folder) / f"killed-{nth}"):
        paid = run.effect(order_action("payment"), str(nth), amount=100, currency="usd")
        if run.try_effect(reserve, str(nth)).refused:
            run.undo(paid)
        return [paid.confirmation_id, paid.already, run.transaction("mark", write, nth)]


def overruns(run, how: str = "sleep"):
    def hang():
        write("overrun")
        if how == "query":
            connection.cursor().execute("SELECT pg_sleep(600)")
        time.sleep(600)

    run.transaction("mark", hang, timeout=600 if connection.vendor == "sqlite" else 0.3)


agent("overruns", retries=0)(overruns)
agent("overruns-in-a-thread", retries=0, threaded=True)(overruns)


@agent("marks", retries=0, threaded=True)
def marks(run, order: str):
    return run.transaction("mark", write, order)
