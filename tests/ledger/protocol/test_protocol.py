"""Each row of the protocol, through the real fulfillment agent and a real HTTP provider."""

import pytest

from ledger.actions import action
from ledger.models import Entry, Installation
from runs.agents.fulfillment.actions import order_action
from runs.operations import control
from runs.status.loose_ends import loose_ends
from runs.status.run import run_status
from tests.ledger.protocol.attempts import one_attempt, payment
from tests.support.inline import STAGES, finish, order, ran, resumed
from tests.support.postgres import free_port
from tests.support.provider import DROP, LOSE

pytestmark = pytest.mark.usefixtures("database")

DECLINED = (402, {"refused": "insufficient funds"})


@pytest.fixture
def payments(provider, settings):
    return settings.CHECKPOINTS_PROVIDERS["payment"]


def test_an_order_sends_the_contracts_request_for_each_stage(provider):
    assert finish(order()).result == provider.ids()
    assert provider.done() == STAGES
    assert provider.effects[0] == {
        "action": "payment",
        "subject": "1042",
        "request": {"amount": 8420, "currency": "usd"},
        "key": Installation.key_for("payment", "1042", 1),
        "id": payment().confirmation_id,
    }


def test_a_reservation_that_fails_after_the_payment_does_not_repeat_it(provider):
    provider.fail("reservation", *[429] * 4)
    run = finish(order())
    assert (run.state, provider.done()) == ("failed", ["payment"])

    assert resumed(run).state == "succeeded"
    assert provider.asked() == {"payment": 1, "reservation": 5, "notification": 1}


def test_a_second_run_for_an_order_calls_nobody(provider):
    assert finish(order()).result == finish(order(currency="USD")).result
    assert provider.asked() == dict.fromkeys(STAGES, 1)


@pytest.mark.parametrize("fault", [DROP, LOSE, 500, 202, 409, 302, (200, {}), (200, "<html>")])
def test_doubt_is_settled_by_sending_again_under_the_same_key(provider, fault):
    provider.fail("payment", fault)
    run = one_attempt(order())
    assert (run.state, payment().state) == ("waiting", "unknown")

    assert finish(run).result == provider.ids()
    assert provider.done() == STAGES
    assert provider.keys("payment") == [payment().key] * 2


@pytest.mark.parametrize("status", [401, 403, 404, 429])
def test_these_answers_mean_that_it_was_not_sent(provider, status):
    provider.fail("payment", status)
    assert (one_attempt(order()).state, payment().state) == ("waiting", "unsent")


def test_no_connection_means_that_it_was_not_sent(payments):
    payments["url"] = f"http://127.0.0.1:{free_port()}/"
    assert "no connection" in finish(order()).error
    assert payment().state == "unsent"


def test_a_host_that_is_no_name_puts_nothing_in_doubt(payments):
    payments["url"] = "http://127.0.0..1:1/"
    run = finish(order())
    assert (run.state, Entry.objects.count()) == ("failed", 0)
    assert "PAYMENT_URL must be an address" in run.error


def test_a_missing_provider_is_named_before_anyone_is_charged(provider, settings):
    settings.CHECKPOINTS_PROVIDERS["notification"]["url"] = ""
    assert "CHECKPOINTS_NOTIFICATION_URL is not set" in finish(order()).error
    assert not provider.requests


@pytest.mark.parametrize("refusal", [DECLINED, (400, {"refused": "insufficient funds"})])
def test_a_refusal_waits_for_a_person_and_then_gets_a_new_key(provider, refusal):
    provider.fail("payment", refusal)
    run = finish(order())
    assert run.error == "The payment for 1042 was refused: insufficient funds"
    assert finish(order()).state == "failed"  # another run is not a person's word
    assert provider.asked() == {"payment": 1}

    assert resumed(run).state == "succeeded"
    assert len(set(provider.keys("payment"))) == 2


def test_doubt_outlives_a_refusal(provider):
    provider.fail("payment", DROP, DECLINED)
    run = finish(order())
    assert (run.state, payment().state) == ("blocked", "unknown")

    resumed(run)
    assert provider.done() == STAGES
    assert len(set(provider.keys("payment"))) == 1


def test_doubt_outlives_a_failure_to_send(provider):
    provider.fail("payment", DROP, 401, 401, 401)
    assert (finish(order()).state, payment().state) == ("failed", "unknown")
    assert finish(order(amount=1)).state == "blocked"


@pytest.mark.parametrize(("seconds_left", "state"), [(60, "succeeded"), (20, "blocked")])
def test_a_key_is_trusted_only_while_a_whole_call_fits_in_its_life(
    provider, later, seconds_left, state
):
    provider.fail("payment", DROP)
    run = one_attempt(order())
    later(hours=24, seconds=-seconds_left)
    assert one_attempt(run).state == state


def test_a_keys_life_counts_from_the_first_send_that_may_have_arrived(provider, later):
    provider.fail("payment", 429, DROP)
    run = one_attempt(order())
    later(days=3)
    one_attempt(run)
    assert one_attempt(run).state == "succeeded"


def test_a_lookup_settles_doubt_after_the_key_has_expired(provider, payments, later):
    payments["lookup"] = True
    provider.fail("payment", DROP)
    run = one_attempt(order())
    later(days=3)
    assert one_attempt(run).result == provider.ids()
    assert provider.asked()["payment"] == 1


def test_a_lookup_that_finds_it_declined_is_a_refusal(provider, payments):
    payments["lookup"] = True
    provider.fail("payment", LOSE)
    provider.fail("payment?", DECLINED)
    assert (finish(order()).state, payment().state) == ("failed", "refused")


