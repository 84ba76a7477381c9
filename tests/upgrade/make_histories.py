# ruff: noqa: E402
"""Writes histories_0_1_0.jsonl. It runs on 0.1.0's code, from the root of a checkout of that:

    PYTHONPATH=. python /path/to/tests/upgrade/make_histories.py

Each history is one subject's payment, added to the stored database of 0.1.0. A line holds the
names of a table's columns, one of its rows, or one effect from the provider's own record.
"""

import json
import os
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.apps import apps
from django.conf import settings
from django.db import connection
from runs.engine.executing import execute

from ledger import amendments, clock, holds, values
from ledger.models import Entry
from runs.engine import agent, control, errands, leases, start
from runs.engine.watch import Watch
from runs.models import Run
from runs.providers.configured import configured_action
from tests.support.inline import claim, drain
from tests.support.provider import DROP, LOSE, Provider
from tests.upgrade.contents import Vanish, VanishInASend

HERE = Path(__file__).parent
TABLES = [
    *(f"ledger.{name}" for name in ("Entry", "Send", "Finding", "Amendment")),
    *(f"runs.{name}" for name in ("Run", "Step", "Checkpoint", "Event")),
]
provider = Provider()
histories = []


@agent("stored-payment")
def pay(run, subject: str, action: str, amount: int, currency: str):
    run.effect(configured_action(action), subject, amount=amount, currency=currency)
    run.halt("approval", "it needs a look")


def configure(**options):
    for name, config in settings.CHECKPOINTS_PROVIDERS.items():
        config.update(identity="stored", undo=True, dedupes_for=1e9, lookup=False)
        config.update(options, url=f"{provider.url}/{name}")
    configured_action.cache_clear()
    for name in settings.CHECKPOINTS_PROVIDERS:
        configured_action(name)


class Order:
    def __init__(self, subject, action="payment"):
        self.subject, self.action = subject, action

    def entry(self, suffix=""):
        return Entry.objects.get(subject=self.subject, action=self.action + suffix)

    def id(self, index):
        """As an admin would read it from the provider's record."""
        return [each["id"] for each in provider.effects if each["subject"] == self.subject][index]

    def start(self, amount=10000, currency="usd"):
        given = {"subject": self.subject, "action": self.action}
        self.run = start("stored-payment", input=given | {"amount": amount, "currency": currency})

    def order(self, amount=10000, currency="usd", faults=()):
        provider.fail(self.action, *faults)
        self.start(amount, currency)
        drain()

    def in_doubt(self, fault=DROP):
        self.order(faults=[fault, 402])

    def cancel(self):
        control.cancel(self.run.pk, "olga")
        drain()

    def resume(self):
        control.resume(self.run.pk, "olga")
        drain()

    def say(self, kind, confirmation_id="", of=""):
        entry = self.entry(of)
        told = {"by": "ada", "reason": "Seen", "confirmation_id": confirmation_id}
        amendments.amend(entry.pk, entry.version, kind, override=True, **told)

    def begin_refund(self):
        self.undo_run = errands.start_undo(self.entry().pk, self.entry().version, "ada", "Returned")

    def refund(self, *faults):
        provider.fail(f"{self.action}/undo", *faults)
        self.begin_refund()
        drain()

    def reorder(self, amount, currency="usd"):
        self.order(amount, currency)
        self.say("again")
        self.resume()

    @contextmanager
    def late_answer(self, suffix=""):
        """The provider does what is due, and its answer comes after the body, to a lost worker."""
        gate, claimed = provider.gate(self.action + suffix, after=True), claim()
        worker = threading.Thread(target=lambda: (execute(claimed, Watch()), connection.close()))
        worker.start()
        gate.wait()
        Run.objects.filter(pk=claimed.run_id).update(lease_until=clock.now() - timedelta(hours=1))
        leases.reap_expired()
        control.pause(claimed.run_id, "olga")
        yield
        gate.open()
        worker.join()

    def undone_by_hand(self, confirmation_id):
        body = {"action": "payment/undo", "subject": self.subject, "undoes": confirmation_id}
        provider.perform(f"by hand {confirmation_id}", body)

    def fails_afterwards(self, confirmation_id):
        next(each for each in provider.effects if each["id"] == confirmation_id)["failed"] = True


