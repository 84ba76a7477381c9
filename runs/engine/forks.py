"""A process that an author's code forks gets neither the run nor its database connections."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connections

from ledger.base.reasons import Reason
from runs.engine.attempt import Attempt
from runs.engine.errors import Stop

_attempts: set[Attempt] = set()
# Kept, since closing one in the child could end it for the parent too.
_inherited: list[object] = []


@contextmanager
def kept_from_children(attempt: Attempt) -> Iterator[None]:
    _attempts.add(attempt)
    try:
        yield
    finally:
        _attempts.discard(attempt)


def _disinherit() -> None:
    if not _attempts:
        return
    for attempt in _attempts:
        attempt.stop = Stop(Reason.AGENT_ERROR, "run.* can't be called from a forked process.")
        attempt.stop.add_note(attempt.stop.error)  # the child prints it as it ends
    for database in connections.all(initialized_only=True):
        _inherited.append(database)
        del connections[database.alias]


os.register_at_fork(after_in_child=_disinherit)
