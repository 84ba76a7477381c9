"""Each amendment through its page, and what the provider then sees on the next resume."""

import pytest

from ledger.actions import action
from ledger.base.authored import Unwinding
from ledger.models import Amendment, Entry
from runs.engine import leases
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from runs.operations import control
from tests.support.inline import STAGES, claim, drain, finish, order, ran, resumed, started
from tests.support.ledger_pages import AmendmentForm, amend, entry_of, needs_a_person, words
from tests.support.provider import DROP, LOSE
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def payments(provider, settings):
    """A provider with no key and no lookup, so that every send is a charge."""
    provider.dedupes = False
    config = settings.CHECKPOINTS_PROVIDERS["payment"]
    config["dedupes_for"] = 0
    return config


@pytest.fixture
def in_doubt(provider, payments):
    def block(fault=DROP):
        provider.fail("payment", fault)
        run = finish(order())
        assert run.state == "blocked"
        return run

    return block


def test_it_happened_finishes_the_order_with_no_second_charge(admin, provider, in_doubt):
    run = in_doubt()
    says = amend(admin, entry_of(), "It happened", confirmation_id=" id-1 ")

    assert "sends nothing" in says
    assert "moves no money" in says
    assert "Resume it" in needs_a_person(admin)
    assert resumed(run).result == provider.ids()
    assert provider.done() == STAGES


@pytest.mark.parametrize(("link", "keys"), [("It didn't happen", 1), ("Do it again", 2)])
def test_the_form_says_that_the_resume_will_charge_and_only_the_resume_does(
    admin, provider, in_doubt, link, keys
):
    run = in_doubt(LOSE)
    assert "the customer will be charged $84.20" in amend(admin, entry_of(), link)
    assert (finish(run).state, provider.done()) == ("blocked", [])

    assert (resumed(run).state, provider.done()) == ("succeeded", STAGES)
    assert len(set(provider.keys("payment"))) == keys


def test_a_provider_with_keys_catches_a_mistaken_it_did_not_happen(admin, provider):
    provider.fail("payment", DROP, (402, {}))
    run = finish(order())
    amend(admin, entry_of(), "It didn't happen")
    assert (resumed(run).state, provider.done()) == ("succeeded", STAGES)


def test_it_was_reversed_blocks_the_run_until_it_is_to_be_done_again(admin, provider, in_doubt):
    run = in_doubt()
    amend(admin, entry_of(), "It was reversed")
    assert (resumed(run).state, provider.done()) == ("blocked", ["payment"])

    amend(admin, entry_of(), "Do it again")
    assert (resumed(run).state, provider.done()) == ("succeeded", ["payment", *STAGES])


@pytest.mark.parametrize(
    ("link", "says", "charges"),
    [
        ("Accept the new request", "Nothing is sent", [8420]),
        ("Do it again", "charged $1.00 again", [8420, 100]),
    ],
)
def test_a_different_request_is_accepted_or_sent(admin, provider, link, says, charges):
    finish(order())
    run = finish(order(amount=100))
    assert says in amend(admin, entry_of(), link)

    assert resumed(run).state == "succeeded"
    charged = [
        each["request"]["amount"] for each in provider.effects if each["action"] == "payment"
    ]
    assert charged == charges
    assert finish(order(amount=200)).state == "blocked"


def test_it_happened_warns_when_a_run_asks_for_something_else(admin, in_doubt):
    control.cancel(in_doubt().pk, "operator")
    run = finish(order(amount=100))
    assert "stays blocked" in amend(admin, entry_of(), "It happened", confirmation_id="id-1")
    assert resumed(run).state == "blocked"


def test_a_corrected_confirmation_id_reaches_the_next_resume(admin, provider):
    provider.fail("reservation", (402, {}))
    run = finish(order())
    amend(admin, entry_of(), "Correct its confirmation ID", confirmation_id="ch_right")
    assert resumed(run).result["payment"] == "ch_right"
    assert provider.done() == STAGES


