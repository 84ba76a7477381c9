"""An agent that branches and undoes, with its providers and what an admin may do to it."""

import uuid
from datetime import timedelta

from ledger import amendments
from ledger.actions import action
from ledger.base.money import Money
from runs.agents.fulfillment.wording import PAYMENT
from runs.engine import agent, ledger_runs, start
from runs.status.loose_ends import loose_ends
from tests.ledger.gateway import KEY_LIFE, Gateway, Reply
from tests.support.inline import finish
from tests.support.ledger_pages import entry_of
from tests.support.time import skip

SIGNED = {"by": "ada", "reason": "Asked the provider"}


class Shop:
    """Pays, tries to reserve, and refunds if that is refused. `at` has what to do at each point."""

    def __init__(self):
        self.bank, self.depot = Gateway("key"), Gateway("both")
        self.replies = {"pay": [], "refund": [], "reserve": []}
        self.at, self.receipts, self.subject = {}, [], "1042"

        @action("payment", dedupes_for=KEY_LIFE, wording=PAYMENT, retries=0)
        def pay(call, *, amount, currency):
            return self.bank.receive(call.key, Money.of(amount, currency), None, self._next("pay"))

        @pay.undo
        def refund(call, charge):
            money = Money.of(**call.request)
            return self.bank.receive(call.key, money, charge, self._next("refund"))

        @action("reservation", dedupes_for=KEY_LIFE)
        def reserve(call):
            return self.depot.receive(call.key, None, None, self._next("reserve", Reply.REFUSE))

        reserve.lookup(lambda call: self.depot.look_up(call.key))
        self.pay, self.reserve, self.name = pay, reserve, f"shop-{uuid.uuid4().hex[:8]}"

        @agent(self.name)
        def checkout(run, subject: str, refunds: bool = True):
            paid = run.effect(pay, subject, amount=8420, currency="usd")
            self._reach("paid", run, paid)
            if not refunds:
                return None
            stock = run.try_effect(reserve, subject)
            self._reach("tried", run, stock)
            if stock.refused:
                self._reach("undone", run, run.undo(paid))
            return stock.refused

    def _next(self, what, usual=Reply.OK):
        return self.replies[what].pop(0) if self.replies[what] else usual

    def _reach(self, point, run, receipt):
        self.receipts.append((point, receipt))
        self.at.get(point, lambda run: None)(run)

    def got(self, point):
        return [receipt for where, receipt in self.receipts if where == point]

    def start(self, **given):
        return start(self.name, input={"subject": self.subject, **given})

    def order(self, **given):
        return finish(self.start(**given))

    def once(self, point, do):
        self.at[point] = lambda run: (self.at.pop(point), do())

    def refunds(self):
        return [done.refund_of for done in self.bank.record if done.refund_of]


def nap(run):
    run.sleep("nap", timedelta(days=30))


def woken(run):
    skip(days=30)
    return finish(run)


def say(kind, name="payment", **more):
    entry = entry_of(name)
    return amendments.amend(entry.pk, entry.version, kind, **SIGNED, **more)


def refund_as_an_admin(subject="1042"):
    entry = entry_of(subject=subject)
    return ledger_runs.start_undo(entry.pk, entry.version, **SIGNED)


def said():
    return [end.sentence for end in loose_ends(9)]
