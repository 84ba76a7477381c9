"""A mending crosses another writer on PostgreSQL. Whichever is first holds its commit open."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from ledger import amendments, protocol
from ledger.actions import Refused
from ledger.amendments import Kind, NotAmended
from ledger.base import clock
from ledger.models import Entry
from runs.engine import send_signal
from runs.engine.errors import NotPossible
from runs.engine.ledger_runs import start_undo
from runs.models import Run
from runs.operations import control
from runs.operations.mend import mend
from runs.status.loose_ends import loose_ends
from tests.ledger.gateway import Reply
from tests.ledger.protocol.test_guards import someone_waits_for_a_lock
from tests.ledger.world import World
from tests.runs.operations.mend.support import Bank, Script, entry, say
from tests.runs.operations.mend.test_asking import posting
from tests.support.inline import drain, finish
from tests.support.routes import as_a
from tests.support.waiting import fresh, until

pytestmark = pytest.mark.usefixtures("only_postgres")


def crossing(first, second, then=lambda: None):
    """Why `second`, which had to wait for `first`, was refused; or "" if it was not."""

    def apart():
        try:
            second()
        except (NotPossible, NotAmended) as refusal:
            return str(refusal)
        finally:
            connection.close()
        return ""

    with ThreadPoolExecutor(1) as pool:
        with transaction.atomic():
            first()
            outcome = pool.submit(apart)
            until(someone_waits_for_a_lock)
            then()
        return outcome.result(30)


def redo(run, step="first"):
    return lambda: mend(run.pk, "ada", from_step=step)


@pytest.mark.parametrize(
    ("first", "second", "why", "mendings", "charged"),
    [
        ("mend", "mend", "is queued", 1, [1]),
        ("mend", "resume", "already resumed by ada", 1, [1]),
        ("resume", "mend", "is queued", 0, [1]),
        ("mend", "cancel", "", 1, []),
        ("cancel", "mend", "was cancelled", 0, []),
    ],
)
def test_against_another_button(first, second, why, mendings, charged):
    bank = Bank(Refused("no"))
    run = Script(bank.pay, fails=0).run()
    buttons = {
        "mend": redo(run),
        "resume": lambda: control.resume(run.pk, "bob"),
        "cancel": lambda: control.cancel(run.pk, "bob"),
    }
    refusal = crossing(buttons[first], buttons[second])
    drain()
    assert (why in refusal, bool(refusal)) == (True, bool(why))
    assert (run.mendings.count(), bank.charged) == (mendings, charged)


@pytest.mark.parametrize("mends_first", [True, False])
def test_against_an_admin_who_says_that_it_happened(mends_first):
    bank = Bank(Refused("no"))
    run = Script(bank.pay, fails=0).run()
    both = [lambda: say(Kind.HAPPENED, confirmation_id="by-hand"), redo(run)]
    refusal = crossing(*(both[::-1] if mends_first else both))
    assert refusal == "" if mends_first else "has happened, as by-hand" in refusal
    if refusal:
        control.resume(run.pk, "ada")
    assert (finish(run).result, bank.charged, loose_ends(9)) == ("by-hand", [], [])


@pytest.mark.parametrize("mends_first", [True, False])
def test_against_an_undo_the_run_never_goes_on_with_a_refunded_charge(mends_first):
    bank = Bank()
    run = Script(bank.pay).run()
    seen = entry()
    both = [lambda: start_undo(seen.pk, seen.version, "bob", "Asked"), redo(run, "last")]
    refusal = crossing(*(both[::-1] if mends_first else both))
    ends = ("succeeded", [], True) if mends_first else ("blocked", ["ch-1"], False)
    assert (finish(run).state, bank.refunded, "relies on this" in refusal) == ends


def test_a_confirmation_that_comes_just_after_it_is_recorded_and_nothing_is_sent_again():
    with World("neither") as world:
        late = world.attempt(run := world.start(), freezes="answer")
        world.expire_leases()
        world.attempt(run)
        payment = world.payment()
        amendments.amend(
            payment.pk, payment.version, Kind.DID_NOT_HAPPEN, by="ada", reason="No", override=True
        )
        assert not crossing(redo(run, fresh(run).step_name), lambda: world.thaw(late))
        world.attempt(run)
        assert [fresh(run).result] == world.gateway.charges()


@pytest.mark.parametrize("mends_first", [True, False])
def test_against_another_run_that_sends_the_same_entry(mends_first):
    with World("neither") as world:
        world.attempt(run := world.start(), Reply.NOT_SENT)
        control.pause(run.pk, "ada")
        step, rival = fresh(run).step_name, world.start()
        if mends_first:
            assert not crossing(redo(run, step), world.worker_for(rival).work)
        else:
            worker = world.attempt(rival, freezes="write")
            refusal = crossing(str, redo(run, step), then=lambda: world.thaw(worker))
            assert "happened" in refusal
        world.attempt(run)
        assert [fresh(run).result] == [fresh(rival).result] == world.gateway.charges()


def test_it_locks_a_paused_runs_children_before_any_entry():
    """A child's worker holds the child, and then asks for an entry that the parent has used."""
    bank, child = Bank(), Script(lambda run, _: run.wait("news"))

    def middle(run, amount):
        bank.pay(run, amount)
        run.children("kids", child.name, [{}])

    run = Script(middle).run()
    control.pause(run.pk, "ada")
    kid = Run.objects.get(agent=child.name)
    run.steps.create(name="later", kind="step", state="failed", started_at=run.created_at)

    def takes_the_entry():
        Entry.objects.select_for_update(nowait=True).get()

    assert not crossing(lambda: control.locked(kid.pk), redo(run, "later"), takes_the_entry)
    assert not fresh(kid).is_paused