def history(function):
    histories.append(function)
    return function


@history
def refunded_then_ordered_for_less(it):
    it.order(), it.cancel(), it.refund(), it.reorder(6000)


@history
def refunded_then_ordered_in_euros(it):
    it.order(1000), it.cancel(), it.refund(), it.reorder(95000, "eur"), it.cancel(), it.refund()


@history
def held_then_ordered_for_more(it):
    holds.hold("payment", "ada")
    it.order(1000), it.cancel()
    holds.release("payment", "ada")
    it.order(500, "jpy")


@history
def refused_then_ordered_for_less(it):
    it.order(faults=[402]), it.cancel(), it.order(6000)


@history
def refunded_twice(it):
    it.order(), it.refund(), it.fails_afterwards(it.id(1))
    it.say("happened", it.id(0)), it.refund()


@history
def reversed_by_hand(it):
    it.order(), it.undone_by_hand(it.id(0)), it.say("reversed")


@history
def reversed_in_doubt(it):
    it.in_doubt(), it.undone_by_hand(it.id(0)), it.say("reversed")


@history
def reversed_in_doubt_then_not(it):
    it.in_doubt(), it.say("reversed"), it.say("happened", it.id(0))


@history
def reversed_in_doubt_then_named(it):
    it.start()
    with it.late_answer():
        it.undone_by_hand(it.id(0)), it.say("reversed")


@history
def done_again(it):
    it.order(), it.say("again"), it.resume()


@history
def done_again_for_less(it):
    it.order(), it.cancel(), it.reorder(6000)


@history
def done_again_and_dealt_with(it):
    it.order(), it.say("again"), it.resume(), it.say("keep")


@history
def the_new_one_refunded(it):
    it.order(), it.cancel(), it.reorder(6000), it.refund()


@history
def the_earlier_one_taken(it):
    it.order(), it.say("again"), it.say("happened", it.id(0))


@history
def the_earlier_one_taken_after_a_refund(it):
    it.order(), it.say("again"), it.resume(), it.refund(), it.say("happened", it.id(0))


@history
def doubt_done_again(it):
    it.in_doubt(), it.cancel(), it.say("again")


@history
def doubt_done_again_for_less(it):
    it.in_doubt(), it.cancel(), it.reorder(6000)


@history
def notified_again(it):
    it.action = "notification"
    it.in_doubt(), it.say("again"), it.resume(), it.say("again"), it.resume()


@history
def late_under_an_old_key(it):
    it.start()
    with it.late_answer():
        it.say("again"), it.resume()


@history
def late_after_a_denial(it):
    it.start()
    with it.late_answer():
        it.say("did-not-happen")


@history
def late_after_a_typing_error(it):
    it.start()
    with it.late_answer():
        it.say("happened", "mistyped")
    it.say("happened", it.id(0)), it.say("keep")


@history
def found_by_a_lookup(it):
    configure(lookup=True)
    it.order(faults=[DROP])
    configure()


@history
def denied_then_resent(it):
    it.order(), it.say("did-not-happen"), it.resume()


@history
def denied(it):
    it.order(), it.fails_afterwards(it.id(0)), it.say("did-not-happen")


@history
def lost_and_denied(it):
    it.in_doubt(LOSE), it.say("did-not-happen"), it.resume()


@history
def corrected(it):
    it.in_doubt(), it.say("happened", "wrong"), it.say("happened", it.id(0))


@history
def accepted(it):
    it.order(), it.cancel(), it.order(6000), it.say("accept"), it.resume()


