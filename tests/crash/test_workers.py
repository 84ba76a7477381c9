"""Workers, keepers, supervisors and databases that die, freeze, hang or are told to stop."""

import os
import signal
import threading
from contextlib import suppress

import pytest
from django.db import Error, connection
from django_q.models import OrmQ

from ledger.models import Entry
from runs.engine import leases, start
from runs.models import Worker
from runs.operations import control
from runs.workers import tasks
from tests.support.inline import STAGES, claim, order
from tests.support.processes import living, worker_pid
from tests.support.waiting import fresh, reaches, until


def visits(provider, *pages, **options):
    return start("visits", input={"urls": [provider.page(page) for page in pages], **options})


def pids(count):
    until(lambda: Worker.objects.count() == count, f"{count} workers")
    return set(Worker.objects.values_list("pid", flat=True))


@pytest.mark.thorough
def test_killing_idle_workers_and_the_keeper_does_not_stop_the_work(processes, provider):
    host = processes.work(workers=2)
    pids(4)
    for round_ in range(3):
        until(lambda: len(living(host.pid)) == 7)
        for pid in living(host.pid) - {host.pid}:
            os.kill(pid, signal.SIGKILL)
        reaches(visits(provider, round_), "succeeded")
    assert provider.asked() == {"0": 1, "1": 1, "2": 1}


def test_a_zombie_writes_nothing_and_sends_nothing_more(processes, provider):
    charged = provider.gate("payment", after=True)
    run = order()
    host = processes.work(workers=2, CHECKPOINTS_LEASE_SECONDS="1")
    charged.wait()
    zombie = worker_pid(run)

    os.kill(zombie, signal.SIGSTOP)
    finished = reaches(run, "succeeded")
    charged.open()
    os.kill(zombie, signal.SIGCONT)

    until(lambda: "was taken from attempt 1" in host.log.read_text())
    assert provider.done() == STAGES
    assert provider.asked() == {"payment": 2, "reservation": 1, "notification": 1}
    assert (fresh(run).changed_at, fresh(run).steps_done) == (finished.changed_at, 3)


@pytest.mark.thorough
def test_a_busy_worker_keeps_its_run_past_many_leases(processes, provider):
    run = start("busy", input={"url": provider.page("a"), "seconds": 3})
    processes.work(workers=2, CHECKPOINTS_LEASE_SECONDS="1")

    until(lambda: fresh(run).step_name == "hold", "the step in hand to be shown")

    assert reaches(run, "succeeded").attempt == 1
    assert provider.asked() == {"a": 1}


@pytest.mark.thorough
def test_a_hung_step_is_ended_at_its_deadline_and_counts_as_a_try(processes, provider):
    provider.gate("a"), provider.gate("a")
    run = visits(provider, "a", timeout=0.5)
    processes.work()

    assert reaches(run, "failed").error == "it took longer than its limit of 0.5 s"
    assert provider.asked() == {"a": 2}
    control.resume(run.pk, "operator")
    reaches(run, "succeeded")


def test_a_hung_step_falls_back_once_its_tries_are_spent(processes, provider):
    provider.gate("a"), provider.gate("a")
    run = visits(provider, "a", timeout=0.5, fallback=True)
    processes.work()

    assert reaches(run, "succeeded").result == ["it took longer than its limit of 0.5 s"]


def test_code_between_steps_has_a_deadline_too(processes):
    run = start("hangs-between-steps")
    processes.work(CHECKPOINTS_STEP_SECONDS="1")

    assert "between steps took longer than its limit of 1 s" in reaches(run, "failed").error


def test_cancel_completes_while_a_step_hangs(processes, provider):
    hung = provider.gate("a")
    run = visits(provider, "a", "b", timeout=1)
    processes.work()
    hung.wait()

    assert control.cancel(run.pk, "operator").state == "cancelled"

    reaches(visits(provider, "c"), "succeeded")  # so the one worker was freed
    assert (fresh(run).state, provider.asked()) == ("cancelled", {"a": 1, "c": 1})


