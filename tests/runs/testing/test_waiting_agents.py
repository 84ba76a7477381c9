import random
from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.models import Group
from pydantic import BaseModel

from ledger.actions import action, declared_action
from runs.engine import Fatal, Limit, agent
from runs.testing import CrashTestFailed, crash_test

pytestmark = pytest.mark.usefixtures("database")


def never_called(*args, **request):
    pytest.exit("A real provider was called.")


pay, hold = (action(name, dedupes_for=3600)(never_called) for name in ("prepay", "hold-stock"))
pay.undo(never_called)


class Discount(BaseModel):
    percent: int


def now():
    return datetime.now(UTC)


def test_a_month_passes_for_the_agent_too():
    @agent("reminders")
    def reminders(run):
        began, weeks = run.step("began", now), 0
        run.sleep("two days", began + timedelta(days=2))
        while run.step(f"now {weeks}", now) < began + timedelta(days=30):
            run.sleep(f"week {(weeks := weeks + 1)}", timedelta(days=7))
        return weeks

    before = now()
    assert crash_test("reminders", max_crashes=3) == 4
    assert now() < before + timedelta(days=1)


def test_signals_and_answers_are_supplied_and_the_rest_time_out():
    @agent("talks")
    def talks(run):
        scans = [
            run.wait(f"scan {n}", topic="scan", timeout=60, fallback=lambda _: 0) for n in range(3)
        ]
        asked = [run.ask(name, "Well?", fields=Discount, timeout=60) for name in "abc"]
        return [scans, [[each.approved, each.values, each.timed_out] for each in asked]]

    given = {"signals": [("scan", 1), ("scan", 2)], "answers": {"a": {"percent": 5}, "b": False}}
    assert crash_test("talks", max_crashes=6, **given) == [
        [1, 2, 0],
        [[True, {"percent": 5}, False], [False, {}, False], [False, {}, True]],
    ]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, r"Give one with signals=\{'shipped'"),
        ({"signals": {"shipped": 1}}, r"Give one with answers=\{'approve'"),
        ({"signals": {"shipped": 1}, "answers": {"approve": True, "aprove": True}}, "for 'aprove'"),
    ],
)
def test_what_is_lacking_or_unused_is_named(given, said):
    agent("needy")(lambda run: [run.wait("shipped"), run.ask("approve", "Well?").approved])
    with pytest.raises(CrashTestFailed, match=said):
        crash_test("needy", **given)


def test_a_question_that_changes_on_replay_is_caught():
    agent("fickle")(
        lambda run: run.ask("approve", "Well?", details={"n": random.random()}).approved
    )
    with pytest.raises(CrashTestFailed, match="another path on replay"):
        crash_test("fickle", answers={"approve": True})


def test_a_refusal_and_its_refund_reach_no_real_provider():
    @agent("refunds")
    def refunds(run):
        paid = run.effect(pay, "1")
        return run.try_effect(hold, "1").refused and run.undo(paid).confirmation_id

    assert crash_test("refunds", refuse=["hold-stock"]) == "prepay:undo-1-1"
    assert declared_action(pay.provider, pay.name) is pay


def test_a_write_in_a_step_is_caught_and_one_in_a_transaction_passes():
    def write():
        Group.objects.create(name=f"group {Group.objects.count()}")

    judged = {"state": Group.objects.count, "reset": lambda: Group.objects.all().delete()}
    agent("careful")(lambda run: run.transaction("write", write))
    agent("careless")(lambda run: run.step("write", write))
    crash_test("careful", **judged)
    with pytest.raises(CrashTestFailed, match="left another state"):
        crash_test("careless", **judged)


@pytest.mark.thorough
def test_children_are_crashed_too():
    done = []
    agent("sound")(lambda run: run.parallel({"a": int, "b": int}, limit=Limit("slow", 1, 3600)))
    agent("unsound")(lambda run: run.step("append", done.append, 1))
    agent("parent")(lambda run, of: [end.id for end in run.children("all", of, [{}, {}])])
    assert len(crash_test("parent", input={"of": "sound"}, max_crashes=8)) == 2
    with pytest.raises(CrashTestFailed, match=r"(?s)in unsound .* once too often"):
        crash_test("parent", input={"of": "unsound"}, effects=lambda: done)


def test_a_child_or_a_handler_that_fails_is_named():
    @agent("broken")
    def broken(run):
        raise Fatal("no such card")

    agent("parent")(lambda run: run.children("all", "broken", [{}]))
    agent("handled", on_end="broken")(lambda run: None)
    for name in ("parent", "handled"):
        with pytest.raises(CrashTestFailed, match=r"broken.* is failed: no such card"):
            crash_test(name)


def test_a_refusal_that_is_never_met_is_named():
    agent("holds")(lambda run: run.try_effect(hold, "1").refused)
    with pytest.raises(CrashTestFailed, match="never sent 'hold_stock'"):
        crash_test("holds", refuse=["hold_stock"])


@pytest.mark.both_databases
def test_a_sleep_may_count_down_to_a_date():
    agent("counts-down")(
        lambda run: run.sleep("a day", run.step("now", now) + timedelta(1) - now())
    )
    crash_test("counts-down")


def test_a_word_is_not_taken_for_an_approval():
    with pytest.raises(TypeError, match="'approve' must be True, False or a dict"):
        crash_test("needy", answers={"approve": "no"})


def test_a_slow_limit_is_skipped_like_any_wait():
    hourly = Limit("hourly", 1, 3600)
    agent("hourly")(lambda run: [run.step(name, str, name, limit=hourly) for name in "abc"])
    assert crash_test("hourly", max_crashes=3) == ["a", "b", "c"]
