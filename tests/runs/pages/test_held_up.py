"""What the pages promise of a run that is paused, put off or cancelled in the middle of a wait."""

from datetime import timedelta

import pytest

from ledger.actions import NotSent, Refused, Unavailable, action
from ledger.amendments import Kind
from ledger.base import clock
from runs.engine import Limit, agent, start
from runs.models import Run
from runs.operations import control
from runs.status.attention import Attention
from runs.status.phrases import exact
from tests.ledger.test_branching import say
from tests.runs.pages.test_waiting import preview, sentence
from tests.support.forms import Tab
from tests.support.inline import drain, ran, resumed
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


def listed():
    return list(Attention(clock.now()).paused_runs)


def raising(error):
    def call(*args, **kwargs):
        raise error

    return call


def test_a_paused_run_needs_a_person_while_another_waits_for_its_turn(operator):
    agent("plan", one_at_a_time="{customer}")(lambda run, customer: run.wait("accepted"))
    first = start("plan", key="a", input={"customer": "ana"})
    start("plan", key="b", input={"customer": "ben"})
    drain()
    control.pause(first.pk, "olga")
    assert listed() == []
    behind = start("plan", key="c", input={"customer": "ana"})
    drain()
    assert listed() == [first]
    assert "It keeps the turn of “ana”" in Tab(operator, "/").says
    control.pause(behind.pk, "olga")
    assert listed() == []


def test_a_paused_child_needs_a_person_while_its_parent_waits(operator):
    agent("bill")(lambda run: run.wait("go"))
    parent = ran(lambda run: run.children("all", "bill", [{}]))
    child = control.pause(Run.objects.get(agent="bill").pk, "olga")
    assert listed() == [child]
    assert "Its parent waits for it." in Tab(operator, "/").says
    control.pause(parent.pk, "olga")
    assert (listed(), sentence(child)) == ([], "Paused after 0 steps.")


def test_resume_does_not_promise_a_call_before_the_providers_time():
    run = ran(lambda run: run.step("call", raising(NotSent("busy", retry_after=600))))
    control.pause(run.pk, "olga")
    assert f"First it waits until {exact(run.due_at)}" in preview(run)
    assert resumed(run).due_at == run.due_at
    control.pause(run.pk, "olga")
    skip(minutes=11)
    assert preview(run) == "Tries call again."


def test_resume_does_not_promise_a_call_before_its_limit_allows():
    hourly = Limit("crm", 1, per=3600)
    run = ran(lambda run: [run.step(name, int, limit=hourly) for name in "ab"])
    control.pause(run.pk, "olga")
    assert "It waits for a place under its limit" in preview(run)


@pytest.mark.parametrize(("seconds", "blocks"), [(3600, False), (300, True)])
def test_a_wait_that_outlasts_the_key_says_that_the_run_will_block(seconds, blocks):
    @action("pay", dedupes_for=3600)
    def pay(call):
        raise Unavailable("busy", retry_after=600)

    run = ran(lambda run: run.effect(pay, "1042"))
    pay.dedupes_for = timedelta(seconds=seconds)  # as a deploy may shorten it
    assert ("will block" in sentence(run)) == blocks
    control.pause(run.pk, "olga")
    assert ("will block" in preview(run)) == blocks


def test_a_question_past_its_time_says_so_and_can_still_be_answered(operator):
    run = ran(lambda run: run.ask("approve", "Ship it?", timeout=60).approved)
    control.pause(run.pk, "olga")
    skip(minutes=2)
    run.questions.update(until=run.steps.get().wait.until)
    tab = Tab(operator, run.questions.get().get_absolute_url())
    assert "Its time ran out at" in tab.says
    assert preview(run).endswith("unless answered first.")
    tab.press("Approve")
    assert resumed(run).result is True


@pytest.fixture
def owing():
    """A run whose refund the provider has refused."""

    @action("payment", dedupes_for=3600)
    def pay(call, amount, currency):
        return "ch_1"

    pay.undo(raising(Refused("the balance is too low")))
    return ran(lambda run: run.undo(run.effect(pay, "1042", amount=8420, currency="usd")))


def test_cancel_warns_of_a_refund_that_it_would_leave_unmade(owing, operator):
    says = Tab(operator, f"/runs/{owing.pk}/cancel/").says
    assert "of $84.20 has not been made, and a cancelled run won't make it." in says


def test_resume_does_not_promise_an_undo_that_was_called_off(owing):
    say(Kind.HAPPENED)
    assert resumed(fresh(owing)).state == "blocked"
    assert "It blocks again, unless" in preview(owing)
