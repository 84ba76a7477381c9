"""Starts the work, strikes at it, then plays the operator until all is done, and judges."""

import os
import random
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, InterfaceError, connection

from ledger import amendments
from ledger.models import Entry
from runs.engine import start
from runs.engine.batches.outputs import Export
from runs.models import Run
from runs.operations import control
from runs.status.run import run_statuses
from tests.chaos import providers
from tests.chaos.faults import LEASE_SECONDS, Faults, Host
from tests.support.inline import ORDER, STAGES, order
from tests.support.processes import Processes

RECORDS, SOURCES = 20_000, 12
ORDERS_A_NIGHT, ORDERS_A_RESEARCH = 1000, 50
BACKLOG = 150


def storm(options, postgres):
    call_command("migrate", verbosity=0)
    began, chance = time.monotonic(), random.Random(options.seed)
    give_up = began + options.minutes * 60
    provider = providers.Unreliable(options.seed)
    with provider, Processes(settings.CHECKPOINTS_HOME, quiet=True) as processes:
        processes.env = os.environ | _settings(provider)
        hosts = [Host(processes, number, postgres) for number in range(2 if postgres else 1)]
        faults, work = Faults(chance, hosts, postgres), list(_work(options.orders, provider))
        started, fault, misses = 0, faults.next_kind(), 0
        while faults.done.total() < options.faults and time.monotonic() < give_up:
            for host in hosts:
                host.keep_running()
            # Work comes in step with the faults, so that the last one still has something to hit.
            share = min((faults.done.total() + 1 + misses // 3) / options.faults, 1)
            with _through_an_outage():
                while started < share * len(work):
                    work[started]()
                    started += 1
                if Run.objects.filter(state="queued").count() > BACKLOG:
                    time.sleep(0.1)
                    continue  # or the faults would be over with most of the work still to do
            time.sleep(chance.uniform(0, 0.1))
            struck = faults.strike(fault)
            misses = 0 if struck else misses + 1
            fault = faults.next_kind() if struck or misses % 20 == 0 else fault
        faults.end()
        provider.calm, helped = True, Counter()
        while time.monotonic() < give_up:
            for host in hosts:
                host.keep_running()
            with _through_an_outage():
                while started < len(work):
                    work[started]()
                    started += 1
                if not Run.objects.filter(state__in=["queued", "waiting", "running"]).exists():
                    time.sleep(2 * providers.TIMEOUT_SECONDS)  # for any request still on its way
                    if not _help_along(provider, helped):
                        break
            time.sleep(0.5)
        took = time.monotonic() - began
        print(f"{options.orders:,} orders, in {took:.0f} s, with seed {options.seed}.")
        for what, counts in {
            "Faults": +faults.done,
            "By providers": provider.staged,
            "By hand": helped,
        }.items():
            kinds = ", ".join(f"{n} {name}" for name, n in counts.most_common())
            print(f"{what}: {counts.total():,} ({kinds})")
        short = ["It ran out of time."] if time.monotonic() > give_up else []
        needless = [f"{n} {what}." for what, n in helped.items() if what.startswith(("pay", "res"))]
        return [*short, *needless, *_findings(provider, options.orders), *_tracebacks(processes)]


def _settings(provider):
    env = {
        "CHECKPOINTS_LEASE_SECONDS": str(LEASE_SECONDS),
        "CHECKPOINTS_RETRY_SECONDS": "0.2",
        "CHECKPOINTS_DRAIN_SECONDS": "3",
        "CHECKPOINTS_FETCH_ALLOW": "127.0.0.1",
    }
    for stage in STAGES:
        env[f"CHECKPOINTS_{stage.upper()}_URL"] = f"{provider.url}/{stage}"
        env[f"CHECKPOINTS_{stage.upper()}_TIMEOUT_SECONDS"] = str(providers.TIMEOUT_SECONDS)
    return env | providers.SETTINGS


def _work(orders, provider):
    """Each is safe to repeat, since a start may be cut off too."""
    file = settings.CHECKPOINTS_HOME / "night.csv"
    file.write_text("id,email\n" + "".join(f"{n},a{n}@example.com\n" for n in range(RECORDS)))
    for number in range(orders):
        if number % ORDERS_A_NIGHT == 0:
            yield partial(start, "enrichment", key=str(number), file=file)
        if number % ORDERS_A_RESEARCH == 0:
            sources = [provider.page(f"{number}-{page}") for page in range(SOURCES)]
            yield partial(
                start,
                "research",
                key=str(number),
                input={"question": "A crash?", "sources": sources},
            )
        yield partial(order, str(number), order_id=str(number))
        if number % 20 == 0:  # a second run for the same order
            yield partial(order, f"{number} again", order_id=str(number))


@contextmanager
def _through_an_outage():
    try:
        yield
    except (DatabaseError, InterfaceError):
        connection.close()


def _help_along(provider, helped):
    """Takes the way out that each stopped run's page offers, going by the provider's record."""
    done = {(each["action"], each["subject"]): each["id"] for each in provider.effects}
    stopped = run_statuses(Run.objects.filter(state__in=["failed", "blocked"]))
    for each in stopped:
        if entry := each.preview.obstacle:
            made = done.get((entry.action, entry.subject), "")
            kind, said = (
                "happened" if made else "did-not-happen",
                {"by": "chaos", "reason": "The record"},
            )
            with suppress(amendments.NotAmended):  # its twin's run got there first
                amendments.amend(
                    entry.pk, entry.version, kind, confirmation_id=made, override=True, **said
                )
                helped[f"{entry.action}s amended"] += 1
        control.resume(each.run.pk, "chaos")
        helped[f"{each.run.state} runs resumed"] += 1
    return bool(stopped)


def _findings(provider, orders):
    done = Counter((each["action"], each["subject"]) for each in provider.effects)
    for effect in ((stage, str(number)) for number in range(orders) for stage in STAGES):
        if done[effect] != 1:
            yield f"The {effect[0]} for {effect[1]} happened {done[effect]} times."
    recorded = set(Entry.objects.values_list("action", "subject", "confirmation_id"))
    for each in provider.effects:
        if (each["action"], each["subject"], each["id"]) not in recorded:
            yield f"The ledger doesn't have {each}."
    ids = {(each["action"], each["subject"]): each["id"] for each in provider.effects}
    for run in Run.objects.filter(agent="fulfillment", state="succeeded"):
        if run.result != {stage: ids.get((stage, run.input["order_id"])) for stage in STAGES}:
            yield f"{run} ended with {run.result}."
    if wrong := {each["request"].get("amount") for each in provider.effects} - {
        ORDER["amount"],
        None,
    }:
        yield f"These amounts were charged: {wrong}."
    for agent, every in {"enrichment": ORDERS_A_NIGHT, "research": ORDERS_A_RESEARCH}.items():
        if Run.objects.filter(agent=agent).count() != len(range(0, orders, every)):
            yield f"A run of {agent} is missing."
    for run in Run.objects.exclude(state="succeeded"):
        yield f"{run} is {run.state}: {run.error}"
    for run in Run.objects.filter(agent="enrichment"):
        if [int(row["id"]) for row in Export(run).rows()] != list(range(RECORDS)):
            yield f"{run} doesn't have each record once."
    asked = provider.asked()
    for run in Run.objects.filter(agent="research", state="succeeded"):
        fetches = [asked[f"{run.key}-{page}"] for page in range(SOURCES)]
        if not all(fetches) or sum(fetches) >= SOURCES + run.attempt:
            yield f"{run} made {fetches} fetches in {run.attempt} attempts."


def _tracebacks(processes):
    for process in processes.started:
        before, found, after = process.log.read_text().partition("Traceback")
        if found:
            yield f"A log has a traceback: {before[-200:]}{found}{after[:3000]}"