@pytest.mark.thorough
def test_a_run_that_keeps_killing_its_worker_fails_and_says_so(processes, provider):
    run = start("kills-its-worker", input={"url": provider.page("a")})
    processes.work()

    failed = reaches(run, "failed")

    assert "lost its worker 5 times" in failed.error
    assert "SIGKILL" in failed.error
    assert (failed.step_name, provider.asked()) == ("fatal", {"a": 5})


@pytest.mark.parametrize("fault", [{"poison": 777, "concurrency": 4}, {"hang_at": 777}])
@pytest.mark.thorough
def test_the_record_that_kills_or_hangs_a_shard_is_named(processes, tmp_path, fault):
    run = start("numbers", input={"log": str(tmp_path / "seen"), "count": 1000, **fault})
    processes.work("batch")

    failed = reaches(run, "failed")

    assert (failed.record, failed.records_done) == (777, 500)


@pytest.mark.thorough
def test_sigterm_to_the_group_hands_runs_back_at_a_checkpoint(processes, provider):
    second = provider.gate("b")
    run = visits(provider, "a", "b", "c")
    host = processes.work()
    second.wait()

    os.killpg(host.pid, signal.SIGTERM)
    until(lambda: "Stopping" in host.log.read_text())
    second.open()

    assert host.wait(20) == 0
    assert (fresh(run).state, fresh(run).steps_done) == ("queued", 2)
    assert not living(host.pid)
    assert not Worker.objects.exists()
    processes.work()
    reaches(run, "succeeded")
    assert provider.asked() == {"a": 1, "b": 1, "c": 1}


def test_a_shutdown_that_cannot_wait_is_not_held_against_the_run(processes, provider):
    hung = provider.gate("a")
    run = visits(provider, "a")
    host = processes.work(CHECKPOINTS_DRAIN_SECONDS="0.2")
    hung.wait()

    host.terminate()

    assert host.wait(20) == 0
    assert (fresh(run).state, fresh(run).crashes) == ("queued", 0)


@pytest.mark.thorough
def test_nothing_outlives_a_killed_supervisor(processes, provider):
    hung = provider.gate("a")
    visits(provider, "a")
    host = processes.work(workers=2)
    hung.wait()

    host.kill()

    until(lambda: not living(host.pid), "the orphans to exit")


@pytest.mark.thorough
def test_a_worker_that_holds_the_gil_does_not_outlive_a_killed_supervisor(processes, provider):
    start("busy", input={"url": provider.page("a"), "seconds": 600})
    host = processes.work()
    until(provider.asked, "the step to begin")

    host.kill()

    until(lambda: not living(host.pid), "the orphans to exit")


def test_a_long_run_gives_way_to_one_that_waits(processes, provider):
    pages = list(map(str, range(3000)))
    long = visits(provider, *pages)
    processes.work(CHECKPOINTS_SLICE_SECONDS="0")
    until(lambda: fresh(long).steps_done)

    reaches(visits(provider, "short"), "succeeded")

    control.cancel(long.pk, "operator")
    asked = [name for name, _ in provider.requests if name != "short"]
    assert asked == pages[: len(asked)] != pages


def test_a_night_never_takes_an_orders_worker(processes, provider, tmp_path):
    (tmp_path / "in.csv").write_text("country\nUK\n")
    night, run = start("enrichment", file=tmp_path / "in.csv"), order()
    processes.work("default")

    reaches(run, "succeeded")

    assert fresh(night).state == "queued"


def test_doubled_and_unreadable_wake_ups_are_harmless(processes, provider):
    run = order()
    tasks.wake("default", 5)
    processes.work(workers=3, CHECKPOINTS_SECRET_KEY="not the key that signed those")
    reaches(run, "succeeded")
    until(lambda: not OrmQ.objects.filter(key="checkpoints:default").exists())

    second = order(order_id="1043")
    reaches(second, "succeeded")
    assert provider.asked() == dict.fromkeys(STAGES, 2)


