"""One order on the real engine and ledger, with workers that die or freeze where they are told.

Only one thread moves at a time, so a history always plays out in the same way.
"""

import threading
import uuid
from collections import Counter
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import patch

from django.db import connection

from ledger import actions
from ledger.base import clock
from ledger.base.authored import Unwinding
from ledger.base.money import Money
from ledger.models import Entry
from runs.agents.fulfillment.wording import PAYMENT
from runs.engine import Fatal, agent, leases, sql, start
from runs.engine.executor import execute
from runs.engine.first_send import FirstSend
from runs.engine.watch import Watch
from runs.models import Run, Step
from runs.models.states import DUE, FINAL, STOPPED
from runs.operations import control
from tests.ledger.gateway import KEY_LIFE, Gateway, Reply
from tests.support.inline import claim
from tests.support.waiting import fresh

TIMEOUT = timedelta(minutes=10)
SETTLES_AFTER = timedelta(hours=1)
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
# No few of these add up to another, so one mistake can't hide a second.
PRICES = [Money.of(*each) for each in [(10000, "usd"), (6001, "usd"), (95000, "eur"), (700, "jpy")]]

_here = threading.local()


def terms(price):
    return {"amount": price.minor_units, "currency": price.currency.lower()}


class Killed(Unwinding):
    pass


class Worker:
    """One attempt. It passes these points, and can be stopped at the nth of any:

    statement     before any SQL
    query         before SQL that is outside a transaction
    transaction   before a transaction takes its first lock
    write         before an entry is updated
    request       the request has left, and the provider has yet to get it
    answer        the provider has dealt with it, and the answer has yet to arrive
    lookup        the same, for a lookup
    """

    def __init__(
        self, claimed, reply, *, lookup_fails=False, ships=True, dies=None, freezes=None, nth=1
    ):
        self.claim, self.reply, self.lookup_fails, self.ships = claimed, reply, lookup_fails, ships
        self.is_outdated = False  # its run's step has been set aside since it began
        self.heard = set()  # the IDs that the provider has given it
        self.dies, self.freezes, self.nth = dies, freezes, nth
        self.passed, self.dead, self.key_in_flight = Counter(), False, None
        self.still, self.thawed, self.ended = threading.Event(), threading.Event(), Future()

    def work(self):
        _here.worker = self
        try:
            with connection.execute_wrapper(self._statement):
                execute(self.claim, Watch())
        except Killed:
            pass
        finally:
            _here.worker = None

    def begin(self):
        threading.Thread(target=self._work_apart, daemon=True).start()

    def wait(self):
        assert self.still.wait(30), "The worker neither froze nor ended"
        if self.ended.done():
            self.ended.result()

    def thaw(self):
        self.thawed.set()
        self.ended.result(30)

    def reach(self, point):
        self.passed[point] += 1
        if self.dead or (point == self.dies and self.passed[point] == self.nth):
            self.dead = True
            raise Killed
        if point == self.freezes and self.passed[point] == self.nth:
            self.still.set()
            self.thawed.wait()

    def _work_apart(self):
        try:
            try:
                self.work()
            finally:
                connection.close()
        except BaseException as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)
        self.still.set()

    def _statement(self, execute, statement, *rest):
        self.reach("statement")
        if not _in_a_transaction():
            begins = connection.in_atomic_block or statement.startswith(("BEGIN", "WITH entry"))
            self.reach("transaction" if begins else "query")
        if statement.startswith('UPDATE "ledger_entry"') or "UPDATE ledger_entry" in statement:
            self.reach("write")
        if statement.startswith("WITH entry"):  # a first send reads the database's clock itself
            ahead = f"(statement_timestamp() + interval '{self.world.ahead.total_seconds()} s')"
            statement = statement.replace("statement_timestamp()", ahead)
        return execute(statement, *rest)


def _in_a_transaction():
    if connection.vendor == "sqlite":
        return connection.connection.in_transaction
    return connection.connection.info.transaction_status.name != "IDLE"


