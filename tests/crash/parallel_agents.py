"""An agent with parallel calls, some of which misbehave, for a process alone or a shared one."""

import ctypes
import os
import time
from functools import partial

from django.contrib.auth.models import Group
from django.db import transaction

from runs.engine import agent
from tests.support.agents import visit


def hang_in_a_transaction():
    with transaction.atomic():
        Group.objects.create(name="never committed")
        time.sleep(600)


async def block_the_loop():
    time.sleep(600)


async def wait_on_the_loop():
    pass


FAULTS = {
    "hang": partial(time.sleep, 600),
    "lock": hang_in_a_transaction,
    "gil": partial(ctypes.PyDLL(None).sleep, 600),
    "loop": block_the_loop,
    "async": wait_on_the_loop,
    "": os.getpid,
}


def call(url, pause, fault):
    visit(url)
    time.sleep(pause)
    return FAULTS[fault]()


def at_once(run, calls: dict[str, tuple[str, float, str]], timeout: float, concurrency: int):
    return run.parallel(
        {name: partial(call, *each) for name, each in calls.items()},
        concurrency=concurrency,
        timeout=timeout,
        retries=0,
        fallback=lambda name, error: str(error),
    )


def bare(run, url: str):
    run.parallel({"hangs": partial(call, url, 0, "hang"), "fine": int}, timeout=0.3, retries=1)


agent("solo")(at_once)
agent("shared", threaded=True)(at_once)
agent("bare", threaded=True)(bare)
