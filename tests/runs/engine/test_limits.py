"""A `Limit` spaces calls, parks the runs that would wait long, and brings them back in order."""

import threading
import time
from datetime import timedelta
from functools import partial
from itertools import pairwise

import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.db.models import F

from ledger import holds
from ledger.actions import action
from ledger.base import clock
from ledger.models import Entry
from runs.engine import Limit, agent, start
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from runs.models.rates import Place, Rate
from runs.models.run import NEVER
from runs.operations import control
from runs.workers.periodic import Rota, jobs_by_process
from tests.support.inline import claim, drain, finish, ran, resumed, started
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")

HOURLY = Limit("api", 1, per=3600)


def gaps(times):
    return [after - before for before, after in pairwise(sorted(times))]


def let_pass(**duration):
    by = timedelta(**duration)
    skip(**duration)
    Rate.objects.update(gate=F("gate") - by)
    Place.objects.update(called_for=F("called_for") - by)


def next_hour():
    let_pass(minutes=63)
    drain()


def do_the_chores():
    rota = Rota(jobs_by_process()["scheduler"])
    for _ in range(len(rota.chores)):
        rota.take_turn()
        if rota.due > time.monotonic():
            return


def callers(count, limit, calls, name="caller", **options):
    @agent(name, **options)
    def caller(run):
        run.step("call", calls.append, run.key, limit=limit)

    return [start(name, key=f"{number}") for number in range(count)]


def parked(count, limit, calls, **options):
    """As if others had taken the next minute's calls."""
    soon = clock.now() + timedelta(minutes=1)
    Rate.objects.get_or_create(name="api", gate=soon, gap=timedelta(seconds=1 / limit.count))
    runs = callers(count, limit, calls, **options)
    drain()
    return runs


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("", 1), "name"),
        ((20, 1), "name"),
        (("a", 0), "count"),
        (("a", 0.5), "count"),
        (("a", True), "count"),
        (("a", 1, 0), "per"),
        (("a", 1, "1"), "per"),
        (("a", 1, float("nan")), "per"),
    ],
)
def test_a_bad_argument_is_named(arguments, named):
    with pytest.raises(ValueError, match=f"{named} must"):
        Limit(*arguments)


def test_an_action_takes_only_a_limit():
    with pytest.raises(TypeError, match="limit must be a Limit"):
        action("thing", limit=20)


def test_short_waits_space_the_calls_within_one_attempt():
    limit = Limit("api", 20)
    run = ran(lambda run: [run.step(name, time.monotonic, limit=limit) for name in "abcdef"])

    assert run.attempt == 1
    assert run.result[-1] - run.result[0] > 0.21


