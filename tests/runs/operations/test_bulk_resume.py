from datetime import timedelta

import pytest

from ledger import amendments
from ledger.base import clock
from runs.engine import Fatal, RetryLater, agent, start
from runs.engine.errors import AlreadyDone
from runs.models import BulkResume, Run
from runs.operations import bulk_resume
from runs.status.bulk_resume import bulk_status
from runs.status.groups import Group
from runs.status.run import run_status
from tests.support.inline import STAGES, drain, finish, order, ran
from tests.support.ledger_pages import entry_of
from tests.support.provider import DROP
from tests.support.threads import at_once

GROUP = Group("fulfillment", "payment")


@pytest.fixture
def outage(database, provider):
    """One order that is declined, one in doubt, and twenty that are safe."""
    for faults in ([402], [DROP, 401, 401, 401], *[[429] * 4] * 20):
        provider.fail("payment", *faults)
        order(order_id=str(Run.objects.count()))
        drain()


@pytest.fixture
def tick(monkeypatch):
    real, moved = clock.now, [timedelta()]

    def later(seconds=1, work=True):
        moved[0] += timedelta(seconds=seconds)
        with monkeypatch.context() as patched:
            patched.setattr(clock, "now", lambda: real() + moved[0])
            bulk_resume.advance_bulk_resumes()
        if work:
            Run.objects.exclude(due_at=None).update(due_at=real())
            drain()
        return BulkResume.objects.latest("pk")

    return later


def test_an_outage_is_one_group_that_is_split_by_risk(outage, operator):
    home = operator.get("/").text.partition('id="batches"')[0].partition("<main>")[2]
    assert "22 orders stopped at payment" in home
    assert "20 safe to resume, 1 in doubt, 1 declined." in home
    assert "Most often: The payment was not sent: the provider answered 429" in home
    assert "Order " not in home
    assert operator.get(GROUP.path + "&risk=doubt").text.count('<li class="row failed">') == 1


def test_five_are_tried_and_then_all_the_safe_ones_and_no_others(outage, provider, tick):
    bulk_resume.begin(GROUP, "safe", "operator", per_minute=600, most=5)
    assert (tick().resumed, tick().state) == (5, "done")

    bulk_resume.begin(GROUP, "safe", "operator", per_minute=600)
    assert [tick().resumed for _ in range(2)] == [10, 15]

    assert (tick().state, provider.done().count("notification")) == ("done", 20)
    assert GROUP.counted().risks == {"doubt": 1, "declined": 1}


def test_it_keeps_its_pace_and_does_not_burst_after_a_gap(outage, tick):
    bulk_resume.begin(GROUP, "safe", "operator", per_minute=1)
    assert [tick(seconds).resumed for seconds in (0, 30, 30, 3600)] == [1, 1, 2, 3]


def test_it_resumes_no_more_while_ten_are_unfinished_and_can_be_stopped(outage, tick):
    bulk_resume.begin(GROUP, "safe", "operator", per_minute=2400)
    assert [tick(work=False).resumed for _ in range(2)] == [10, 10]
    bulk_resume.stop(GROUP, "operator")
    tick()
    assert (tick().resumed, tick().detail) == (10, "Stopped by operator.")


def test_it_halts_when_the_failures_return(outage, provider, tick):
    provider.fail("payment", *[429] * 400)
    bulk_resume.begin(GROUP, "safe", "operator", per_minute=60)
    ended = [tick() for _ in range(6)][-1]
    assert (ended.get_state_display(), ended.resumed) == ("Halted", 3)


@pytest.mark.both_databases
def test_two_people_and_two_hosts_resume_each_run_once(outage):
    begun = at_once(3, lambda: bulk_resume.begin(GROUP, "safe", "operator", per_minute=60))
    assert sum(isinstance(each, AlreadyDone) for each in begun) == 2
    assert at_once(3, bulk_resume.advance_bulk_resumes) == [None] * 3
    assert BulkResume.objects.get().resumed == Run.objects.filter(state="queued").count() > 0


def test_doubt_is_settled_in_bulk_without_a_second_charge(outage, provider, tick):
    bulk_resume.begin(GROUP, "doubt", "operator", per_minute=60)
    assert (tick().resumed, provider.done()) == (1, STAGES)


def test_a_run_whose_payment_was_amended_says_so_and_is_left_out(database, provider):
    provider.fail("reservation", *[429] * 4)
    run, group = finish(order()), Group("fulfillment", "reservation")
    amendments.amend(entry_of().pk, entry_of().version, "again", by="admin", reason="Refunded")

    assert run_status(run).preview.sentence.startswith(
        "Sends payment of $84.20 again, as amended. Tries"
    )
    assert not bulk_resume.resumable(group, "safe").exists()
    bulk_resume.reclassify_amended()
    assert (group.counted().risks, bulk_resume.resumable(group, "doubt").count()) == (
        {"doubt": 1},
        0,
    )


def test_a_run_that_halted_for_a_person_is_not_resumed_in_bulk(database):
    assert ran(lambda run: run.halt("approval", "it needs a look")).risk == "declined"


def stopped_before(then, count, still_failing=()):
    """Runs that have failed at their first step, and call `then` once they are resumed."""
    failing = set(range(count))

    def first(number):
        if number in failing:
            raise Fatal("it is down")

    agent("two-steps")(lambda run, number: [run.step("first", first, number), then(run)])
    for number in range(count):
        start("two-steps", input={"number": number})
    drain()
    failing.intersection_update(still_failing)
    bulk_resume.begin(Group("two-steps", "first"), "safe", "operator", per_minute=2400)


def after_rounds(tick, rounds):
    for _ in range(rounds):
        bulk = tick(work=False)
        Run.objects.filter(state="queued").update(due_at=clock.now())
        drain()
    return bulk, bulk_status(bulk, clock.now(), unattended=False).outcomes


@pytest.mark.parametrize("then", [lambda run: run.sleep("rest", 3600), lambda run: run.wait("go")])
def test_a_run_that_sleeps_or_waits_for_a_signal_frees_its_place(database, tick, then):
    stopped_before(then, 12)
    bulk, outcomes = after_rounds(tick, 3)
    assert bulk.state == "done"
    assert outcomes == "0 succeeded, 12 waiting for a time, a signal or an answer"


def test_a_run_that_waits_to_try_again_keeps_its_place(database, tick):
    def busy():
        raise RetryLater("it is busy", 3600)

    stopped_before(lambda run: run.step("second", busy), 12)
    bulk, outcomes = after_rounds(tick, 3)
    assert (bulk.state, outcomes) == ("running", "0 succeeded, 10 still going")


def test_a_few_failures_among_many_that_went_to_sleep_do_not_halt_it(database, tick):
    stopped_before(lambda run: run.sleep("rest", 3600), 32, still_failing=(0, 15, 29))
    assert after_rounds(tick, 5)[0].state == "done"
