import pytest
from django.core.management import CommandError, call_command

from ledger import holds
from ledger.base import clock
from ledger.models import Hold
from runs.operations import waking
from tests.support.inline import STAGES, finish, order
from tests.support.ledger_pages import words
from tests.support.provider import DROP
from tests.support.waiting import reaches

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture(params=["command", "button"])
def do(request, admin):
    def press(verb, action=""):
        if request.param == "command":
            call_command(verb, *filter(None, [action]))
        else:
            assert f'name="{verb}" value="{action}"' in admin.get("/ledger/holds/").text
            admin.post("/ledger/holds/", {verb: action})
        waking.wake_released()

    return press


@pytest.mark.parametrize(("action", "done"), [("", []), ("reservation", ["payment"])])
def test_an_order_waits_at_the_held_stage_and_goes_on_after_the_release(
    do, operator, provider, action, done
):
    do("hold", action)
    run = finish(order())
    assert (run.state, list(provider.asked())) == ("waiting", done)
    page = words(operator.get(run.get_absolute_url()))
    assert f"On hold: {action or 'every action'}, by" in page

    do("release", action)
    assert (finish(run).state, provider.done()) == ("succeeded", STAGES)
    assert "On hold" not in operator.get("/").text


def test_one_action_can_be_released_from_a_hold_on_all_until_the_next(do, provider):
    do("hold")
    do("release", "payment")
    finish(order())
    assert "every action but payment" in holds.summary()

    do("hold")
    finish(order(order_id="1043"))
    assert provider.done() == ["payment"]


def test_a_hold_keeps_a_doubt_from_being_sent_again(provider):
    provider.fail("payment", DROP, (402, {}))
    finish(order())
    holds.hold("payment", "ada")
    assert (finish(order()).state, provider.asked()["payment"]) == ("waiting", 2)


def test_an_exception_that_outlives_the_hold_on_all_is_no_hold():
    Hold.objects.create(action="payment", held=False, by="ada", at=clock.now())
    assert (holds.summary(), holds.is_held("payment")) == ("", False)


def test_a_mistyped_action_is_refused(admin):
    with pytest.raises(CommandError, match="no action named 'payments'"):
        call_command("hold", "payments")
    assert "no action named" in admin.post("/ledger/holds/", {"hold": "pay\0"}, follow=True).text
    assert not holds.summary()


@pytest.mark.thorough
def test_workers_pick_up_a_held_order_by_themselves(processes, provider, operator):
    call_command("hold")
    run = order()
    processes.work()
    reaches(run, "waiting")
    assert "Waiting for the hold on payment" in operator.get(run.get_absolute_url()).text

    call_command("release")

    assert reaches(run, "succeeded").result == provider.ids()
