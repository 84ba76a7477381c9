"""A host that vanishes in a transaction closes nothing, so PostgreSQL must end it."""

import re

import pytest
from django.db import connection, transaction

from ledger import amendments, holds
from ledger.pages import submissions
from runs.engine.creation import start_for
from tests.support.inline import ORDER

pytestmark = pytest.mark.usefixtures("only_postgres", "provider")

TAKES_A_LOCK = re.compile(r"^\s*(INSERT|UPDATE|DELETE)|FOR UPDATE|advisory")


def start_by_token():
    start_for("shop", "fulfillment", key="1042", input=ORDER)


def limits_at_its_locks(write):
    limits = set()

    def note(execute, statement, *rest):
        if TAKES_A_LOCK.search(statement):
            limit = connection.connection.execute("SHOW idle_in_transaction_session_timeout")
            limits.add(limit.fetchone()[0])
        return execute(statement, *rest)

    with connection.execute_wrapper(note):
        write()
    return limits


@pytest.mark.parametrize(
    "write",
    [
        start_by_token,
        pytest.param(lambda: submissions._claim("a form"), id="press"),
        pytest.param(lambda: holds.hold("payment", "admin"), id="hold"),
        pytest.param(lambda: holds.release("payment", "admin"), id="release"),
        pytest.param(
            lambda: amendments.enter("payment", "1042", "id-1", by="admin", reason="By phone"),
            id="enter",
        ),
    ],
)
def test_a_lock_that_other_hosts_need_lasts_no_longer_than_a_lease(write, settings):
    settings.CHECKPOINTS_LEASE_SECONDS = 7
    assert limits_at_its_locks(write) == {"7s"}


def test_a_start_sets_no_limit_on_its_callers_transaction():
    with transaction.atomic():
        assert limits_at_its_locks(start_by_token) == {"0"}