def test_not_found_proves_nothing_by_default(provider, payments):
    payments.update(lookup=True, dedupes_for=0)
    provider.fail("payment", LOSE)
    assert finish(order()).state == "blocked"
    assert provider.asked() == {"payment": 1, "payment?": 1}


def test_not_found_counts_once_it_has_settled_but_a_failed_lookup_never_does(
    provider, payments, later
):
    payments.update(lookup=True, dedupes_for=0, settles_after=600)
    provider.fail("payment", LOSE)
    run = finish(order())
    assert (run.state, provider.asked()["payment"]) == ("waiting", 1)

    later(seconds=601)
    provider.fail("payment?", 500)
    assert "its lookup failed" in one_attempt(run).error
    assert provider.asked()["payment"] == 1
    assert (one_attempt(run).state, provider.done()) == ("succeeded", STAGES)


def test_a_different_request_replaces_only_what_surely_did_not_happen(provider):
    provider.fail("payment", DECLINED)
    finish(order())
    assert finish(order(amount=100)).state == "succeeded"
    assert len(set(provider.keys("payment"))) == 2

    assert "different request" in finish(order(amount=200)).error
    assert (payment().request["amount"], payment().proposed["amount"]) == (100, 200)
    assert provider.done() == STAGES


def test_except_exception_never_sees_a_payment_in_doubt():
    another_way = []
    pay = action("payment")(lambda call: 1 / 0)

    def agent(run):
        try:
            run.effect(pay, "1042")
        except Exception:
            another_way.append(True)

    assert (ran(agent).state, another_way) == ("blocked", [])


@pytest.mark.parametrize("returned", [None, "", True])
def test_no_confirmation_id_is_no_confirmation(returned):
    pay = action("payment")(lambda call: returned)
    assert "not a confirmation ID" in ran(lambda run: run.effect(pay, "1042")).error
    assert payment().state == "unknown"


@pytest.mark.parametrize("changed", [["1042-renamed"], []], ids=["renamed", "removed"])
def test_an_agent_that_no_longer_replays_an_effect_is_blocked(changed):
    subjects, sends = ["1042", None], []
    pay = action("payment")(lambda call: sends.append(call.subject) or "ch_1")
    run = ran(lambda run: [vars(run.effect(pay, subject)) for subject in subjects])
    subjects[:] = changed

    run = resumed(run)

    assert (run.state, sends) == ("blocked", ["1042"])
    assert "The payment for 1042 has happened in this run" in run.error


def test_doubt_is_not_settled_through_another_provider(provider):
    provider.fail("payment", DROP)
    control.pause(one_attempt(order()).pk, "operator")
    sends = []
    elsewhere = action("payment", dedupes_for=3600)(lambda call, **_: sends.append(call))

    run = ran(lambda run: run.effect(elsewhere, "1042", amount=8420, currency="usd"))

    assert (run.state, sends) == ("blocked", [])


@pytest.mark.parametrize(("fault", "state"), [(DROP, "confirmed"), (LOSE, "unknown")])
def test_a_cancelled_runs_doubt_is_looked_up_and_never_sent(provider, payments, fault, state):
    payments["lookup"] = True
    provider.fail("payment", fault)
    finish(control.cancel(one_attempt(order()).pk, "operator"))

    assert (payment().state, provider.asked()) == (state, {"payment": 1, "payment?": 1})
    assert [end.entry for end in loose_ends(10)] == [payment()]

    assert finish(order()).state == "succeeded"
    assert loose_ends(10) == []


def test_a_database_restored_from_backup_derives_the_same_keys(provider):
    finish(order())
    Entry.objects.update(subject="forgotten")

    assert finish(order()).state == "succeeded"
    assert provider.done() == STAGES


def test_entries_cannot_be_deleted(provider):
    finish(order()).delete()
    for delete in (payment().delete, Entry.objects.all().delete):
        with pytest.raises(TypeError, match="never deleted"):
            delete()
    assert Entry.objects.count() == 3


@pytest.mark.parametrize("status", [400, 401, 409, 429])
def test_a_lookup_that_is_itself_refused_is_not_a_decline(provider, payments, status):
    payments["lookup"] = True
    provider.fail("payment", DROP)
    provider.fail("payment?", (status, {"refused": "not now"}))

    assert (finish(order()).state, provider.done()) == ("succeeded", STAGES)


@pytest.mark.parametrize(("same", "state"), [(False, "blocked"), (True, "succeeded")])
def test_doubt_is_not_settled_at_a_new_address_unless_it_is_the_same_provider(
    provider, payments, same, state
):
    provider.fail("payment", DROP)
    run = one_attempt(order())
    payments["url"] = payments["url"].replace("127.0.0.1", "localhost")
    payments["identity"] = payment().provider if same else ""
    order_action.cache_clear()

    assert (finish(run).state, provider.asked()["payment"]) == (state, 1 + same)


def test_a_needed_refund_is_not_hidden_by_a_run_that_was_refused_earlier(provider):
    provider.fail("payment", DECLINED)
    finish(order())
    provider.fail("reservation", DECLINED)
    charged = finish(order(amount=100))
    assert run_status(charged).sentence.endswith("The customer has been charged $1.00.")

    control.cancel(charged.pk, "operator")

    assert [end.entry for end in loose_ends(10)] == [payment()]


def test_a_request_that_does_not_fit_its_action_leaves_no_entry():
    pay = action("payment")(lambda call, *, amount: "ch_1")
    run = ran(lambda run: run.effect(pay, "1042", amonut=1))

    assert (run.state, Entry.objects.count()) == ("failed", 0)
    assert "amount" in run.error
