import pytest
from django.core.management import CommandError, call_command

from ledger import amendments, holds
from ledger.models import Entry
from ledger.reconciliation import compare_all
from runs.engine import agent, ledger_runs, start
from tests.support.inline import drain, finish, order, resumed
from tests.support.ledger_pages import entry_of
from tests.support.provider import DROP, LOSE

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture(autouse=True)
def _payments_have_a_lookup(provider, settings):
    settings.CHECKPOINTS_PROVIDERS["payment"].update(lookup=True, undo=True, dedupes_for=0)


def test_a_ledger_that_agrees_says_what_it_could_not_check(provider, capsys):
    finish(order())
    ledger_runs.start_undo(entry_of().pk, entry_of().version, "ada", "Returned")
    drain()
    provider.fail("payment", (402, {}))
    finish(order(order_id="declined"))
    amendments.enter("payment", "cash", "till-7", by="ada", reason="Paid at the till")

    call_command("reconcile")

    assert capsys.readouterr().out == (
        "Entries checked: 3. Differences: 0. Not checked: 2 with no lookup, 1 done outside.\n"
    )


def test_each_difference_is_listed_and_nothing_is_changed_or_sent(provider, capsys):
    for name in ("unreachable", "forgotten", "renamed", "restored", "fine"):
        finish(order(order_id=name))
    charges = {each["subject"]: each for each in provider.effects if each["action"] == "payment"}
    provider.effects.remove(charges["forgotten"])
    charges["renamed"]["id"] = "other"
    provider.fail("payment", DROP)
    provider.fail("payment?", 404, 500)
    finish(order(order_id="doubted"))
    Entry.objects.filter(action="payment", subject="restored").update(subject="old", provider="")
    holds.hold("payment", "ada")
    finish(order(order_id="restored"))
    entries, done = list(Entry.objects.order_by("pk").values()), provider.done()

    with pytest.raises(CommandError, match=r"checked: 5\. Differences: 4\. .* 1 whose lookup"):
        call_command("reconcile", "--action", "payment")

    lines = capsys.readouterr().out.splitlines()
    assert {line.split()[2]: line.partition(": ")[2] for line in lines} == {
        "unreachable": "its lookup failed: the provider answered 500",
        "forgotten": "the ledger says confirmed id-4, and the provider has no record of it",
        "renamed": "the ledger says confirmed id-7, and the provider has it as other",
        "doubted": "the ledger says in doubt, and the provider has it as id-15",
        "restored": "the ledger says not sent, and the provider has it as id-10",
    }
    assert (list(Entry.objects.order_by("pk").values()), provider.done()) == (entries, done)


@pytest.mark.parametrize("narrowed", [["--since", "2999-01-01"], ["--action", "reservation"]])
def test_it_can_be_narrowed(provider, narrowed):
    finish(order())
    call_command("reconcile", *narrowed)
    assert not provider.asked()["payment?"]


@pytest.mark.parametrize("mistake", [["--since", "yesterday"], ["--action", "payments"]])
def test_a_mistake_is_not_a_clean_bill(mistake):
    with pytest.raises(CommandError, match=mistake[1]):
        call_command("reconcile", *mistake)


def say(kind, **given):
    amendments.amend(entry_of().pk, entry_of().version, kind, by="ada", reason="Asked", **given)


def differences():
    return [each.difference for each in compare_all(Entry.objects.all()) if each.difference]


def charged_twice():
    """As id-1, and then as id-4."""
    finish(order())
    say("again")
    finish(order(amount=6000))
    assert differences() == []
    return entry_of().movements.earliest("pk")


def test_an_earlier_charge_that_the_provider_lacks_is_a_difference(provider):
    charged_twice()
    del provider.effects[0]
    assert differences() == [
        "the ledger has the earlier id-1, and the provider has no record of it"
    ]


def test_an_earlier_charge_that_was_wrongly_denied_is_a_difference():
    earlier, entry = charged_twice(), entry_of()
    amendments.amend_earlier(
        entry.pk, entry.version, "did-not-happen", str(earlier.pk), by="ada", reason="No trace"
    )
    assert differences() == [f"the provider has id-1 under another of its keys, {earlier.key}"]


def test_an_earlier_charges_refund_is_compared_too(provider):
    earlier, entry = charged_twice(), entry_of()
    finish(ledger_runs.start_undo(entry.pk, entry.version, "ada", "Twice", earlier.pk))
    assert differences() == []

    provider.effects.pop()
    assert differences() == ["the ledger says confirmed id-5, and the provider has no record of it"]


@pytest.mark.parametrize(("fault", "theirs"), [(DROP, "has id-1"), (LOSE, "has no record")])
def test_a_doubt_under_an_earlier_key_is_a_difference(provider, fault, theirs):
    provider.fail("payment", fault)
    provider.fail("payment?", 404)
    run = finish(order())
    say("again")
    resumed(run)

    (difference,) = differences()
    assert f"the provider {theirs}" in difference


def test_a_doubt_that_was_reversed_is_no_difference(provider):
    provider.fail("payment", DROP)
    provider.fail("payment?", 404)
    finish(order())
    say("reversed")
    assert differences() == []


def test_a_failed_lookup_of_an_undo_is_no_all_clear(provider):
    finish(order())
    provider.fail("payment?", None, 500)  # the second lookup is the undo's

    with pytest.raises(CommandError, match=r"1 whose lookup failed"):
        call_command("reconcile")


def test_a_hold_on_another_action_does_not_count_queued_runs(provider):
    finish(order())
    order(order_id="queued")
    holds.hold("notification", "ada")
    call_command("reconcile", "--action", "payment")

    holds.hold("payment", "ada")
    with pytest.raises(CommandError, match=r"next stage: 1\."):
        call_command("reconcile", "--action", "payment")


def test_after_a_restore_it_counts_the_runs_whose_later_stages_it_cannot_see(provider, capsys):
    agent("sleeper")(lambda run: run.sleep("cool off", 3600))
    finish(start("sleeper"))
    finish(order(order_id="done"))
    provider.fail("payment", (402, {}))
    finish(order(order_id="failed"))
    holds.hold(holds.ALL, "ada")
    finish(order(order_id="held"))

    call_command("reconcile")
    assert "later stages" not in capsys.readouterr().out
    call_command("reconcile", "--restored")
    assert capsys.readouterr().out.endswith("whose later stages can't be checked: 2.\n")