@pytest.mark.parametrize("button", [control.cancel, lambda pk, by: mend(pk, by, from_step="last")])
def test_shared_entries_are_locked_in_one_order(button):
    bank = Bank()
    run = Script(lambda run, _: [run.effect(bank.toll, each, amount=1) for each in "ab"]).run()
    first, second = (Entry.objects.filter(subject=each) for each in "ab")
    first.update(abandoned=True)  # its row is now the later one in the table

    def takes_the_second():
        second.select_for_update(nowait=True).get()

    assert not crossing(
        first.select_for_update().get, lambda: button(run.pk, "ada"), takes_the_second
    )


def test_the_api_reports_the_plan_that_was_carried_out():
    run, answers = Script().run(amount=1), []
    post = posting(run)

    def another():
        mend(run.pk, "bob", input={"amount": 2})
        control.pause(run.pk, "bob")

    crossing(another, lambda: answers.append(post({"input": {"amount": 3}}).json()))
    assert answers[0]["changes"] == ["amount from 2 to 3"]


def test_a_late_charge_under_the_subject_that_was_corrected_needs_a_person():
    bank = Bank(Refused("no"))
    run = Script(lambda run, amount: run.effect(bank.toll, f"{amount}", amount=5), fails=1).run()
    old = entry()

    def confirm_late():
        with transaction.atomic():
            protocol.answers.confirm(
                protocol.answers.locked(old.pk), old.key, "late", "", clock.now()
            )

    assert not crossing(lambda: mend(run.pk, "ada", input={"amount": 2}), confirm_late)
    drain()
    (end,) = loose_ends(9)
    assert (end.entry, end.itself, bank.charged) == (old, True, [5])


@pytest.mark.parametrize("button", ["pause", "cancel", "resume", "mend", "page"])
def test_a_button_that_deadlocks_over_its_children_is_tried_again(button):
    """A webhook's one transaction signals two children, in the order that no parent locks them."""
    child = Script(lambda run, _: run.wait("news"))
    run = Script(lambda run, _: run.children("kids", child.name, [{}, {}])).run()
    run.steps.create(name="later", kind="step", state="failed", started_at=run.created_at)
    if button in ("resume", "mend"):
        control.pause(run.pk, "ada")
    first, second = Run.objects.filter(agent=child.name).order_by("pk")
    client = as_a("admin")
    press = {
        "mend": redo(run, "later"),
        "page": lambda: client.post(f"{run.get_absolute_url()}pause/"),
    }.get(button, lambda: getattr(control, button)(run.pk, "ada"))

    def signal_one():
        connection.cursor().execute("SET LOCAL deadlock_timeout = '30s'")
        send_signal(second, "news")

    assert not crossing(signal_one, press, then=lambda: send_signal(first, "news"))
    ends = {"cancel": "cancelled", "resume": "queued", "mend": "queued"}.get(button, "paused")
    assert {fresh(each).state for each in (run, first, second)} == {ends}