@history
def released(it):
    it.in_doubt()
    control.release_entry(it.run.pk, it.entry().pk, it.entry().version, "ada", "Not needed")


@history
def proposal_of_a_cancelled_run(it):
    it.in_doubt(), it.order(6000), it.cancel()


@history
def proposal_of_a_blocked_run(it):
    it.order(), it.cancel(), it.order(6000)


@history
def cancelled_and_dealt_with(it):
    it.order(), it.cancel(), it.say("keep")


@history
def cancelled_again(it):
    it.order(), it.cancel(), it.say("keep"), it.order(), it.cancel()


@history
def outside_with_no_request(it):
    amendments.enter("payment", it.subject, "till-8", by="ada", reason="Cash")
    it.say("again"), it.order(6000)


@history
def outside_and_done_again(it):
    asked = values.encode({"amount": 2500, "currency": "usd"})
    amendments.enter("payment", it.subject, "till-9", by="ada", reason="Cash", request_json=asked)
    it.say("again"), it.order(2500)


@history
def refund_called_off(it):
    it.order(), it.refund(402), it.say("happened", it.id(0))


@history
def refund_refused(it):
    it.order(), it.refund(402), it.say("happened", it.id(0)), it.refund(402)


@history
def refund_in_doubt(it):
    it.order(), it.refund(DROP, 402)


@history
def refund_in_doubt_then_seen(it):
    it.order(), it.refund(DROP, 402), it.say("happened", it.id(1), of=":undo")


@history
def refund_in_doubt_done_again(it):
    it.order(), it.refund(LOSE, 402), it.say("again", of=":undo")


@history
def refund_late_under_an_old_key(it):
    it.order(), it.begin_refund()
    with it.late_answer("/undo"):
        it.say("again", of=":undo")


@history
def refund_late_after_a_new_order(it):
    it.order(), it.cancel(), it.begin_refund()
    with it.late_answer("/undo"):
        it.say("did-not-happen", of=":undo"), it.say("happened", it.id(0)), it.reorder(6000)


@history
def ordered_again_through_another_provider(it):
    it.order(), it.cancel(), it.refund()
    configure(identity="another")
    it.reorder(6000)
    configure()


@history
def cancelled_in_mid_send(it):
    it.start()
    with it.late_answer():
        it.cancel()


@history
def cancelled_and_never_answered(it):
    it.start()
    with suppress(Vanish):
        execute(claim(), VanishInASend())
    control.cancel(it.run.pk, "olga")  # no worker is left to check on it


def rows(label):
    return apps.get_model(label).objects.order_by("pk").values_list(*columns(label))


def columns(label):
    return [field.attname for field in apps.get_model(label)._meta.concrete_fields]


def open_the_stored_database():
    with closing(sqlite3.connect(":memory:")) as stored:
        stored.executescript((HERE / "stored/0.1.0-sqlite.sql").read_text())
        connection.ensure_connection()
        stored.backup(connection.connection)
    # Its own runs are not to be taken up here.
    Run.objects.update(queue="elsewhere")
    Run.objects.filter(state="running").update(lease_until=clock.now() + timedelta(days=1))


def write(path, make):
    open_the_stored_database()
    with provider:
        configure()
        before = {label: set(map(repr, rows(label))) for label in TABLES}
        provider.effects += [{"subject": "", "key": "", "id": ""}] * 100  # past the stored IDs
        make()
    Run.objects.update(traceback="")  # which names this machine's folders
    lines = [{"effect": each} for each in provider.effects[100:]]
    for label in TABLES:
        lines.append({"table": label, "columns": columns(label)})
        lines += [row for row in rows(label) if repr(row) not in before[label]]
    path.write_text("".join(json.dumps(it, default=str, separators=",:") + "\n" for it in lines))


if __name__ == "__main__":
    write(
        HERE / "histories_0_1_0.jsonl",
        lambda: [each(Order(each.__name__)) for each in histories],
    )
