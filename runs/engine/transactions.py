"""`run.transaction`: an author's writes to the default database, committed with a checkpoint.

The fence is locked last. So on PostgreSQL, Cancel and the leases never wait for the author's
function, and if either comes first, all that it wrote is rolled back.
"""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.conf import settings
from django.db import transaction

from ledger.base import authored, outages, values
from ledger.base.clock import Duration, span
from ledger.base.redaction import describe
from runs.engine import sql
from runs.engine.attempt import Attempt
from runs.engine.errors import Fatal, Stop, weightiest
from runs.engine.replay import check_all_replayed
from runs.engine.step_call import StepCall
from runs.logs import get_logger
from runs.models import Step

log = get_logger(__name__)

T = TypeVar("T")
# As Django keeps one: its savepoints, its function, and whether it is robust.
Hook = tuple[Any, Callable[[], Any], bool]

DEFAULT_SECONDS = 5
# Deadlocks and lost connections spend no try, until this many have come in a row.
FREE_REPEATS = 10
# To reach the database and begin. It is longer than SQLite waits for its write lock.
BEGIN_SECONDS = 90
_DEADLOCK_OR_SERIALIZATION = ("40P01", "40001")
# Killing a worker doesn't end its statement, and a host that vanishes doesn't end its session.
_BOUND_ITS_LOCKS = """
SELECT set_config('statement_timeout', %s, true),
    set_config('idle_in_transaction_session_timeout', %s, true)
"""


def run_transaction(
    attempt: Attempt, name: str, call: Callable[[], Any], retries: int, timeout: Duration | None
) -> str:
    with attempt.step_call(name, Step.Kind.TRANSACTION, retries, deadline(timeout)) as step_call:
        if step_call.saved.value_json is None:
            attempt.yield_if_asked()
            step_call.finish_its_wait()
            attempt.surely(lambda: check_all_replayed(attempt))
            error = step_call.overdue() or commit_with(
                step_call, lambda: _value_of(call), step_call.checkpoint, step_call.seconds
            )
            if error:
                raise step_call.failure(error)
        assert step_call.saved.value_json
        return step_call.saved.value_json


def _value_of(call: Callable[[], Any]) -> str:
    value = authored.call(weightiest, call)
    try:
        return values.encode(value)
    except values.Unstorable as error:
        raise Fatal(f"its {error}") from None


def deadline(timeout: Duration | None) -> float:
    """In seconds. On SQLite no lease can be renewed meanwhile."""
    seconds = (timeout is not None and span("timeout", timeout).total_seconds()) or DEFAULT_SECONDS
    return min(seconds, settings.CHECKPOINTS_LEASE_SECONDS / 2) if sql.on_sqlite() else seconds


def commit_with(
    step_call: StepCall, call: Callable[[], T], save: Callable[[T], object], seconds: float
) -> BaseException | None:
    """Commits the writes of `call` and of `save` once; or neither, and returns the error.

    `call` is the author's code, and gets `seconds`. `save` is given its value, and must call
    `step_call.checkpoint`. Both may be repeated, so they change memory only through `on_commit`.
    """
    attempt = step_call.attempt
    for repeat in range(FREE_REPEATS + 1):
        if repeat:
            if step_call.saved.kind != Step.Kind.SHARDS:  # a batch would lose the shard in hand
                attempt.yield_if_asked()
            time.sleep(random.uniform(0, 0.02 * repeat))
        once = _Transaction(step_call, seconds)
        error = once.commit(call, save)
        step_call.raise_if_stopped()
        if error and not once.may_be_repeated:
            break
        if error and attempt.surely(once.stood):
            error = None
            for _, remember, _ in once.our_hooks:
                remember()
        if not error:
            _run_hooks(attempt, once.authors_hooks)
            break
    return error


