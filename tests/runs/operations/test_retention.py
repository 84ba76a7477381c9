import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger import amendments
from ledger.amendments.record import locked_with_undos
from ledger.base import clock
from ledger.models import Entry
from runs.engine import Reject, ledger_runs, start
from runs.engine.batches.outputs import Export
from runs.engine.errors import NotPossible
from runs.models import Checkpoint, Run, ShardOutput, Snapshot, SnapshotChunk, Try
from runs.operations import control, retention
from runs.status.loose_ends import loose_ends
from tests.ledger.protocol.test_guards import someone_waits_for_a_lock
from tests.runs.engine.batches.test_rejects import raising
from tests.runs.engine.batches.test_shards import batch
from tests.support.inline import STAGES, finish, order, ran
from tests.support.ledger_pages import entry_of
from tests.support.waiting import fresh, until

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def in_days(monkeypatch):
    real = clock.now

    def pruning(days, keep=90):
        monkeypatch.setattr(clock, "now", lambda: real() + timedelta(days=days))
        return retention.pruning(keep)

    return pruning


def test_logs_and_tries_go_with_their_run_and_its_ranges(in_days):
    calls = count()

    def work(record):
        logging.getLogger("shop").warning("working")
        return {"share": 1 / next(calls)}

    run = ran(lambda run: run.shards("all", range(4), work, size=1, workers=2).done)
    kept = [model.objects.exclude(log_json=None) for model in (Checkpoint, Try)]

    assert (run.state, sum(in_days(89)), [each.count() for each in kept]) == (
        "succeeded",
        0,
        [4, 1],
    )
    assert (sum(in_days(91)), [each.count() for each in kept]) == (1, [0, 0])


def test_old_finished_runs_go_with_their_files_and_the_ledger_stays(in_days, provider, tmp_path):
    (tmp_path / "in.csv").write_text("country\nFR\n")
    finish(start("enrichment", file=tmp_path / "in.csv")), finish(order(key="1042"))
    provider.fail("payment", 402)
    failed, paused = finish(order(order_id="2")), control.pause(order(order_id="3").pk, "ada")

    assert (sum(in_days(89)), sum(in_days(999, keep=0)), sum(in_days(91))) == (0, 0, 2)

    assert set(Run.objects.all()) == {failed, paused}
    assert [
        model.objects.count() for model in (Checkpoint, ShardOutput, Snapshot, SnapshotChunk)
    ] == [0] * 4
    assert Entry.objects.count() == 4
    in_days(0)
    assert (finish(order(key="1042")).state, provider.done()) == ("succeeded", STAGES)


def test_no_loose_end_is_lost_or_invented(in_days, provider):
    provider.fail("reservation", 402, 402)
    owed = control.cancel(finish(order(order_id="owed")).pk, "ada")
    control.cancel(finish(order()).pk, "ada")
    assert finish(order()).state == "succeeded"
    before = loose_ends(9)

    for _ in in_days(91):
        assert loose_ends(9) == before != []

    assert list(Run.objects.all()) == [owed]


def test_a_large_run_goes_in_small_commits_and_is_never_exported_in_part(in_days):
    run = ran(batch(range(100), lambda number: {}, size=1))
    pruning = in_days(91)
    next(pruning), next(pruning)

    assert ShardOutput.objects.count() == 80
    with pytest.raises(NotPossible, match="being removed"):
        Export(fresh(run))
    assert sum(in_days(91)) == 1


def test_a_run_stays_while_its_rejects_are_being_run_again(in_days):
    run = ran(batch([1], raising(Reject, bool)))
    control.retry_rejects(run.pk, "ada")
    assert sum(in_days(91)) == 0


def test_the_ledger_remembers_that_a_pruned_order_was_fulfilled(in_days, provider):
    finish(order())
    assert sum(in_days(91)) == 1
    in_days(0)
    control.cancel(finish(order(amount=1)).pk, "ada")
    assert loose_ends(9) == []

    amendments.amend(
        entry_of().pk, entry_of().version, "did-not-happen", by="ada", reason="No trace"
    )
    assert "is not done" in loose_ends(9)[0].sentence


def test_a_refund_that_fails_after_its_order_was_pruned_is_a_loose_end(in_days, provider):
    def say(kind):
        amendments.amend(
            entry_of().pk, entry_of().version, kind, by="ada", reason="The bank's word"
        )

    provider.fail("reservation", 402)
    control.cancel(finish(order()).pk, "ada")
    say("reversed")
    assert sum(in_days(91)) == 1

    say("happened")

    assert "Needs a refund" in loose_ends(9)[0].sentence