def test_an_effect_that_the_agent_dropped_is_released_from_its_run(admin):
    subjects, sends = ["1042", None], []
    pay = action("payment")(lambda call: sends.append(call.subject) or "ch_1")
    run = ran(lambda run: [vars(run.effect(pay, subject)) for subject in subjects])
    subjects[:] = ["renamed"]
    assert resumed(run).state == "blocked"

    amend(admin, entry_of(), "Release it from this run")

    assert (resumed(run).state, sends) == ("succeeded", ["1042", "renamed"])
    assert entry_of().state == "confirmed"


def test_a_release_is_no_way_round_a_doubt(admin, provider, in_doubt):
    run = in_doubt()
    assert "Release it from" not in admin.get(entry_of().get_absolute_url()).text
    control.release_entry(run.pk, entry_of().pk, entry_of().version, "ada", "Tried anyway")
    assert (resumed(run).state, provider.done()) == ("blocked", ["payment"])


def enter(client, **changes):
    given = {"action": "payment", "subject": "1042", "confirmation_id": "till-7", "reason": "Cash"}
    money = {} if "request" in changes else {"amount": "84.20", "currency": "usd"}
    return client.post("/ledger/enter/", given | money | changes, follow=True)


@pytest.mark.parametrize(
    ("terms", "done"),
    [
        ({}, STAGES[1:]),
        ({"amount": "0.01"}, []),
        ({"currency": "eur"}, []),
        ({"request": '{"currency": "usd", "amount": 8420}'}, STAGES[1:]),
        ({"request": '{"currency": "usd", "amount": 1}'}, []),
    ],
)
def test_an_effect_that_was_done_outside_is_not_sent(admin, provider, terms, done):
    assert "Entered the payment" in enter(admin, **terms).text
    assert entry_of().confirmation_id == "till-7"
    assert finish(order()).state == ("succeeded" if done else "blocked")
    assert provider.done() == done


@pytest.mark.parametrize(
    "changes",
    [
        {"subject": "1043"},
        {"reason": " "},
        {"confirmation_id": ""},
        {"action": "paymnet"},
        {"amount": ""},
        {"currency": ""},
        *({"request": bad} for bad in ("{", "[1]", '{"amount": NaN}')),
    ],
    ids=str,
)
def test_a_bad_or_repeated_outside_effect_is_refused(admin, changes):
    enter(admin, subject="1043", confirmation_id="first")
    assert enter(admin, **changes).status_code == 409
    assert Entry.objects.get().confirmation_id == "first"


@pytest.mark.parametrize("missing", ["reason", "confirmation_id", "version"])
def test_an_incomplete_form_changes_nothing(admin, in_doubt, missing):
    in_doubt()
    form = AmendmentForm(admin, entry_of(), "It happened")
    assert form.save(**{"confirmation_id": "id-1", missing: " "}).status_code == 409
    assert (entry_of().state, Amendment.objects.count()) == ("unknown", 0)


def test_a_stale_form_is_refused_however_often_it_is_sent(admin, provider, in_doubt):
    run = in_doubt()
    stale = AmendmentForm(admin, entry_of(), "It didn't happen")
    amend(admin, entry_of(), "It happened", confirmation_id="id-1")

    refused = stale.save()

    assert "has changed since you opened the form" in refused.text
    assert f'name="version" value="{stale.fields["version"]}"' in refused.text
    assert (resumed(run).state, provider.done()) == ("succeeded", STAGES)


def test_an_entry_that_is_being_sent_cannot_be_amended(admin):
    @action("payment")
    def pay(call):
        url = f"{entry_of().get_absolute_url()}amend/did-not-happen/"
        given = {"version": entry_of().version, "reason": "Slow", "override": "on"}
        pages.extend([admin.get(url, follow=True), admin.post(url, given)])
        return "ch_1"

    pages = []
    assert ran(lambda run: run.effect(pay, "1042").confirmation_id).result == "ch_1"
    assert ["This entry is being sent" in page.text for page in pages] == [True, True]
    assert not Amendment.objects.exists()


@pytest.mark.parametrize("page", ["amend/accept", "amend/again", "undo"])
def test_an_amendment_that_does_not_apply_has_no_form(admin, provider, page):
    provider.fail("payment", (402, {}))
    finish(order())
    url = f"{entry_of().get_absolute_url()}{page}/"
    assert admin.get(url).status_code == 302
    assert admin.post(url, {"version": entry_of().version, "reason": "Try"}).status_code == 409
    assert entry_of().state == "refused"


