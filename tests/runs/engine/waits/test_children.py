from datetime import timedelta

import pytest
from django.db import connection

from runs.engine import Fatal, agent, endings, send_signal, start
from runs.engine.errors import NotPossible
from runs.engine.waits import children, followers
from runs.models import Run
from runs.operations import control, follow_ups, retention
from tests.support.inline import drain, finish, ran, resumed
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def broken(database):
    """The customers whose bill fails. One below zero waits for a signal first."""
    broken = set()

    @agent("bill")
    def bill(run, customer: int):
        if customer < 0:
            run.wait("go")
        if customer in broken:
            raise Fatal("no such card")
        return customer * 10

    return broken


def billing(*customers, **options):
    def parent(run):
        inputs = ({"customer": each} for each in customers)
        ends = run.children("bill", "bill", inputs, **{"key": "{customer}-june"} | options)
        return [[end.key, end.state, end.result, end.error] for end in ends]

    return ran(parent)


def child(customer):
    return Run.objects.filter(key=f"{customer}-june").latest("pk")


def states():
    return list(Run.objects.filter(agent="bill").order_by("pk").values_list("state", flat=True))


def test_ends_come_in_the_order_of_the_inputs(broken):
    parent = billing(-1, 2)
    assert (parent.state, parent.reason) == ("waiting", "children")
    send_signal(child(-1), "go")
    parent = finish(parent)
    assert parent.result == [["-1-june", "succeeded", -10, None], ["2-june", "succeeded", 20, None]]
    assert (parent.attempt, billing().result) == (2, [])


def test_a_failed_child_holds_its_parent_until_it_is_resumed_or_cancelled(broken):
    broken |= {1, 2}
    parent = billing(1, 2)
    broken.clear()
    resumed(child(1))
    assert fresh(parent).state == "waiting"
    control.cancel(child(2).pk, "operator")
    assert [end[1] for end in finish(parent).result] == ["succeeded", "cancelled"]


def test_a_stopped_child_can_be_returned_as_it_stands_and_a_replay_sees_the_same(broken):
    broken.add(1)

    def parent(run):
        (end,) = run.children("bill", "bill", [{"customer": 1}], wait_for_stopped=False)
        run.wait("go")
        return [str(end.id), end.state, end.error]

    run, failed = ran(parent), Run.objects.get(agent="bill")
    broken.clear()
    assert resumed(failed).state == "succeeded"
    send_signal(run, "go")
    assert finish(run).result == [str(failed.pk), "failed", "no such card"]


def test_concurrency_lets_the_next_in_as_one_ends_or_fails(broken):
    broken.add(-2)
    parent = billing(-1, -2, -3, -4, concurrency=2)

    def begun():
        drain()
        return [customer for customer in (-1, -2, -3, -4) if child(customer).steps.exists()]

    control.pause(child(-4).pk, "operator")
    control.resume(child(-4).pk, "operator")
    assert begun() == [-1, -2]
    send_signal(child(-2), "go")
    assert begun() == [-1, -2, -3]
    control.cancel(child(-1).pk, "operator")
    assert begun() == [-1, -2, -3, -4]
    assert fresh(parent).state == "waiting"


def test_a_run_that_had_the_key_is_waited_for_but_not_paused_or_cancelled(broken):
    other = finish(start("bill", key="-1-june", input={"customer": -1}))
    first, second = billing(-1, -2), billing(-1)
    control.pause(first.pk, "operator")
    assert states() == ["waiting", "paused"]
    control.cancel(first.pk, "operator")
    assert states() == ["waiting", "cancelled"]
    send_signal(other, "go")
    assert finish(second).result == [["-1-june", "succeeded", -10, None]]


def test_resume_lifts_only_the_pauses_that_the_parents_pause_made(broken):
    broken.add(4)
    parent = billing(-1, -2, -3, 4)
    control.pause(child(-1).pk, "before")
    control.pause(parent.pk, "operator")
    control.pause(child(-2).pk, "after")
    assert child(4).pause_requested
    resumed(parent)
    assert states() == ["paused", "paused", "waiting", "failed"]
    assert not child(4).pause_requested


def test_cancel_stops_every_descendant_at_once_and_then_cancels_each(broken, monkeypatch):
    monkeypatch.setattr(control, "CHILDREN_AT_A_TIME", 1)

    @agent("region")
    def region(run, first: int):
        run.children("bill", "bill", [{"customer": first}, {"customer": first - 1}])

    top = ran(lambda run: run.children("all", "region", [{"first": -1}, {"first": -3}]))
    control.cancel(top.pk, "olga")
    assert not Run.objects.filter(state__in=["queued", "waiting"])
    while Run.objects.filter(follow_up_due=True):
        list(follow_ups.follow_up_stopped())
    assert list(Run.objects.values_list("state", flat=True)) == ["cancelled"] * 7
    assert Run.objects.latest("pk").events.get(kind="cancelled").by == "olga (with its parent)"


def test_a_crash_just_after_the_last_childs_end_loses_no_wake_up(broken, monkeypatch):
    monkeypatch.setattr(endings, "follow_up_on_commit", lambda run_id: None)
    parent = billing(1, 2, concurrency=1)
    for left in (["succeeded", "waiting"], ["succeeded", "succeeded"]):
        assert (finish(parent).state, states()) == ("waiting", left)
        list(follow_ups.follow_up_stopped())
    assert finish(parent).state == "succeeded"
    assert not Run.objects.filter(follow_up_due=True)


