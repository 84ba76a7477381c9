"""A run in each state and an entry of each kind, made by the real engine."""

import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection

from checkpoints_site.roles import give_role
from ledger import amendments
from ledger.models import Entry
from runs.agents.fulfillment.actions import order_action
from runs.engine import ledger_runs, start
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run, Schedule, Token
from runs.operations import control
from tests.support.inline import claim, drain, order
from tests.support.provider import DROP, Provider
from tests.upgrade import agents  # noqa: F401

try:
    from ledger.base.authored import Unwinding
except ImportError:  # make_histories.py runs this under 0.1.0
    Unwinding = BaseException

# The keys outlive any test that will ever read them.
PROVIDERS = {"identity": "stored", "undo": True, "dedupes_for": 1e9}


class Vanish(Unwinding):
    pass


class StopAfterAShard(Watch):
    def stopping(self):
        return Run.objects.filter(records_done__gt=0).exists()


class VanishInASend(Watch):
    def enter_step(self, *_):
        raise Vanish


def fill():
    with Provider() as provider:
        for action, config in settings.CHECKPOINTS_PROVIDERS.items():
            config.update(PROVIDERS, url=f"{provider.url}/{action}")
        order_action.cache_clear()
        _orders(provider)
    give_role(User.objects.create_user("ada"), "admin", "ada")
    Token.issue("shop", ["read"], [], "ada")
    Schedule.objects.create(
        name="Customers",
        agent="stored-steps",
        queue="default",
        cron="0 2 * * *",
        time_zone="UTC",
        next_at=datetime(2026, 1, 1, 2, tzinfo=UTC),
    )
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "in.csv")).write_text("country\nNA,extra\n" + "NA\n" * 509)
        night = start("enrichment", key="paused", file=file)
    execute(claim("batch"), StopAfterAShard())
    control.pause(night.pk, "ada")
    Run.objects.update(traceback="")  # which names this machine's folders
    connection.close()


def _orders(provider):
    def ordered(name, *faults):
        provider.fail("payment", *faults)
        run = order(name, order_id=name)
        drain()
        return run

    def payment(name):
        return Entry.objects.get(action="payment", subject=name)

    settings.CHECKPOINTS_RETRY_SECONDS = 0
    for name in ("succeeded", "reversed", "reversing"):
        ordered(name)
    ordered("refused", 402), ordered("blocked", DROP, 402), ordered("unknown", *[500] * 4)
    provider.fail("reservation", 402)
    control.cancel(ordered("cancelled").pk, "ada")
    ledger_runs.start_undo(payment("reversed").pk, payment("reversed").version, "ada", "Returned")
    start("stored-steps", key="halted")
    drain()
    amendments.enter("payment", "outside", "till-7", by="ada", reason="Paid in cash")
    settings.CHECKPOINTS_RETRY_SECONDS = 60
    ordered("waiting", 429)
    order("running", order_id="running")
    with suppress(Vanish):
        execute(claim(), VanishInASend())
    ledger_runs.start_undo(payment("reversing").pk, payment("reversing").version, "ada", "Returned")
    order("queued", order_id="queued")
