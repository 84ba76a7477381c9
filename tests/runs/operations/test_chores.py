"""The scheduler's chores, through the rota that its process runs."""

import time
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger import amendments, holds
from ledger.base import clock
from ledger.models import Entry
from runs.models import Run, Schedule, Worker
from runs.operations import control, waking
from runs.workers import periodic
from tests.support.inline import claim, finish, order
from tests.support.waiting import fresh

pytestmark = [pytest.mark.usefixtures("database"), pytest.mark.both_databases]


class Process:
    """A rota on a clock that jumps to each turn."""

    def __init__(self, monkeypatch, name="scheduler", first=()):
        self.now = 1.0
        monkeypatch.setattr(periodic, "time", self)
        self.rota = periodic.Rota([*first, *periodic.jobs_by_process()[name]])

    def monotonic(self):
        return self.now

    def run(self, seconds):
        end = self.now + seconds
        while self.rota.due <= end:
            self.now = max(self.now, self.rota.due)
            self.rota.take_turn()
        self.now = end


@pytest.fixture
def scheduler(monkeypatch):
    process = Process(monkeypatch)
    process.run(2)
    return process


def park(count, **columns):
    then = clock.now() - timedelta(hours=1)
    columns = {"due_at": then + timedelta(days=1), "state": "waiting", **columns}
    Run.objects.bulk_create(
        Run(agent="fulfillment", queue="default", created_at=then, changed_at=then, **columns)
        for _ in range(count)
    )


@contextmanager
def rows_read():
    """Of the runs, on PostgreSQL. SQLite counts its instructions, several for each row."""
    counted = []
    if connection.vendor == "sqlite":
        connection.connection.set_progress_handler(lambda: counted.append(1), 3)
        yield counted
        connection.connection.set_progress_handler(None, 0)
        return

    def so_far():
        cursor.execute("SELECT pg_stat_force_next_flush()")
        cursor.execute(
            "SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i "
            "WHERE i.relid = t.relid) FROM pg_stat_user_tables t WHERE relname = 'runs_run'"
        )
        return int(cursor.fetchone()[0])

    with connection.cursor() as cursor:
        cursor.execute("ANALYZE runs_run")
        before = so_far()
        yield counted
        counted.append(so_far() - before)


def test_held_and_waiting_runs_are_not_read_and_a_release_goes_in_batches(scheduler, monkeypatch):
    holds.hold("payment", "ada")
    park(600, held_for="payment")
    park(600)
    park(600, due_at=clock.now() - timedelta(minutes=1))
    with rows_read() as read:
        scheduler.run(1.5)
    assert sum(read) < 300

    monkeypatch.setattr(waking, "BATCH", 100)
    holds.release("payment", "ada")
    assert waking.wake_released()
    assert Run.objects.filter(held_for="payment").count() == 500
    scheduler.run(2)
    assert Run.objects.filter(held_for="", due_at__lt=clock.now()).count() == 1200


def test_a_run_that_was_paused_as_it_parked_stays_paused(scheduler):
    park(1, held_for="payment", state="paused", due_at=None)
    scheduler.run(2)
    assert list(Run.objects.values_list("state", "held_for", "due_at")) == [("paused", "", None)]


def test_only_the_held_run_whose_entry_was_amended_is_woken(scheduler, provider):
    holds.hold("", "ada")
    run, other = finish(order()), finish(order(order_id="other"))
    scheduler.run(2)
    entry = Entry.objects.get(subject="1042")
    amendments.amend(
        entry.pk, entry.version, "happened", by="ada", reason="Seen", confirmation_id="ch_1"
    )
    scheduler.run(2)
    assert (fresh(run).due_at, fresh(other).held_for) == (run.created_at, "payment")


@pytest.mark.parametrize(("stage", "is_first"), [("reservation", True), ("payment", False)])
@pytest.mark.parametrize("answer", [429, 402])
def test_a_charged_order_goes_ahead_once_it_is_due(
    scheduler, provider, settings, stage, is_first, answer
):
    settings.CHECKPOINTS_RETRY_SECONDS = 600
    provider.fail(stage, answer)
    run, later = finish(order()), order(order_id="later")
    scheduler.run(2)
    assert fresh(run).due_at == run.due_at

    if run.state == "waiting":
        Run.objects.filter(pk=run.pk).update(due_at=clock.now())
        time.sleep(0.002)  # SQLite's own clock counts milliseconds
        scheduler.run(2)
    else:
        control.resume(run.pk, "ada")
    assert claim().run_id == (run if is_first else later).pk


def test_a_chore_that_keeps_failing_is_logged_once_and_stops_no_other(monkeypatch, caplog):
    tries = []

    def slow(_):
        tries.append(connection.connection)
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                cursor.execute("SET LOCAL statement_timeout = 1; SELECT pg_sleep(1)")
            cursor.execute("SELECT no_such_column")
        yield

    park(1, held_for="payment")
    Process(monkeypatch, first=[periodic.Chore("slow", slow, at_latest=1)]).run(5)

    assert len(tries) > 3
    assert len(set(map(id, tries))) == 1
    assert caplog.messages == ["The periodic job slow failed, and will be tried again."]
    assert Run.objects.get().held_for == ""


@pytest.mark.parametrize(("name", "most"), [("scheduler", 0.7), ("messenger", 4)])
def test_an_idle_process_makes_few_statements(monkeypatch, settings, caplog, name, most):
    settings.CHECKPOINTS_ALERT_URLS = ["json://127.0.0.1:1"]
    later = clock.now() + timedelta(hours=9)
    Schedule.objects.create(name="n", agent="a", cron="0 2 * * *", time_zone="UTC", next_at=later)
    Worker.objects.create(id="w", pid=1, queue="default", seen_at=later)
    process = Process(monkeypatch, name)
    process.run(2)
    with CaptureQueriesContext(connection) as statements:
        process.run(30)
    assert len(statements) / 30 <= most
    assert not caplog.messages