def test_a_child_that_ends_as_its_parent_parks_wakes_it(broken):
    def parent(run):
        try:
            return run.children("bill", "bill", [{"customer": 1}])[0].result
        finally:
            drain()

    assert ran(parent).result == 10


@pytest.mark.parametrize(
    ("customers", "options", "cause"),
    [
        ((1, "two"), {}, "inputs[1]: Bad input for bill: customer"),
        ((1, 2, 1), {}, "inputs[0] and inputs[2] have one key, '1-june'"),
        ((1,), {"key": "{client}"}, "The key '{client}' doesn't fit it"),
        ((1, 9), {}, "'9-june' belongs to run"),
        ((1, 2, 3, 4), {}, "3 children at most"),
    ],
)
def test_a_bad_call_starts_no_child(broken, monkeypatch, customers, options, cause):
    monkeypatch.setattr(children, "MAX_CHILDREN", 3)
    start("bill", key="9-june", input={"customer": 10})
    parent = billing(*customers, **options)
    assert (parent.state, parent.reason, len(states())) == ("failed", "bad_input", 1)
    assert cause in parent.error


@pytest.mark.parametrize(
    ("options", "key", "cause", "runs"),
    [
        ({}, "{side}", "The key '0' belongs to nest 0, which waits for this run", 2),
        ({"one_at_a_time": "{side}"}, None, "would need the turn for '0', held by nest 0", 2),
        ({}, None, "nested 20 deep at most", 21),
    ],
)
def test_a_family_that_could_never_end_is_refused(options, key, cause, runs):
    @agent("nest", **options)
    def nest(run, side: int):
        run.children("inner", "nest", [{"side": 1 - side}], key=key)

    finish(start("nest", key="0", input={"side": 0}))
    assert cause in Run.objects.get(state="failed").error
    assert Run.objects.count() == runs


def test_children_are_kept_as_long_as_their_parent(broken):
    parent = billing(1, -2)

    def pruned():
        list(follow_ups.follow_up_stopped())
        list(retention.pruning(timedelta(microseconds=1) / timedelta(days=1)))
        return Run.objects.count()

    assert pruned() == 3
    send_signal(child(-2), "go")
    finish(parent)
    assert pruned() == 0


@pytest.mark.parametrize("nested", [False, True])
def test_a_child_that_is_being_cancelled_is_neither_resumed_nor_taken_by_a_new_parent(
    broken, monkeypatch, nested
):
    @agent("region")
    def region(run):
        run.children("bill", "bill", [{"customer": -1}], key="{customer}-june")

    first = ran(lambda run: run.children("all", "region", [{}])) if nested else billing(-1)
    doomed = control.pause(child(-1).pk, "operator")
    with monkeypatch.context() as patched:  # as for those after the first batch
        patched.setattr(control, "cancel_children", lambda parent_id: True)
        control.cancel(first.pk, "operator")
    with pytest.raises(NotPossible, match="being cancelled"):
        control.resume(doomed.pk, "operator")
    second = billing(-1)
    while Run.objects.filter(follow_up_due=True):
        list(follow_ups.follow_up_stopped())
    skip(minutes=1)
    drain()
    send_signal(child(-1), "go")
    assert finish(second).result == [["-1-june", "succeeded", -10, None]]


@pytest.mark.only_sqlite  # It counts SQLite's instructions.
def test_a_childs_end_does_not_read_the_siblings_that_have_failed(broken):
    def work_after(failures):
        broken.update(customers := range(failures * 10, failures * 11))
        billing(-failures, *customers, wait_for_stopped=False)
        list(follow_ups.follow_up_stopped())
        work, last = [], child(customers[-1])
        connection.connection.set_progress_handler(lambda: work.append(1), 10)
        followers.follow_up_on_commit(last.pk)
        connection.connection.set_progress_handler(None, 0)
        return len(work)

    assert work_after(2) + 10 > work_after(30)


def test_held_children_go_on_after_their_step_is_released_and_their_parent_succeeds(broken):
    inputs = [{"customer": -1}, {"customer": 2}]
    code = [lambda run: run.children("bill", "bill", inputs, key="{customer}-june", concurrency=1)]
    parent = ran(lambda run: [each(run) for each in code])
    code.clear()
    control.pause(parent.pk, "operator")
    parent.steps.update(state="released")
    assert resumed(parent).state == "succeeded"
    list(retention.pruning(timedelta(microseconds=1) / timedelta(days=1)))
    send_signal(child(-1), "go")
    assert finish(child(2)).state == "succeeded"


def test_a_child_that_waits_for_a_sibling_lends_it_its_place():
    @agent("link")
    def link(run, number: int):
        if number == 3:
            return 0
        return run.children("next", "link", [{"number": number + 1}], key="{number}")[0].result + 1

    inputs = [{"number": number} for number in (1, 2, 3)]

    def chain(run):
        return [
            end.result for end in run.children("all", "link", inputs, key="{number}", concurrency=1)
        ]

    assert ran(chain).result == [2, 1, 0]


def test_an_outage_just_after_a_childs_end_logs_no_traceback(
    broken, only_postgres, monkeypatch, caplog
):
    def cut_off(*_):
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    with monkeypatch.context() as outage:
        outage.setattr(followers, "_attend", cut_off)
        parent = billing(1)
    list(follow_ups.follow_up_stopped())
    assert finish(parent).state == "succeeded"
    assert not [each for each in caplog.records if each.exc_info]
