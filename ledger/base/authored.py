"""Calls an author's code, so that however it ends, the caller gets a value or an ordinary error."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper

from ledger.base import event_loop
from ledger.base.redaction import describe, leaves

# Of the errors in an exception group, gives the one that speaks for all, if any does.
Choice = Callable[[Sequence[BaseException]], BaseException | None]

_IN_A_TRANSACTION = (1, 2, 3)  # libpq's statuses but "idle" and "unknown"
_forks: list[None] = []  # one for each fork that led to this process


class Unwinding(BaseException):
    """Ours, on its way out through an author's code."""


class Interrupted(Exception):
    """Stands for its cause, which is no `Exception`, such as `asyncio.CancelledError`."""


def call(choose: Choice, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function` may be async. A process that it forks ends here, as at the end of a script."""
    forks = len(_forks)
    try:
        value = function(*args, **kwargs)
        if len(_forks) == forks and hasattr(type(value), "__await__"):
            value = _awaited(value)
    except BaseException as error:
        if len(_forks) != forks:
            _end_the_child(error)
        chosen = _chosen(error, choose)
        if chosen is error:
            raise
        raise chosen  # noqa: B904 (its own cause is kept, and the whole group is its context)
    if len(_forks) != forks:
        _end_the_child(None)
    return value


def _awaited(awaitable: Awaitable[Any]) -> Any:
    async def work() -> Any:
        forks = len(_forks)
        try:
            return await awaitable
        finally:
            if len(_forks) != forks:
                _end_the_child(sys.exception())

    return event_loop.wait_for(work)


def _chosen(error: BaseException, choose: Choice) -> BaseException:
    if isinstance(error, BaseExceptionGroup):
        inner = leaves(error)
        error = next(filter(_must_pass, inner), None) or choose(inner) or error
    if isinstance(error, Exception | SystemExit) or _must_pass(error):
        return error
    stand_in = Interrupted(describe(error))
    stand_in.__cause__ = error
    return stand_in


def _must_pass(error: BaseException) -> bool:
    """A worker handles SIGINT itself. Elsewhere, as in a test, this may be a person's Ctrl-C."""
    return isinstance(error, Unwinding) or (
        isinstance(error, KeyboardInterrupt)
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )


def _end_the_child(error: BaseException | None) -> NoReturn:
    status = 1
    try:
        code = error.code if isinstance(error, SystemExit) else error
        if code is None or isinstance(code, int):
            status = (code or 0) & 255
        elif isinstance(code, BaseException):
            traceback.print_exception(code)
        else:
            print(code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def in_a_transaction(database: BaseDatabaseWrapper) -> bool:
    """However it was begun: by `atomic`, by turning autocommit off, or by a bare BEGIN."""
    if database.in_atomic_block:
        return True
    if (raw := database.connection) is None:
        return False
    if not database.autocommit:
        return True
    if pgconn := getattr(raw, "pgconn", None):
        return not raw.autocommit or pgconn.transaction_status in _IN_A_TRANSACTION
    try:
        return bool(getattr(raw, "in_transaction", False))
    except database.Database.Error:  # type: ignore[attr-defined]
        return False


def roll_back(database: BaseDatabaseWrapper) -> bool:
    """Whether a transaction was left open. No later commit would have been durable inside it."""
    if not in_a_transaction(database):
        return False
    database.in_atomic_block = database.needs_rollback = database.closed_in_transaction = False
    database.savepoint_ids, database.atomic_blocks, database.run_on_commit = [], [], []
    with suppress(Error):  # closing is not enough, since a database in memory ignores that
        database.rollback()
        database.set_autocommit(True)
    database.close()
    return True


os.register_at_fork(after_in_child=lambda: _forks.append(None))
