import random
import uuid
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from pydantic_ai import Agent

from ledger.actions import action
from runs.engine import agent
from runs.llm import durable, effect_tool
from runs.testing import CrashTestFailed, crash_test
from tests.support.inline import ORDER
from tests.support.model import calls, turn_of

pytestmark = pytest.mark.usefixtures("database")

sent = []


@action("mail")
def mail(call, text=""):
    """Sends it."""
    sent.append(text)
    return f"m{len(sent)}"


@action("charge", dedupes_for=3600)
def charge_without_the_key(call):
    sent.append("charge")
    return f"c{len(sent)}"


def test_fulfillment_passes_against_stand_ins_and_against_a_provider(provider):
    crash_test("fulfillment", input=ORDER)
    assert not provider.requests
    crash_test("fulfillment", input=ORDER, effects=provider.done)
    assert provider.done().count("payment") == 12  # two clean runs, and ten crashes


@pytest.mark.thorough
def test_research_passes(provider, model):
    given = {
        "question": "What outlives a crash?",
        "sources": [provider.page("a"), provider.page("b")],
    }
    assert "Read 2 of 2" in crash_test("research", input=given)["report"]


def test_enrichment_passes(tmp_path):
    (tmp_path / "in.csv").write_text("country\n" + "FR\n" * 1200)
    assert crash_test("enrichment", file=tmp_path / "in.csv") == {"done": 1200, "rejected": 0}


def test_a_model_loop_passes(model):
    model.script = lambda request: (
        calls("mail", to="a", text="b") if turn_of(request) == 1 else "Done."
    )
    assistant = Agent(tools=[effect_tool(mail, "to")])
    agent("loop")(lambda run: durable(run, assistant).run_sync("Go.").output)
    assert crash_test("loop", effects=lambda: sent) == "Done."


def test_chance_and_the_clock_are_welcome_inside_steps():
    @agent("right")
    def right(run):
        name, now = run.step("name", lambda: uuid.uuid4().hex), run.step("now", datetime.now, UTC)
        return [now, run.effect(mail, name, text=name).confirmation_id]

    crash_test("right")
    crash_test("right", effects=lambda: sent)


def random_subject(run):
    run.effect(mail, uuid.uuid4().hex)


def dated_request(run):
    run.effect(mail, "1", text=str(datetime.now(UTC).date()))


def random_result(run):
    return [run.step("other each time", random.random), random.random()]


def random_in_a_closure(run):
    chance = random.random()
    return run.step("a", lambda: chance) == run.step("b", lambda: chance)


def changes_a_variable_in_a_step(run):
    found = []
    run.step("collect", found.append, 1)
    return found


def mails_in_a_step(run):
    run.step("mail", sent.append, "hello")


def mails_between_steps(run):
    with suppress(BaseException):
        run.step("first", int)
    sent.append("hello")


def ignores_the_key(run):
    run.effect(charge_without_the_key, "1")


def shuffles_its_source(run):
    run.shards("all", random.sample(range(50), 50), lambda n: {"n": n}, size=20)


def counts_across_records(run):
    numbers = iter(range(99))
    run.step("other each time", random.random)
    run.shards("all", range(4), lambda n: {"n": next(numbers)}, size=2)


@pytest.mark.parametrize(
    ("wrong", "account"),
    [
        (random_subject, r"before the send of 'mail:\w+'.*\nIt took another path"),
        (
            dated_request,
            r"another path on replay.\n  Before the crash: run.effect\('mail:1', text=",
        ),
        (random_in_a_closure, r"run.step\('a', chance=0\."),
        (lambda run: run.note(random.random()), "run.note"),
        (random_result, "Its result differs on replay"),
        (changes_a_variable_in_a_step, r"With no crash: \[1\]\n  After the crash: \[\]"),
        (mails_in_a_step, "after the step 'mail', before it is saved.*\n.*once too often: 'hello'"),
        (mails_between_steps, "once too often: 'hello'"),
        (ignores_the_key, "charge:1 happened twice"),
        (shuffles_its_source, "another path"),
        (counts_across_records, "outputs differ"),
        (lambda run: 1 / 0, "failed even with no crash"),
    ],
)
def test_a_wrong_agent_fails_with_an_account(wrong, account):
    agent("wrong")(wrong)
    with pytest.raises(CrashTestFailed, match=account):
        crash_test("wrong", effects=lambda: sent)


def test_an_effect_that_a_step_decides_on_is_no_false_alarm():
    decisions = iter([False, False, *[True] * 99])
    agent("right")(lambda run: run.step("decide", next, decisions) and vars(run.effect(mail, "1")))
    crash_test("right", effects=lambda: sent)


def test_a_global_that_a_step_fills_is_caught_once_it_is_cleared():
    cache = {}
    agent("wrong")(lambda run: run.step("fill", lambda: cache.update(a=1)) or cache.get("a"))
    with pytest.raises(CrashTestFailed, match="result differs"):
        crash_test("wrong", on_crash=cache.clear)
