"""Each bad neighbour in turn, among healthy orders, with no other fault to take the blame."""

import time
from collections import Counter

from django.db import transaction
from django.db.models import Q

from ledger.base.reasons import Reason
from ledger.models import Send
from runs.models import Event, Run, Step
from runs.models.states import MOVING
from tests.chaos.agents import HARMS
from tests.chaos.judge import doubts_by_death
from tests.chaos.work import start_bad_neighbour, start_order
from tests.support.processes import living
from tests.support.waiting import fresh, until

IN_FLIGHT, TRIES, PATIENCE_SECONDS = 24, 5, 120
# Their process is drained before it ends. The others' dies with its sends in flight.
DRAINED = ("hang", "leak")
ENDINGS = {
    "hang": {Reason.TIMED_OUT},
    "leak": {""},
    "hold_the_gil": {Reason.TIMED_OUT, Reason.CRASHED},
    "segfault": {Reason.CRASHED},
}


class Neighbourhood:
    def __init__(self, hosts, first_number):
        self.hosts, self.next_number = hosts, first_number

    def findings(self):
        for harm in HARMS:
            began, first = time.monotonic(), self.next_number
            for _ in range(TRIES):  # it may have had a process to itself
                run, beside = self._live_beside(harm)
                if beside:
                    break
            else:
                yield f"{run} never shared a process with an order."
            if run.reason not in ENDINGS[harm]:
                yield f"{run} is {run.state}: {run.error}"
            subjects = list(map(str, range(first, self.next_number)))
            deaths = doubts_by_death(Send.objects.filter(entry__subject__in=subjects))
            print(
                f"{run}, beside {beside} of {len(subjects)} orders, in "
                f"{time.monotonic() - began:.0f} s. Keyless sends in doubt: {sum(deaths)}, "
                f"and at most {max(deaths, default=0)} from one death.",
                flush=True,
            )
            for what, count in Counter(_harm_done(harm, subjects)).items():
                yield f"{run}: {count} x {what}"

    def _live_beside(self, harm):
        """Orders flow until it has ended and the processes that it harmed are gone."""

        def is_over():
            self._top_up()
            harmed = {pid for pid, _ in _strikes(run)}
            return not fresh(run).is_moving and not any(
                harmed & living(host.process.pid) for host in self.hosts
            )

        def seen():
            states = dict(Counter(Run.objects.values_list("state", flat=True)))
            logs = "\n".join(host.process.log.read_text()[-3000:] for host in self.hosts)
            return f"{run}, which is {fresh(run).state} after {_strikes(run)}, in {states}:\n{logs}"

        self._top_up()
        until(Run.objects.filter(state="running").exists, "an order to start", PATIENCE_SECONDS)
        run = start_bad_neighbour(harm)
        until(is_over, seen, PATIENCE_SECONDS, every=0.1)
        moving = Run.objects.filter(state__in=MOVING)
        until(lambda: not moving.exists(), seen, PATIENCE_SECONDS, every=0.1)
        return fresh(run), max((beside for _, beside in _strikes(run)), default=0)

    @transaction.atomic
    def _top_up(self):
        for _ in range(IN_FLIGHT - Run.objects.filter(state__in=MOVING).count()):
            start_order(self.next_number)
            self.next_number += 1


def _strikes(run):
    notes = run.events.filter(kind=Event.Kind.NOTE).values_list("detail", flat=True)
    return [tuple(map(int, note.split())) for note in notes]


def _harm_done(harm, subjects):
    orders = Run.objects.filter(agent="fulfillment", key__in=subjects)
    for run in orders.exclude(state="succeeded"):
        in_doubt = run.reason == Reason.IN_DOUBT and run.step_name.startswith("notification:")
        if harm in DRAINED or not in_doubt:
            yield f"an order is {run.state} at {run.stage}: {run.cause}"
    for step in Step.objects.filter(Q(failures__gt=0) | Q(tries_spent__gt=0), run__in=orders):
        sends = Send.objects.filter(entry=step.entry_id).order_by("pk")
        met = [send.detail or send.outcome for send in sends]
        yield f"an order spent a try at {step.name.partition(':')[0]}, whose sends met {met}"
    if harm in DRAINED:
        for send in Send.objects.filter(entry__subject__in=subjects).exclude(outcome="confirmed"):
            yield f"a send was not confirmed: {send.detail}"
        for event in Event.objects.filter(run__in=orders, kind=Event.Kind.CRASHED):
            yield f"an order was charged with a crash: {event.detail}"