class Vanished(Unwinding):
    pass


@pytest.mark.parametrize(
    ("first", "link"),
    [("", "It didn't happen"), ("", "Do it again"), ("It was reversed", "Do it again")],
)
def test_a_sender_that_may_be_alive_takes_an_override(admin, first, link):
    @action("payment")
    def pay(call):
        sends.append(call.key)
        if len(sends) == 1:
            raise Vanished
        return "ch_2"

    sends, run = [], started(lambda run: vars(run.effect(pay, "1042")))
    with pytest.raises(Vanished):
        execute(claim(), Watch())
    Run.objects.update(lease_until=run.created_at)
    leases.reap_expired()
    drain()
    if first:
        amend(admin, entry_of(), first)

    assert "may still arrive" in AmendmentForm(admin, entry_of(), link).save().text
    assert (resumed(run).state, len(sends)) == ("blocked", 1)

    amend(admin, entry_of(), link, override="on")
    assert (resumed(run).state, len(sends)) == ("succeeded", 2)
    assert "may still have been alive" in admin.get(entry_of().get_absolute_url()).text


def test_a_contradiction_needs_a_person_until_it_is_dealt_with(admin, provider, payments, in_doubt):
    payments["lookup"] = True
    provider.fail("payment?", 404)
    run = in_doubt()
    amend(admin, entry_of(), "It didn't happen")
    admin.post(f"{entry_of().get_absolute_url()}check/")
    assert (resumed(run).state, provider.done()) == ("succeeded", STAGES)
    assert "doesn't account for" in needs_a_person(admin)

    amend(admin, entry_of(), "It has been dealt with")
    assert not needs_a_person(admin)


def test_an_operator_can_look_and_check_with_the_provider(operator, provider, payments, in_doubt):
    payments["lookup"] = True
    provider.fail("payment?", 404)
    run, page = in_doubt(), entry_of().get_absolute_url()
    assert "Check with provider" in operator.get(page).text

    operator.post(f"{page}check/")
    drain()

    assert "Lookup found it id-1 by operator" in words(operator.get(page))
    assert (resumed(run).state, provider.done()) == ("succeeded", STAGES)


def test_an_operator_can_neither_amend_nor_undo(operator, provider, payments):
    payments["undo"] = True
    finish(order())
    run, page = finish(order(amount=1)), entry_of().get_absolute_url()
    edits = [f"amend/{kind}" for kind in Amendment.Kind] + ["undo", f"release/{run.pk}"]
    given = {"version": entry_of().version, "reason": "Why not", "confirmation_id": "ch_x"}

    for url in ["/ledger/enter/", *(f"{page}{edit}/" for edit in edits)]:
        assert operator.get(url).status_code == operator.post(url, given).status_code == 403
        assert url not in operator.get(page).text
    assert (Amendment.objects.count(), fresh(run).state) == (0, "blocked")


def test_the_history_tells_everything_in_order(admin, provider, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"]["lookup"] = True
    provider.fail("payment", LOSE, (402, {"refused": "no funds"}))
    run = finish(order())
    amend(admin, entry_of(), "Do it again", reason="<b>Bank</b> says no")
    resumed(run)
    finish(order(amount=100))
    amend(admin, entry_of(), "Accept the new request")

    facts, _, rest = words(admin.get(entry_of().get_absolute_url())).partition("History")

    first, _, second = provider.keys("payment")
    assert f"{second} Honoured until {entry_of().key_expires_at:%Y-%m-%d %H:%M}" in facts
    for moment in [
        f"Sent under the key {first} by run {run.pk}, attempt 1",
        "No clear answer",
        "Lookup did not find it",
        "Refused no funds",
        "do it again. “<b>Bank</b> says no” For $84.20.",
        "From in doubt to not sent. It has a new key. by ada",
        f"Sent under the key {second}",
        "Confirmed id-1",
        "It also meets",
        "100",
    ]:
        assert moment in rest
        rest = rest.partition(moment)[2]
