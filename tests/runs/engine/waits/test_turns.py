from datetime import UTC, datetime, timedelta

import pytest

from runs.engine import InvalidInput, agent, endings, send_signal, start
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from runs.operations import control, follow_ups
from tests.support.inline import claim, drain
from tests.support.threads import at_once
from tests.support.time import skip
from tests.support.waiting import fresh


@pytest.fixture
def begun(database):
    """The keys of the runs that have begun. Each then waits to be told whether to fail."""
    begun = []

    @agent("top-up", one_at_a_time="{customer}")
    def top_up(run, customer: str):
        run.step("begin", begun.append, run.key)
        if run.wait("fail"):
            run.halt("halt", "told to")

    return begun


def top_ups(keys, customer="ana", **options):
    return [start("top-up", key=key, input={"customer": customer}, **options) for key in keys]


def end(run, fail=False):
    send_signal(run, "fail", fail)
    drain()


def test_runs_with_one_value_go_one_at_a_time_in_order_however_they_are_claimed(begun):
    a, b, _ = top_ups("abc")
    top_ups("x", "ben")
    for each in reversed([claim() for _ in range(4)]):
        execute(each, Watch())
    assert (begun, fresh(b).reason) == (["x", "a"], "turn")
    end(a)
    end(b)
    assert begun == ["x", "a", "b", "c"]


def test_of_many_that_race_one_has_the_turn(begun):
    top_ups("abcd")
    assert at_once(4, lambda: execute(claim(), Watch())) == [None] * 4
    drain()
    assert begun == ["a"]


def test_the_turn_is_kept_through_a_pause_and_a_paused_run_in_line_lets_others_pass(begun):
    a, b, _ = top_ups("abc")
    drain()
    for run in (a, b):
        control.pause(run.pk, "operator")
    list(follow_ups.follow_up_stopped())
    drain()
    assert begun == ["a"]
    control.cancel(a.pk, "operator")
    drain()
    assert begun == ["a", "c"]


def test_a_failed_run_gives_up_the_turn_and_once_resumed_is_first_in_line(begun):
    a, b, c = top_ups("abc")
    end(a, fail=True)
    assert begun == ["a", "b"]
    control.resume(a.pk, "operator")
    drain()
    assert fresh(a).reason == "turn"
    end(b)
    assert fresh(a).changed_at < fresh(c).steps.get(name="begin").finished_at


def test_a_run_that_begins_later_holds_up_none_that_came_due_before_it(begun):
    top_ups("a", at=datetime.now(UTC) + timedelta(days=1))
    b, _ = top_ups("bc")
    drain()
    skip(days=1)
    drain()
    end(b)
    assert begun == ["b", "c"]


@pytest.mark.parametrize("job", [follow_ups.follow_up_stopped, follow_ups.sweep])
def test_a_turn_that_was_not_passed_on_is_found(begun, monkeypatch, job):
    monkeypatch.setattr(endings, "follow_up_on_commit", lambda run_id: None)
    a, _, c = top_ups("abc")
    drain()
    end(a)
    list(job())
    drain()
    assert (begun, fresh(c).attempt) == (["a", "b"], 1)


def test_an_option_that_does_not_fit_the_input_starts_nothing(database):
    agent("misfit", one_at_a_time="{client}")(lambda run: None)
    with pytest.raises(InvalidInput, match=r"one_at_a_time option .* 'client'"):
        start("misfit")
    assert not Run.objects.exists()


def test_children_that_need_each_others_parents_turns_do_not_wait_in_silence(database):
    @agent("move", one_at_a_time="{account}")
    def move(run, account: str, to: str = ""):
        if to:
            run.wait("go")
            run.children("credit", "move", [{"account": to}])

    there, back = (start("move", input={"account": a, "to": b}) for a, b in ("ab", "ba"))
    drain()
    send_signal(there, "go")
    drain()
    assert not Run.objects.filter(state="failed")
    send_signal(back, "go")
    drain()
    stuck = Run.objects.get(state="failed")
    assert f"held by {there}" in stuck.error
    control.cancel(stuck.pk, "operator")
    drain()
    assert (fresh(there).state, fresh(back).state) == ("succeeded", "succeeded")