def test_many_runs_for_the_same_orders_on_two_hosts_do_each_effect_once(processes, provider):
    provider.dedupes = False
    runs = [order(order_id=str(number // 3)) for number in range(30)]
    processes.work(workers=2), processes.work(workers=2)

    for run in runs:
        reaches(run, "succeeded")

    assert provider.asked() == dict.fromkeys(STAGES, 10)


def test_cancel_during_the_payment_records_the_charge_and_does_no_more(
    processes, provider, operator
):
    charged = provider.gate("payment", after=True)
    run = order()
    processes.work()
    charged.wait()

    control.cancel(run.pk, "operator")
    charged.open()

    until(lambda: Entry.objects.get().confirmation_id == provider.ids()["payment"])
    reaches(visits(provider, "after"), "succeeded")
    assert (fresh(run).state, provider.done()) == ("cancelled", ["payment"])
    assert "Needs a refund: the customer was charged $84.20" in operator.get("/").text


@pytest.mark.thorough
def test_with_every_worker_dead_the_pages_say_so(processes, provider, operator):
    hung = provider.gate("a")
    run = visits(provider, "a")
    host = processes.work(CHECKPOINTS_LEASE_SECONDS="0.5")
    hung.wait()
    worker_pid(run)
    assert "No workers are running" not in operator.get("/").text

    processes.kill_host(host)

    until(lambda: "Stalled" in operator.get(run.get_absolute_url()).text)
    until(lambda: "No workers are running" in operator.get("/").text)
    assert "Stalled" in operator.get("/").text


def test_a_confirmation_waits_out_a_database_crash(only_postgres, processes, provider):
    provider.dedupes = False
    charged = provider.gate("payment", after=True)
    run = order()
    host = processes.work(CHECKPOINTS_PAYMENT_DEDUPES_SECONDS="0")
    charged.wait()

    only_postgres.crash()
    charged.open()
    until(lambda: "Waiting for the database" in host.log.read_text())
    only_postgres.start()
    connection.close()

    assert reaches(run, "succeeded").result == provider.ids()
    assert provider.asked() == dict.fromkeys(STAGES, 1)


def test_a_worker_frozen_while_it_holds_a_lock_is_killed(processes, provider, tmp_path):
    marker = tmp_path / "frozen once"
    run = start("freezes-in-a-commit", input={"marker": str(marker)})
    processes.work(CHECKPOINTS_LEASE_SECONDS="1")

    assert reaches(run, "succeeded").attempt == 2


@pytest.mark.thorough
def test_a_lookup_a_send_or_a_fallback_that_always_hangs_does_not_go_round_for_ever(processes):
    runs = [start("always-overruns", input={"where": at}) for at in ("lookup", "send", "fallback")]
    processes.work(workers=3)

    assert [reaches(run, "failed").attempt for run in runs] == [6, 2, 6]


def test_a_killed_workers_programs_die_before_its_run_goes_on(processes, provider):
    hung = provider.gate("a")
    run = start("starts-a-program", input={"url": provider.page("a")})
    host = processes.work()
    hung.wait()
    assert len(living(host.pid)) == 7  # supervisor, keeper, scheduler, 2 workers, shell, program

    os.kill(worker_pid(run), signal.SIGKILL)

    reaches(run, "succeeded")
    assert len(living(host.pid)) == 5


def test_a_host_that_freezes_while_it_renews_a_lease_loses_the_run(only_postgres, settings):
    def freeze(execute, statement, *rest):
        result = execute(statement, *rest)
        if statement.startswith("UPDATE"):
            frozen.set()
            thawed.wait(30)
        return result

    def renew():
        with suppress(Error), connection.execute_wrapper(freeze):
            leases.renew([held.worker])
        connection.close()

    settings.CHECKPOINTS_LEASE_SECONDS = 0.5
    run, held, frozen, thawed = order(), claim(), threading.Event(), threading.Event()
    settings.CHECKPOINTS_LEASE_SECONDS = 1  # so that it is worth renewing
    (keeper := threading.Thread(target=renew)).start()
    assert frozen.wait(10)

    until(lambda: leases.reap_expired() or fresh(run).state == "queued", seconds=10)
    thawed.set()
    keeper.join()