@dataclass
class _Transaction:
    step_call: StepCall
    seconds: float
    # Its failure was no fault of the author's.
    may_be_repeated: bool = False
    authors_hooks: list[Hook] = field(default_factory=list)
    our_hooks: list[Hook] = field(default_factory=list)
    _in_authors_code: bool = False

    def __post_init__(self) -> None:
        self.watch, self.database = self.step_call.attempt.watch, self.step_call.attempt.database
        self._saved_before = self.step_call.saved.saved

    def commit(self, call: Callable[[], T], save: Callable[[T], object]) -> BaseException | None:
        database = self.database
        try:
            # In a shared process this borrows from the authors' connections, not the engine's.
            self._enter(BEGIN_SECONDS)
            with transaction.atomic():
                value = self._call(call)
                self.watch.enter_engine()
                self.step_call.raise_if_stopped()
                # The author's hooks are run apart, so that none can pass for a failed commit.
                self.authors_hooks, database.run_on_commit = database.run_on_commit, []
                self.step_call.attempt.hold_fence()
                save(value)
                self.our_hooks = list(database.run_on_commit)
        except (Exception, SystemExit) as error:
            ours = not self._in_authors_code
            if ours and outages.may_pass(error):
                self.may_be_repeated = True
            self.may_be_repeated |= _is_a_deadlock(error)
            return error
        finally:
            self.watch.enter_engine()
            self.watch.blocks_all_writers = False
        return None

    def _enter(self, seconds: float) -> None:
        self.watch.enter_step(self.step_call.name, self.step_call.saved.kind, seconds)

    def _call(self, call: Callable[[], T]) -> T:
        database, raw = self.database, self.database.connection
        if sql.on_sqlite():
            self.watch.blocks_all_writers = True
        else:
            with database.cursor() as cursor:
                cursor.execute(_BOUND_ITS_LOCKS, [f"{min(self.seconds + 1, 2e6):.0f}s"] * 2)
        self._enter(self.seconds)  # only now, since a wait for the database is not the author's
        self._in_authors_code = True
        try:
            with self.step_call.log:
                value = call()
            self._check_it_can_commit(raw)
        except BaseException as error:
            if isinstance(error, Stop):
                self.step_call.keep_its_lines(error)
            del database.atomic_blocks[1:], database.savepoint_ids[:]  # any that it left open
            # Judged by the connection, since the error may be another database's, or be wrapped.
            self.may_be_repeated = getattr(raw, "broken", False)
            raise
        self._in_authors_code = False
        return value

    def _check_it_can_commit(self, raw: Any) -> None:
        database = self.database
        if database.needs_rollback:
            raise transaction.TransactionManagementError(
                "its transaction was marked for rollback. To catch a database error in it, "
                "put that statement in a transaction.atomic() of its own"
            )
        if len(database.atomic_blocks) != 1:
            raise Fatal("it left a transaction.atomic() open, so its writes were rolled back")
        if not (raw.in_transaction if sql.on_sqlite() else raw.pgconn.transaction_status):
            raise Fatal(
                "it ended the transaction itself, so its writes may stand with no checkpoint"
            )
        if not sql.on_sqlite():  # at the commit, a deferred check would wait with the run locked
            with database.cursor() as cursor:
                cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")

    @transaction.atomic
    def stood(self) -> bool:
        """Whether it was committed, although the answer was lost."""
        attempt = self.step_call.attempt
        attempt.hold_fence()  # waits for that commit, if it is still on its way
        steps = Step.objects.filter(run=attempt.claim.run_id, name=self.step_call.name)
        return steps.filter(saved__gt=self._saved_before).exists()


def _is_a_deadlock(error: BaseException | None) -> bool:
    for _ in range(10):  # a chain of causes can be a loop
        if getattr(error, "sqlstate", None) in _DEADLOCK_OR_SERIALIZATION:
            return True
        error = error and (error.__cause__ or error.__context__)
    return False


def _run_hooks(attempt: Attempt, hooks: list[Hook]) -> None:
    """The checkpoint stands, so they count as the agent's code between steps, and can't fail it."""
    for _, hook, _ in hooks:
        attempt.watch.enter_agent()
        try:
            authored.call(weightiest, hook)
        except (Exception, SystemExit) as error:
            log.exception("An on_commit hook failed, and won't be run again: %s", describe(error))
        finally:
            authored.roll_back(attempt.database)
            attempt.watch.enter_engine()