def test_a_cancelled_run_stays_while_its_refund_is_unsettled(in_days, provider):
    provider.fail("reservation", 402)
    control.cancel(finish(order()).pk, "ada")
    Entry.objects.filter(action="payment").update(state="reversing")
    Run.objects.create(
        agent="ledger.undo",
        state="failed",
        for_entry=entry_of(),
        created_at=clock.now(),
        changed_at=clock.now(),
    )
    assert (loose_ends(9), sum(in_days(91))) == ([], 0)


def test_an_export_that_a_prune_cuts_short_says_so(in_days):
    rows = Export(ran(batch(range(100), lambda number: {}, size=1))).rows()
    next(rows)
    sum(in_days(91))
    with pytest.raises(NotPossible):
        list(rows)


def test_the_periodic_job_gets_past_the_runs_that_it_keeps(in_days, monkeypatch):
    control.retry_rejects(ran(batch([1], raising(Reject, bool))).pk, "ada")
    old = control.cancel(order().pk, "ada")
    in_days(91)
    monkeypatch.setattr(retention, "RUNS_AT_A_TIME", 1)
    monkeypatch.setattr(
        retention, "time", SimpleNamespace(monotonic=count().__next__)
    )  # a commit a turn
    for _ in range(3):
        retention.prune_a_little()
    assert not Run.objects.filter(pk=old.pk).exists()


def test_pruning_a_run_and_refunding_its_payment_do_not_deadlock(
    only_postgres, provider, settings, monkeypatch
):
    def refund():
        with closing(connection):
            return ledger_runs.start_undo(entry.pk, entry.version, "ada", "Returned")

    def someone_waits():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_locks WHERE NOT granted"
                " AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone()

    def remove_once_the_refund_waits(ids):
        refunds.append(pool.submit(refund))
        until(someone_waits, "the refund's wait for a lock")
        return remove(ids)

    settings.CHECKPOINTS_PROVIDERS["payment"]["undo"] = True
    run, entry, remove, refunds = finish(order()), entry_of(), retention._remove, []
    monkeypatch.setattr(retention, "_remove", remove_once_the_refund_waits)
    with ThreadPoolExecutor(1) as pool:
        assert sum(retention._prune([run.pk])) == 1

    assert refunds[0].result().for_entry == entry


def test_many_orders_go_in_the_statements_that_one_takes(in_days, provider):
    def statements(orders):
        runs = [finish(order(order_id=f"{orders}-{number}")) for number in range(orders)]
        ends = {step.entry_id: step.finished_at for run in runs for step in run.steps.all()}
        with CaptureQueriesContext(connection) as made:
            assert sum(retention.pruning(1e-9)) == orders
        assert dict(Entry.objects.filter(pk__in=ends).values_list("pk", "relied_on_at")) == ends
        return len(made)

    assert statements(1) == statements(6)


def test_an_entry_keeps_the_last_time_that_it_was_relied_on(provider):
    first, second, third = (finish(order()) for _ in range(3))
    last = third.steps.get(entry=entry_of()).finished_at

    assert sum(retention._prune([second.pk, third.pk])) + sum(retention._prune([first.pk])) == 3

    assert entry_of().relied_on_at == last


def test_a_run_of_many_steps_goes_a_few_at_a_time(in_days):
    ran(lambda run: [run.step(f"step {number}", int) for number in range(150)])
    assert [Checkpoint.objects.count() for _ in in_days(91)] == [150, 50, 0, 0]


def test_pruning_an_order_with_its_refund_and_amending_its_payment_do_not_deadlock(
    only_postgres, provider, settings
):
    def prune():
        with closing(connection):
            return sum(retention._prune([run.pk, refund.pk]))

    settings.CHECKPOINTS_PROVIDERS["payment"]["undo"] = True
    run, entry = finish(order()), entry_of()
    refund = finish(ledger_runs.start_undo(entry.pk, entry.version, "ada", "Returned"))
    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic():  # as an amendment does, which locks the undos first
            list(entry.undos.select_for_update())
            removed = pool.submit(prune)
            until(someone_waits_for_a_lock)
            locked_with_undos(entry.pk)
        assert removed.result(30) == 2