def test_callers_that_race_share_the_rate():
    times, limit = [], Limit("api", 10, per=0.2)
    agent("racer")(lambda run: run.step("a", lambda: times.append(time.monotonic()), limit=limit))
    claims = [start("racer") and claim() for _ in range(24)]

    def work(claimed):
        for each in claimed:
            execute(each, Watch())
        connection.close()

    threads = [threading.Thread(target=work, args=[claims[first::6]]) for first in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert len(times) == 24
    assert all(later - first > 0.2 for first, later in zip(times, times[12:], strict=False))


def test_a_long_wait_is_a_row_that_names_the_limit_and_the_line_keeps_its_order():
    calls = []
    runs = callers(5, HOURLY, calls, retries=0)
    drain()
    assert (fresh(runs[1]).reason, fresh(runs[1]).error) == (
        "limit",
        "it is in line for the limit 'api' of 1 call an hour",
    )

    for hour in range(1, 5):
        assert len(calls) == hour
        let_pass(minutes=63)
        Run.objects.filter(pk=start("caller", key=f"new {hour}").pk).update(
            due_at=clock.now() - timedelta(days=1)
        )
        drain()
    assert calls == list("01234")
    assert [fresh(run).attempt for run in runs] == [1, 2, 2, 2, 2]


def test_after_workers_were_down_there_is_no_burst_and_no_herd():
    calls = []
    callers(20, HOURLY, calls)
    drain()
    let_pass(days=7)

    assert Run.objects.filter(due_at__lte=clock.now()).count() == 2
    drain()
    assert calls == ["0", "1"]


def test_the_line_closes_up_when_its_front_is_cancelled():
    calls = []
    *cancelled, last = parked(8, Limit("api", 1), calls)
    assert fresh(last).due_at == NEVER
    for run in cancelled:
        control.cancel(run.pk, "operator")
    let_pass(seconds=61)
    do_the_chores()
    drain()

    assert calls == ["7"]


def test_runs_with_no_worker_do_not_hold_up_the_line():
    calls = []
    *stuck, _ = parked(3, Limit("api", 1), calls)
    Run.objects.filter(pk__in=[run.pk for run in stuck]).update(queue="nobody's")
    let_pass(seconds=70)
    do_the_chores()
    drain()

    assert calls == ["2"]


def test_a_backlog_of_newcomers_does_not_starve_the_line(monkeypatch):
    monkeypatch.setattr("runs.engine.lines.NO_SHOW", timedelta(minutes=5))  # however slow this is
    calls, limit = [], Limit("api", 100)
    parked(3, limit, calls)
    let_pass(seconds=61)
    callers(20, limit, calls, name="newcomer")
    Run.objects.filter(agent="newcomer").update(due_at=clock.now() - timedelta(seconds=5))
    Run.objects.filter(agent="caller").update(created_at=clock.now() - timedelta(minutes=1))
    for _ in range(10):
        execute(claim(), Watch())

    assert Run.objects.filter(agent="caller", state="succeeded").count() == 3
    assert Run.objects.filter(agent="newcomer", state="queued").count() >= 10


def test_pause_then_resume_neither_shortens_the_wait_nor_loses_the_place():
    calls = []
    runs = callers(4, HOURLY, calls)
    drain()
    due_at = fresh(runs[1]).due_at
    control.pause(runs[1].pk, "operator")
    finish(start("caller", key="later"))

    assert (resumed(runs[1]).due_at, calls) == (due_at, ["0"])
    next_hour()
    assert calls == ["0", "1"]


def test_each_declaration_of_a_name_leaves_its_own_gap():
    limits = {"a": Limit("api", 100), "b": HOURLY, "c": Limit("api", 100)}
    run = ran(lambda run: [run.step(name, int, limit=each) for name, each in limits.items()])

    assert (run.reason, run.steps_done) == ("limit", 2)


@pytest.mark.parametrize("why", ["shutdown", "pause", "cancel"])
def test_a_short_wait_gives_way_at_once(why):
    calls, limit = [], Limit("api", 1)
    run = started(lambda run: [run.step(name, calls.append, 1, limit=limit) for name in "ab"])

    class Interrupting(Watch):
        def enter_engine(self):
            if time.monotonic() > began + 0.25 and calls == [1]:
                calls.append(why)
                getattr(control, why, print)(run.pk, "operator")

        def stopping(self):
            return "shutdown" in calls

    began = time.monotonic()
    execute(claim(), Interrupting())

    assert calls == [1, why]


def test_a_lookup_and_an_undo_each_take_a_place():
    calls = []

    @action("thing", limit=HOURLY)
    def thing(call):
        raise OSError("lost")

    thing.lookup(lambda call: calls.append("lookup") or "id")
    thing.undo(lambda call, confirmation_id: calls.append("undo") or "back")
    run = ran(lambda run: run.undo(run.effect(thing, "1")).confirmation_id)

    for expected in ([], ["lookup"]):
        assert (fresh(run).reason, calls) == ("limit", expected)
        next_hour()
    assert (fresh(run).result, calls) == ("back", ["lookup", "undo"])


def test_a_lookup_and_its_resend_are_spaced_and_never_parted():
    times = []

    @action("thing", limit=Limit("api", 1, per=1.1), dedupes_for=3600)
    def thing(call):
        times.append(time.monotonic())
        if len(times) == 1:
            raise OSError("lost")
        return "id"

    thing.lookup(lambda call: times.append(time.monotonic()))
    run = started(lambda run: run.effect(thing, "1").confirmation_id)
    execute(claim(), Watch())
    let_pass(seconds=2)

    assert finish(run).result == "id"
    assert gaps(times)[1] > 1


def test_no_intent_is_committed_before_its_place():
    thing = action("thing", limit=HOURLY)(lambda call: "id")
    run = ran(lambda run: [run.effect(thing, subject).confirmation_id for subject in "12"])

    assert (run.reason, Entry.objects.get().subject) == ("limit", "1")
    next_hour()
    assert fresh(run).result == ["id", "id"]


def test_an_effect_that_is_already_made_or_is_held_takes_no_place():
    thing = action("thing", limit=HOURLY)(lambda call: "id")
    runs = [ran(lambda run: run.effect(thing, "1").confirmation_id) for _ in range(2)]
    holds.hold("thing", "admin")

    assert [run.result for run in runs] == ["id", "id"]
    assert ran(lambda run: run.effect(thing, "2").confirmation_id).reason == "hold"


def test_parallel_calls_each_take_a_place():
    calls = []
    work = {name: partial(calls.append, name) for name in "abc"}
    run = ran(lambda run: run.parallel(work, limit=HOURLY))

    assert (run.reason, calls) == ("limit", ["a"])
    next_hour()
    next_hour()
    assert (fresh(run).state, calls) == ("succeeded", list("abc"))


def test_a_send_that_a_slow_commit_made_late_does_not_bunch_with_the_next():
    times = []
    thing = action("thing", limit=Limit("api", 5))(lambda call: times.append(time.monotonic()) or 1)

    def slowly(execute, sql, *rest):
        if "INSERT INTO ledger_send" in sql and not times:
            time.sleep(0.3)
        return execute(sql, *rest)

    with connection.execute_wrapper(slowly):
        ran(lambda run: [run.effect(thing, subject).confirmation_id for subject in "12"])

    assert gaps(times)[0] > 0.15


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("rows", [False, True])
def test_a_batch_keeps_its_half_done_shard_when_it_parks(rows, concurrency):
    calls, names = [], list("abc")
    Group.objects.bulk_create(Group(name=f"of {name}") for name in names)
    source = Group.objects.filter(name__startswith="of ") if rows else names

    def work(record):
        calls.append(str(record)[-1])
        return {}

    run = ran(lambda run: run.shards("a", source, work, concurrency=concurrency, limit=HOURLY).done)
    assert (run.reason, run.records_done) == ("limit", 1)
    next_hour()
    next_hour()

    assert (fresh(run).result, calls) == (3, names)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_batch_spaces_its_calls_and_no_record_is_charged_for_the_wait(concurrency):
    times, charged, limit = [], [], Limit("api", 10)

    class Timing(Watch):
        since = None

        def at_record(self, number):
            self.since = time.monotonic()

    def work(record):
        times.append(time.monotonic())
        charged.append(times[-1] - watch.since)
        return {}

    started(lambda run: run.shards("a", range(5), work, concurrency=concurrency, limit=limit).done)
    execute(claim(), watch := Timing())

    assert times[4] - times[0] > 0.34
    assert sorted(charged)[2] < 0.05
