"""Batches in real workers that are killed, frozen or overrun."""

import os
import signal
from collections import Counter

import pytest
from django.contrib.auth.models import User
from django.db import transaction

from runs.engine import start
from runs.engine.batches.outputs import Export
from runs.operations import control
from tests.crash import batch_agents  # noqa: F401
from tests.support.processes import kill_worker
from tests.support.waiting import reaches, until

pytestmark = [pytest.mark.thorough, pytest.mark.both_databases]


@pytest.fixture(autouse=True)
def _agents(processes):
    processes.env["CHECKPOINTS_AGENTS"] = "tests.crash.batch_agents"


def make_users(keys):
    User.objects.bulk_create(User(pk=pk, username=str(pk)) for pk in keys)


def test_two_hosts_share_a_night_through_kills_and_a_freeze(processes, tmp_path):
    make_users(range(100, 500))
    (log := tmp_path / "calls").touch()

    def calls():
        return Counter(map(int, log.read_text().split()))

    def go_to(place):
        for at in range(place):
            (tmp_path / f"past {at}").touch()

    def host(workers):
        queues = ("--queue", "default", "--queue", "batch")
        return processes.spawn("work", *queues, "--workers", workers, CHECKPOINTS_LEASE_SECONDS="4")

    def all_reach(place):
        go_to(place)
        wanted = {100 * each + place for each in (1, 2, 3, 4)}
        until(lambda: wanted <= set(calls()), f"every range to reach {place}", 60, 0.05)

    run = start("counts-saves", input={"folder": str(tmp_path)})
    frozen, killed = host(2), host(2)
    all_reach(15)
    kill_worker(run.ranges.first())
    all_reach(35)
    with transaction.atomic():  # so that it is not frozen with SQLite's one write lock
        os.killpg(frozen.pid, signal.SIGSTOP)
    host(4)
    all_reach(55)
    os.killpg(frozen.pid, signal.SIGCONT)
    processes.kill_host(killed)
    go_to(100)

    run = reaches(run, "succeeded", 60)
    assert run.result == run.records_done == 400
    assert set(User.objects.values_list("last_name", flat=True)) == {"|"}
    assert [row["pk"] for row in Export(run).rows()] == list(range(100, 500))
    lost = run.events.filter(kind="crashed").count()
    assert lost >= 5
    assert len({pk // 10 for pk, times in calls().items() if times > 1}) <= lost
    assert calls().total() - 400 <= 10 * lost


@pytest.mark.parametrize(
    ("fault", "reason", "workers", "rows"),
    [
        ("hang", "timed_out", 1, False),
        ("hang", "timed_out", 2, True),
        ("kill", "crashed", 1, True),
        ("kill", "crashed", 2, False),
    ],
)
def test_a_bulk_call_that_one_record_hangs_or_kills_names_it(
    processes, fault, reason, workers, rows
):
    make_users(range(1, 17))
    run = start("bulk", input={"fault": fault, "workers": workers, "rows": rows})
    processes.work("batch")

    run = reaches(run, "failed", 60)
    assert (run.reason, run.record) == (reason, 14), run.error

    control.set_aside(run.pk, 14, "ana")
    assert reaches(run, "succeeded").result == 15
    assert [row["record_number"] for row in Export(run, rejected=True).rows()] == [14]


def test_a_save_that_overruns_says_so(processes):
    run = start("bulk", input={"fault": "save", "workers": 1})
    processes.work("batch", CHECKPOINTS_LEASE_SECONDS="4")

    run = reaches(run, "failed", 60)
    assert (run.reason, run.record) == ("timed_out", None)
    assert "saving the shard took too long" in run.error


def test_threaded_ranges_share_a_limit_through_a_pause(processes, tmp_path):
    make_users(range(1, 65))
    (log := tmp_path / "calls").touch()
    run = start("paced", input={"folder": str(tmp_path)})
    processes.work("batch")
    until(lambda: len(log.read_text().split()) > 5, "some calls")
    control.pause(run.pk, "ana")
    reaches(run, "paused")
    control.resume(run.pk, "ana")

    assert reaches(run, "succeeded", 60).result == 64
    assert set(User.objects.values_list("last_name", flat=True)) == {"|"}
    assert [row["pk"] for row in Export(run).rows()] == list(range(1, 65))
    times = sorted(map(float, log.read_text().split()))
    assert len(times) == 32
    assert min(late - early for early, late in zip(times, times[5:], strict=False)) > 1