class World(ExitStack):
    def __init__(self, kind):
        super().__init__()
        self.gateway, self.order = Gateway(kind), uuid.uuid4().hex
        self.frozen, self.dead, self.ahead = [], [], timedelta()
        self.workers = []
        self.receipts = []  # (run's ID, what it was told, how many requests had been sent by then)
        self.sent = []  # (run's ID, money, the charge that it refunds) of every request
        self.made_by = {}  # the run's ID for each ID that the provider gave out at its request
        real = clock.now
        self.enter_context(patch.object(clock, "now", lambda: real() + self.ahead))
        self.enter_context(
            patch.object(sql, "checkpoint", partial(self._checkpoint, sql.checkpoint))
        )
        self.enter_context(patch.dict(actions._declared))
        self.enter_context(patch.dict(actions._described, payment=[]))
        self.callback(lambda: Run.objects.all().delete())
        self.callback(self.thaw_all)
        self._declare()

    def _checkpoint(self, checkpoint, *given, **named):
        """Its SQL reads the real time, and the ledger compares that with its own."""
        written = checkpoint(*given, **named)
        if self.ahead:
            Step.objects.filter(pk=written.step_id).update(finished_at=clock.now())
        return written

    def leave_all_to_the_protocol(self):
        self.enter_context(patch.object(FirstSend, "send", lambda first: False))

    def _declare(self):
        @actions.action(
            "payment",
            dedupes_for=KEY_LIFE if self.gateway.has_keys else None,
            settles_after=SETTLES_AFTER if self.gateway.has_lookup else None,
            timeout=TIMEOUT,
            wording=PAYMENT,
        )
        def pay(call, *, amount, currency):
            return self._send(call, None)

        pay.undo(self._send)
        if self.gateway.has_lookup:
            pay.lookup(lambda call, **request: self._look_up(call.key))
            pay.undo_lookup(lambda call, charge: self._look_up(call.key))

        @agent(f"pay-{self.order}")
        def checkout(run, amount: int, currency: str):
            paid = run.effect(pay, self.order, amount=amount, currency=currency)
            if not _here.worker.ships:
                raise Fatal("out of stock")
            return paid.confirmation_id

        def branching(run, amount: int, currency: str, *, refunds):
            paid = run.try_effect(pay, self.order, amount=amount, currency=currency)
            if not _here.worker.is_outdated:
                self.receipts.append((run.id, paid, len(self.sent)))
            if refunds and not paid.refused:
                run.undo(paid)
            if not _here.worker.ships:
                raise Fatal("out of stock")
            return None if refunds or paid.refused else paid.confirmation_id

        @agent(f"try-{self.order}")
        def tries(run, amount: int, currency: str):
            return branching(run, amount, currency, refunds=False)

        @agent(f"refund-{self.order}")
        def refunds(run, amount: int, currency: str):
            return branching(run, amount, currency, refunds=True)

    def _send(self, call, refund_of):
        worker, money = _here.worker, Money.of(**call.request)
        self.sent.append((worker.claim.run_id, money, refund_of))
        worker.key_in_flight = call.key
        worker.reach("request")
        worker.key_in_flight, before = None, self.gateway.find(call.key)
        try:
            worker.heard.add(
                found := self.gateway.receive(call.key, money, refund_of, worker.reply)
            )
            return found
        finally:
            if not before and (done := self.gateway.find(call.key)):
                self.made_by[done.id] = worker.claim.run_id
            worker.reach("answer")

    def _look_up(self, key):
        if not (worker := getattr(_here, "worker", None)):
            return self.gateway.look_up(key)
        try:
            if worker.lookup_fails:
                raise TimeoutError("no answer")
            if found := self.gateway.look_up(key):
                worker.heard.add(found)
            return found
        finally:
            worker.reach("lookup")

    def entries(self):
        return Entry.objects.filter(subject=self.order).order_by("pk")

    def payment(self):
        return self.entries().get(action="payment")

    def start(self, price=PRICES[0], does="pay"):
        return start(f"{does}-{self.order}", input=terms(price))

    def forget_its_branch(self, run):
        """A person has set its step aside, so it may be told something else from now on."""
        self.receipts = [each for each in self.receipts if each[0] != run.pk]
        for worker in self.frozen:
            worker.is_outdated |= worker.claim.run_id == run.pk

    def confirmed_ids(self):
        """Those that the provider gave to a worker which lived to tell."""
        told = (each for each in self.workers if not each.dead and each not in self.frozen)
        return set().union(*(worker.heard for worker in told))

    def unfinished(self):
        return Run.objects.exclude(state__in=FINAL).order_by("pk")

    def worker_for(self, run, reply=Reply.OK, **fate):
        """Claims the run, however long it meant to wait. One that has stopped is resumed first."""
        if fresh(run).state in STOPPED:
            control.resume(run.pk, "operator")
        assert Run.objects.filter(pk=run.pk, state__in=DUE).update(due_at=LONG_AGO)
        self.workers.append(worker := Worker(claim(), reply, **fate))
        worker.world = self
        return worker

    def attempt(self, run, reply=Reply.OK, **fate):
        worker = self.worker_for(run, reply, **fate)
        if worker.freezes:
            worker.begin()
            worker.wait()
            if not worker.ended.done():
                self.frozen.append(worker)
        else:
            worker.work()
            if worker.dead:
                self.dead.append(worker)
        return worker

    def thaw(self, worker):
        self.frozen.remove(worker)
        worker.thaw()

    def thaw_all(self):
        while self.frozen:
            self.thaw(self.frozen[0])

    def release_dead_worker(self, worker, **how):
        self.dead.remove(worker)
        leases.release_dead_worker(leases.Death(worker.claim.worker, "was killed", **how))

    def expire_leases(self):
        Run.objects.filter(state="running").update(lease_until=LONG_AGO)
        leases.reap_expired()

    def pass_time(self, span):
        self.gateway.catch_up()
        # Beyond the promise: a sender that stays frozen until its key has been forgotten.
        for worker in list(self.frozen):
            key, now = worker.key_in_flight, clock.now()
            if self.gateway.remembers(key, now) and not self.gateway.remembers(key, now + span):
                self.thaw(worker)
                self.gateway.catch_up()
        self.ahead += span
