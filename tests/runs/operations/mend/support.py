"""Runs that stop where they are told, and a provider whose own record is the judge."""

import uuid

import pytest
from django.apps import apps

from ledger import amendments
from ledger.actions import action
from ledger.models import Entry
from runs.engine import Fatal, agent, start
from runs.engine.errors import NotPossible
from runs.operations.mend import mend
from runs.status.mend import plan_mending
from tests.support.inline import finish
from tests.support.waiting import fresh

ON_BOTH = [pytest.mark.usefixtures("database"), pytest.mark.both_databases]


class Bank:
    """It has no key and no lookup. It raises its `faults` one by one, and then says yes."""

    def __init__(self, *faults):
        self.faults, self.asked, self.charged, self.refunded = list(faults), [], [], []

        @action("toll", retries=0, provider=uuid.uuid4().hex)
        def toll(call, *, amount):
            self.asked.append(amount)
            if self.faults:
                raise self.faults.pop(0)
            self.charged.append(amount)
            return f"ch-{len(self.charged)}"

        @toll.undo
        def refund(call, charge):
            self.refunded.append(charge)
            return f"re-{len(self.refunded)}"

        self.toll = toll

    def pay(self, run, amount):
        return run.effect(self.toll, "7", amount=amount).confirmation_id

    def tries(self, run, amount):
        return run.try_effect(self.toll, "7", amount=amount)


class Script:
    """An agent whose steps are `first`, whatever `middle` does, and `last`, which fails once."""

    def __init__(self, middle=lambda run, amount: None, *, fails=1, **options):
        self.name, self.fails, self.firsts = f"mend-{uuid.uuid4().hex[:8]}", fails, 0

        @agent(self.name, retries=0, **options)
        def scripted(run, amount: int = 1, note: str = "", more: dict | None = None):
            run.step("first", self._first)
            value = middle(run, amount)
            run.step("last", self._last)
            return value

    def _first(self):
        self.firsts += 1

    def _last(self):
        if self.fails:
            self.fails -= 1
            raise Fatal("not yet")

    def start(self, key=None, **given):
        return start(self.name, key=key, input=given)

    def run(self, key=None, **given):
        return finish(self.start(key, **given))


def mended(run, from_step=None, **given):
    return finish(mend(run.pk, "ada", from_step=from_step, input=given or None))


def plan(run, from_step=None, **given):
    return plan_mending(fresh(run), from_step=from_step, input=given or None)


def refused(run, from_step=None, error=NotPossible, **given):
    """Why not. No row of any table has changed."""
    before = every_row()
    with pytest.raises(error) as raised:
        mend(run.pk, "ada", from_step=from_step, input=given or None)
    assert every_row() == before
    return str(raised.value)


def every_row():
    models = (each for app in ("runs", "ledger") for each in apps.get_app_config(app).get_models())
    return {each: list(each.objects.order_by("pk").values_list()) for each in models}


def entry():
    return Entry.objects.get(action="toll")


def say(kind, **given):
    found = entry()
    amendments.amend(found.pk, found.version, kind, by="ada", reason="Seen", override=True, **given)


def set_aside(run):
    return list(run.mendings.latest("pk").steps.order_by("pk").values_list("name", flat=True))
