"""Bad neighbours: threaded agents that harm the process which they share with orders."""

import ctypes
import os
import resource
import time

from ledger.base import clock
from ledger.base.outages import surely
from runs.engine import agent
from runs.models import Event, Run

GROWTH_MB = 200
# Far past every deadline, so only a kill ends it.
STUCK_SECONDS = 300

_leaked = []


def hang():
    time.sleep(STUCK_SECONDS)


def leak():
    """A megabyte at a time, since one large piece would also keep the GIL."""
    for _ in range(GROWTH_MB + 20):
        _leaked.append(b"x" * (1 << 20))


def hold_the_gil():
    give_up = time.monotonic() + STUCK_SECONDS
    while time.monotonic() < give_up:
        ctypes.PyDLL(None).sleep(STUCK_SECONDS)  # a call through PyDLL keeps the GIL


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


HARMS = {each.__name__: each for each in (hang, leak, hold_the_gil, segfault)}


@agent("bad-neighbour", title="Bad neighbour: {harm}", threaded=True, retries=0)
def bad_neighbour(run, harm: str):
    run.step(harm, strike, run.id, harm, timeout=10 if harm in ("leak", "segfault") else 1)


def strike(run_id, harm):
    surely(lambda: _note_its_neighbours(run_id), alive=lambda: None)  # it has no second try
    HARMS[harm]()


def _note_its_neighbours(run_id):
    """Notes its process and the orders in it, to show that there were some to harm."""
    run = Run.objects.get(pk=run_id)
    beside = Run.objects.filter(agent="fulfillment", state="running", worker=run.worker).count()
    seen = f"{os.getpid()} {beside}"
    run.events.create(kind=Event.Kind.NOTE, attempt=run.attempt, detail=seen, at=clock.now())
