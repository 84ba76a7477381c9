"""Agents for real workers, each both alone in its process and threaded."""

import asyncio
import os
import sys

from django.contrib.auth.models import Group
from django.db import transaction

from runs.engine import agent
from tests.support.agents import visit


async def cancelled():
    raise asyncio.CancelledError


async def count_groups():
    return await Group.objects.acount()


def fork():
    Group.objects.count()
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    sys.exit(0)


STEPS = {
    "cancelled": cancelled,
    "autocommit": lambda: transaction.set_autocommit(False),
    "fork": fork,
    "orm": count_groups,
}


def careless(run, how: str):
    return run.step("a", STEPS[how]) if how in STEPS else run.step("a", visit, how)


agent("careless-alone", retries=0)(careless)
agent("careless-threaded", retries=0, threaded=True)(careless)
