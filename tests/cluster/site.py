"""The product on its five hosts, set up as docs/how-to/production.md says, and its judge."""

import random
import time
from collections import Counter

from django.db import connection

from runs.models import Run, Worker
from runs.models.states import MOVING
from tests.chaos import judge
from tests.chaos.outages import through_an_outage
from tests.chaos.person import Person
from tests.cluster.shop import Shop
from tests.support.processes import PROGRAM
from tests.support.waiting import until

PATIENCE_SECONDS = 120


class Site:
    def __init__(self, switch, databases, provider):
        self.switch, self.databases, self.provider = switch, databases, provider
        self.webs = [switch.add(f"web-{number}") for number in (1, 2)]
        self.workers = [switch.add(f"work-{number}") for number in (1, 2, 3)]
        self.person = Person(random.Random(1), provider, thin=1)
        for web in self.webs:  # both at once, so both try to migrate
            web.spawn(*PROGRAM, "serve", "--workers", 0, "--host", web.address)
        self.wait(lambda: all("is at" in web.log.read_text() for web in self.webs), "the pages")
        token = self.command("token", "add", "shop", "--verbs", "start").stdout.strip()
        self.shop = Shop(self.webs, token)

    def start_workers(self, delayed=()):
        known = list(Worker.objects.values_list("pk", flat=True))
        for host in self.workers:
            host.spawn(*PROGRAM, "work", DATABASE_URL=self.databases.url(delayed=host in delayed))
        hosts = Worker.objects.exclude(pk__in=known).values("host").distinct()
        self.wait(lambda: hosts.count() == len(self.workers), "workers on every host")

    def command(self, *arguments, check=True):
        return self.webs[0].run(*PROGRAM, *arguments, check=check)

    def wait(self, condition, what):
        def holds():
            with through_an_outage():
                return condition()

        def account():
            logs = [
                f"{host.name}: {host.log.read_text()[-600:]}"
                for host in self.switch.hosts
                if host.started
            ]
            return "\n".join([what, *logs])

        until(holds, account, PATIENCE_SECONDS, every=0.2)

    def catch_up(self):
        """Waits until each order so far has been taken, and has ended or needs a person."""
        began, orders = time.monotonic(), range(self.shop.orders)
        self.wait(lambda: all(number in self.shop.run_ids for number in orders), "the answers")
        moving = Run.objects.filter(key__in=map(str, orders), state__in=MOVING)
        self.wait(lambda: not moving.exists(), "the orders to end")
        return time.monotonic() - began

    def trade(self, orders):
        """Waits until the shop has had that many more orders taken."""
        goal = len(self.shop.run_ids) + orders
        self.wait(lambda: len(self.shop.run_ids) >= goal, "more orders to be taken")

    def fail_over(self):
        connection.close()
        self.databases.fail_over()

    def findings(self):
        """Clears up as the person on duty would, then judges by what the providers saw."""
        self.shop.closed.set()
        self.catch_up()
        for _ in range(5):
            if self.person.help_along():
                self.catch_up()
        shop, helped = self.shop, self.person.helped
        answers = Counter(shop.answers)
        print(f"{shop.orders:,} orders and {len(self.provider.effects):,} effects.")
        print(f"Answers: {dict(answers)}. By hand, afterwards: {dict(helped)}.")
        yield from judge.effects(self.provider, shop.orders, self.person)
        yield from judge.ledger(self.provider)
        succeeded = {str(run.pk) for run in Run.objects.filter(state="succeeded").only("pk")}
        for number, run_id in shop.run_ids.items():
            if run_id not in succeeded:
                yield f"Order {number} was taken as {run_id}, and no such run has succeeded."
        for what in helped:
            if what.startswith(("payment", "reservation")):  # these have keys
                yield f"{helped[what]} {what}."
        for (name, status), times in answers.items():
            if status not in (200, 201, 503, None):
                yield f"{name} answered {status}, {times} times."
        for host in self.webs + self.workers:
            took_orders = answers[host.name, 200] + answers[host.name, 201]
            if not (took_orders or host.address in self.provider.callers):
                yield f"{host.name} did none of the work."
            if any(process.poll() is not None for process in host.started):
                yield f"The program on {host.name} has ended."
            before, found, after = host.log.read_text().partition("Traceback")
            if found:
                yield f"{host.name} logged: {before[-200:]}{found}{after[:3000]}"
