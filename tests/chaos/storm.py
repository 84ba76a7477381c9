"""Starts the work, strikes at it, then clears up until all is done, and judges."""

import os
import random
import time
from collections import Counter
from statistics import median

from django.conf import settings
from django.core.management import call_command
from django.db import transaction

from ledger.base import clock
from ledger.models import Entry
from runs.models import Run
from runs.models.run import NEVER
from runs.models.states import MOVING
from tests.chaos import (
    agents,
    billing,
    judge,
    judge_nights,
    judge_statement,
    judge_waits,
    nights,
    providers,
)
from tests.chaos.faults import LEASE_SECONDS, Faults
from tests.chaos.hosts import Groups, Host
from tests.chaos.judge_home import Home
from tests.chaos.neighbours import Neighbourhood
from tests.chaos.outages import through_an_outage
from tests.chaos.outside import Outside
from tests.chaos.person import Person
from tests.chaos.work import mixed_work, spare_work
from tests.support import shop

STARTS_A_COMMIT, BACKLOG = 50, 400
# Children queue behind the orders of their wave, so the last faults wait for them.
LAST_BACKLOG = 40
WORKERS = {
    "CHECKPOINTS_LEASE_SECONDS": str(LEASE_SECONDS),
    "CHECKPOINTS_RETRY_SECONDS": "0.2",
    "CHECKPOINTS_DRAIN_SECONDS": "3",
    "CHECKPOINTS_FETCH_ALLOW": "127.0.0.1",
    "CHECKPOINTS_AGENTS": ",".join(
        [agents.__name__, billing.__name__, nights.__name__, "tests.chaos.patches"]
    ),
    "CHECKPOINTS_WORKER_GROWTH_MB": str(agents.GROWTH_MB),
}


def storm(options, postgres, provider):
    call_command("migrate", verbosity=0)
    shop.create_tables()
    # The orders that have other work beside them.
    mixed = options.orders // options.thin
    nights.create_table()
    with Groups(settings.CHECKPOINTS_HOME) as processes:
        processes.env = os.environ | WORKERS
        hosts = [Host(processes, number, postgres) for number in range(2 if postgres else 1)]
        weather = Storm(options, hosts, postgres, provider)
        person, neighbourhood = weather.person, Neighbourhood(hosts, options.orders)
        findings = [] if options.without else list(neighbourhood.findings())
        with weather.outside:
            weather.rage()
            weather.say("Calm")
            weather.clear_up()
        weather.say("Cleared up")
        if not weather.has_time:
            findings.append("It ran out of time.")
        for fault, _ in weather.faults.owed:
            findings.append(f"{fault.__name__} never met its runs.")
        findings += judge.effects(provider, neighbourhood.next_number, person)
        person.settle_loose_ends()
        weather.report()
        # These have keys, so they should never need a person.
        needless = [
            what for what in person.helped if what.startswith(("payment", "reservation", "invoice"))
        ]
        findings += [
            *(f"{person.helped[what]} {what}." for what in needless),
            *judge.ledger(provider),
            *judge_statement.statement(provider),
            *weather.home.findings,
            *judge.runs(provider, mixed, person),
            *judge.stops(person),
            *judge.mendings(provider, person),
            *judge_nights.tables(mixed),
            *judge_waits.checkouts(provider, mixed, weather.outside),
            *judge_waits.families(provider, mixed),
            *judge_waits.handlers(),
            *judge_waits.limit(provider),
            *judge.logs(processes),
        ]
        weather.say("Judged")
        return findings


