"""Migrates a database of 0.1.0, whose processes may still be running, and shuts them out.

0.1.0 writes no movements, and knows nothing of waits, turns or children. So the migrations rename a
column or two of each table that it could harm, and its statements no longer fit them. This module
lets its calls finish first, leaves it no gap between two migrations, and tells it why it fails.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.apps import apps
from django.db import OperationalError, connection, transaction
from django.db.models import Field

from ledger.base import clock, locks
from ledger.models import Send

SHUT_OUT = (
    "A newer Checkpoints has begun to migrate this database, so 0.1.0 may no longer write to it. "
    "Stop this process, and start the new version."
)
WAITING_FOR_TABLES = "Waiting for a backup, or another long transaction, to let go of the tables."
# Every other session queues behind a lock that is waited for, so the wait is broken up. It outlasts
# PostgreSQL's deadlock_timeout, after which autovacuum gives way.
LOCK_WAIT_SECONDS, LOCK_PAUSE_SECONDS = 1.5, 3
_RENAMED = "_v2"
# What 0.1.0 writes as it begins a call, takes a run, or says that it has workers.
_NEW_WORK = {"ledger_send": "INSERT", "runs_run": "UPDATE OF claimed_at", "runs_worker": "INSERT"}
_POSTGRES_REFUSAL = f"""
CREATE OR REPLACE FUNCTION checkpoints_shut_out() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING MESSAGE = '{SHUT_OUT}';
END $$
"""


def is_due() -> bool:
    return "runs_run" in connection.introspection.table_names() and (
        f"claimed_at{_RENAMED}" not in _columns("runs_run")
    )


@contextmanager
def taking_over(say: Callable[[str], None]) -> Iterator[None]:
    """Migrate inside it. If that fails, the database is as it was, and 0.1.0 may go on."""
    has_begun = False
    try:
        while True:
            with _alone(say):
                has_begun = True
                _allow_new_work()  # which the last round, or a killed migration, left stopped
                if not (is_due() and _calls()):  # another host may have been first
                    yield
                    _explain_renames()
                    return
                for table, event in _NEW_WORK.items():
                    _refuse(table, "no_new_work", event)
            _wait_for_calls(say)
    except BaseException:
        if has_begun:  # or Ctrl-C would only begin the wait for the tables again
            with _alone(say):
                _allow_new_work()
        raise


def _wait_for_calls(say: Callable[[str], None]) -> None:
    """An answer that came after the migration could not be saved, and would leave doubt."""
    if calls := _calls():
        which = "1 call" if calls == 1 else f"{calls:,} calls"
        say(f"Waiting for {which} that 0.1.0 began to be answered, or to time out.")
    while _calls():
        time.sleep(0.1)


def _calls() -> int:
    return Send.objects.filter(ended_at=None, deadline__gt=clock.now()).count()


@contextmanager
def _alone(say: Callable[[str], None]) -> Iterator[None]:
    """One transaction, during which nobody else writes to our tables."""
    if connection.vendor == "sqlite":
        # Django's migrations need foreign keys off, which can't be asked for in a transaction.
        with connection.constraint_checks_disabled(), transaction.atomic():
            yield
        return
    with _tables_locked(say):
        # PostgreSQL won't alter a table whose deferred checks are still to be made.
        _execute("SET CONSTRAINTS ALL IMMEDIATE")
        yield


def _tables_locked(say: Callable[[str], None]) -> ExitStack:
    """All of them at the start, so that a deadlock with 0.1.0 costs no work."""
    present = connection.introspection.table_names()
    ours = [table for table in present if table in {each._meta.db_table for each in _models()}]
    has_said = False
    while True:
        try:
            with ExitStack() as stack:
                stack.enter_context(transaction.atomic())
                _execute(f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'")
                _execute(f"LOCK TABLE runs_run, {', '.join(ours)}")  # 0.1.0 locks a run first
                _execute("SET LOCAL lock_timeout TO DEFAULT")
                return stack.pop_all()
        except OperationalError as error:
            if locks.is_deadlock(error):
                continue
            if not locks.is_timeout(error):
                raise
        if not has_said:
            say(WAITING_FOR_TABLES)
            has_said = True
        time.sleep(LOCK_PAUSE_SECONDS)


def _explain_renames() -> None:
    """Gives each old name to an empty column, so that a write to it can be refused in words.

    Today's statements name none of them. If a later migration drops them, 0.1.0 is still shut out.
    """
    present = connection.introspection.table_names()
    for model in _models():
        table = model._meta.db_table
        columns = _columns(table) if table in present else set()
        fields: list[Field[Any, Any]] = [
            field
            for field in model._meta.concrete_fields
            if field.column == field.name + _RENAMED
            and field.column in columns
            and field.name not in columns
        ]
        for field in fields:
            _execute(f"ALTER TABLE {table} ADD COLUMN {field.name} {field.db_type(connection)}")
        if fields:
            _refuse(table, "no_old_update", f"UPDATE OF {', '.join(each.name for each in fields)}")
        if required := [field.name for field in fields if not field.null]:
            _refuse(table, "no_old_insert", "INSERT", f"NEW.{required[0]} IS NOT NULL")


def _refuse(table: str, name: str, event: str, condition: str = "") -> None:
    trigger = f"CREATE TRIGGER {table}_{name} BEFORE {event} ON {table}"
    when = f"FOR EACH ROW WHEN ({condition})" if condition else ""
    if connection.vendor == "sqlite":
        _execute(f"{trigger} {when} BEGIN SELECT RAISE(ABORT, '{SHUT_OUT}'); END")
    else:
        # With no condition it is a statement's trigger. A row's would slow every other update.
        _execute(_POSTGRES_REFUSAL)
        _execute(f"{trigger} {when} EXECUTE FUNCTION checkpoints_shut_out()")


def _allow_new_work() -> None:
    for table in _NEW_WORK:
        where = "" if connection.vendor == "sqlite" else f"ON {table}"
        _execute(f"DROP TRIGGER IF EXISTS {table}_no_new_work {where}")


def _models() -> list[Any]:
    return [model for app in ("runs", "ledger") for model in apps.get_app_config(app).get_models()]


def _columns(table: str) -> set[str]:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {table} LIMIT 0")
        return {column[0] for column in cursor.description}


def _execute(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)
