"""Bad neighbours: threaded agents that harm the process which they share with orders."""

import ctypes
import os
import resource
import time

from runs.engine import agent
from runs.models import Run

GROWTH_MB = 200
# Far past every deadline, so only a kill ends it.
STUCK_SECONDS = 300

_leaked = []


def hang():
    time.sleep(STUCK_SECONDS)


def leak():
    _leaked.append(b"x" * ((GROWTH_MB + 20) << 20))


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
    """Notes its process and the orders in it first, to show that there were some to harm."""
    worker = Run.objects.get(pk=run.id).worker
    beside = Run.objects.filter(agent="fulfillment", state="running", worker=worker).count()
    run.note(f"{os.getpid()} {beside}")
    run.step(harm, HARMS[harm], timeout=10 if harm == "leak" else 1)