class Storm:
    def __init__(self, options, hosts, postgres, provider):
        self.options, self.hosts, self.provider = options, hosts, provider
        self.began, self.chance = time.monotonic(), random.Random(options.seed)
        self.faults = Faults(self.chance, hosts, postgres)
        self.person = Person(self.chance, provider, options.thin)
        self.outside, self.in_flight = Outside(options.seed), []
        self.work, self.started = list(mixed_work(options.orders, options.thin, provider)), 0
        self.home, self.thousands = Home(provider), 0

    @property
    def has_time(self):
        return time.monotonic() < self.began + self.options.minutes * 60

    def rage(self):
        self.provider.calm = False
        faults, misses, fault = self.faults, 0, self.faults.next_kind()
        wave, running = self.options.wave, 0
        while faults.done.total() < self.options.faults and self.has_time:
            self._restart_hosts()
            # Work comes in step with the faults, so that the last one still has something to hit.
            share = (faults.done.total() + misses // 3) / self.options.faults
            with through_an_outage():
                self._start_up_to((int(share * len(self.work)) // wave + 1) * wave)
                self.person.meddle(self.started)
                faults.strike_one_that_is_owed()
                backlog = BACKLOG if self.started < len(self.work) else LAST_BACKLOG
                if _able_to_go_on().count() > backlog:
                    time.sleep(0.1)
                    continue  # or the faults would be over with most of the work still to do
            time.sleep(self.chance.uniform(0, 0.2))
            with through_an_outage():
                running = Run.objects.filter(state="running").count()
            if struck := faults.strike(fault):
                self.in_flight.append(running)
            misses = 0 if struck else misses + 1
            # Ranges may be long in coming, and the other targets come with the next wave.
            gives_up = misses % 20 == 0 or (fault == faults.kill_a_ranges_worker and misses > 1)
            fault = faults.next_kind() if struck or gives_up else fault
        faults.end()
        self.provider.calm = True

    def clear_up(self):
        waited, still = False, 0
        while self.has_time:
            self._restart_hosts()
            with through_an_outage():
                self._start_up_to(len(self.work))
                self.person.meddle(self.started)  # on a busy machine, children begin late
                self.faults.strike_one_that_is_owed()
                sending = Entry.objects.filter(state="pending", deadline__gt=clock.now())
                busy = _able_to_go_on() | Run.objects.filter(follow_up_due=True)
                if self.outside.is_busy or busy.exists() or sending.exists():
                    still = 0
                elif (still := still + 1) > 1:  # by now the outside has seen what has just parked
                    if not waited:  # for any stalled request that is still on its way
                        time.sleep(providers.TIMEOUT_SECONDS + 1)
                        waited, still = True, 0
                    else:
                        self.home.look()
                        still = 0
                        if self.person.help_along():
                            continue
                        if not self.faults.owed:
                            return
                        self.work += spare_work(len(self.work))
            time.sleep(0.3)

    def say(self, what):
        seconds, own = time.monotonic() - self.began, time.process_time()
        print(f"{what} at {seconds:.0f} s. This process has used {own:.0f} s of CPU.", flush=True)

    def report(self):
        in_flight = self.in_flight or [0]  # no fault may have been struck
        print(
            f"{self.options.orders:,} orders, in {time.monotonic() - self.began:.0f} s, with seed "
            f"{self.options.seed}. Runs were in flight at {sum(map(bool, in_flight)):,} "
            f"faults: {median(in_flight):.0f} at the median, and up to {max(in_flight)}."
        )
        stopped = self.person.found_stopped
        for what, counts in {
            "Faults": self.faults.done,
            "By providers": self.provider.staged,
            "From outside, each twice at once": self.outside.moments,
            "By hand, meanwhile": self.person.meddled,
            "Found stopped": Counter({" ".join(key): n for key, n in stopped.items()}),
            "By hand, afterwards": self.person.helped,
        }.items():
            kinds = ", ".join(f"{n} {name}" for name, n in counts.most_common() if n)
            print(f"{what}: {counts.total():,} ({kinds})")
        print(judge_waits.summary(self.provider))
        print(judge_nights.summary())
        print(judge_statement.summary(self.provider))
        print(self.home.summary())
        deaths = judge.doubts_from_faults(self.provider)
        print(
            f"Keyless sends that faults left in doubt: {sum(deaths):,}, "
            f"and at most {max(deaths, default=0)} from one death."
        )

    def _restart_hosts(self):
        for host in self.hosts:
            host.keep_running()

    def _start_up_to(self, count):
        while starts := self.work[self.started : min(count, self.started + STARTS_A_COMMIT)]:
            with transaction.atomic():
                for start in starts:
                    start()
            self.started += len(starts)
            thousands = self.options.orders * self.started // len(self.work) // 1000
            if thousands > self.thousands:
                self.thousands = thousands
                self.say(f"Started about {thousands * 1000:,} orders")


def _able_to_go_on():
    """Leaves out the runs that only another can wake."""
    return Run.objects.filter(state__in=MOVING).exclude(due_at=NEVER)
