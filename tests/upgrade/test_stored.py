"""Each released version's database is migrated, opens whole, and its unfinished runs finish."""

import re
from datetime import timedelta
from decimal import Decimal
from importlib import reload

import pytest

from ledger import amendments
from ledger.base import clock
from ledger.models import Entry
from ledger.models import State as EntryState
from runs.engine import leases
from runs.engine.batches.outputs import Export
from runs.models import Night, Run, State, Token, Worker
from runs.operations import control
from runs.schedules import scheduler
from runs.status.loose_ends import loose_ends
from tests.support.inline import STAGES, drain
from tests.support.routes import as_a
from tests.upgrade import agents
from tests.upgrade.contents import PROVIDERS
from tests.upgrade.loading import FOLDER, KIND, load, migrate

STORED = sorted(FOLDER.glob(f"*-{KIND}.sql"))


def test_there_is_one():
    assert STORED


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)
def test_it_opens_whole_and_its_runs_finish(database, provider, settings, stored):
    reload(agents)
    for config in settings.CHECKPOINTS_PROVIDERS.values():
        config.update(PROVIDERS)
    load(stored)
    migrate()
    assert set(Run.objects.values_list("state", flat=True)) == set(State.values)
    assert set(Entry.objects.values_list("state", flat=True)) == set(EntryState.values)
    assert dict(Run.objects.exclude(reason="").values_list("key", "reason")) == {
        "refused": "refused",
        "blocked": "resend_refused",
        "unknown": "no_answer",
        "cancelled": "cancelled",
        "halted": "halted",
        "waiting": "retry",
        "paused": "paused",
    }
    keys = dict(Entry.objects.filter(action="payment").values_list("subject", "key"))
    admin = as_a("admin", "ada")
    for each in [*Run.objects.all(), *Entry.objects.all()]:
        assert admin.get(each.get_absolute_url()).status_code == 200
    linked = set(re.findall(r'href="(/(?:runs|ledger)/[\w-]+/)"', admin.get("/log/").text))
    assert linked
    assert {admin.get(path).status_code for path in linked} == {200}

    Run.objects.filter(state="running").update(lease_until=clock.now() - timedelta(seconds=1))
    Run.objects.filter(state="waiting").update(due_at=clock.now())
    leases.reap_expired()
    blocked = Entry.objects.get(subject="blocked")
    amendments.amend(
        blocked.pk, blocked.version, "happened", by="ada", reason="Seen", confirmation_id="seen"
    )
    for run in Run.objects.filter(state__in=["failed", "blocked", "paused"]):
        control.resume(run.pk, "ada")
    drain()

    assert set(Run.objects.values_list("state", flat=True)) == {"succeeded", "cancelled"}
    unpaid = ("refused", "unknown", "waiting", "running", "queued")
    expected = [(stage, name) for name in unpaid for stage in STAGES]
    expected += [(stage, "blocked") for stage in STAGES[1:]]
    sent = {(each["action"], each["subject"]): each["key"] for each in provider.effects}
    assert sorted(sent) == sorted([*expected, ("payment/undo", "reversing")])
    assert len(provider.effects) == len(sent)
    assert [sent["payment", name] for name in ("unknown", "running")] == [
        keys["unknown"],
        keys["running"],
    ]
    assert (Run.objects.get(key="halted").result, agents.calls) == (Decimal("0.75"), [2])
    night = Run.objects.get(key="paused")
    assert [row["country_name"] for row in Export(night).rows()] == ["Namibia"] * 509
    assert (night.records_rejected, Token.objects.get().verbs) == (1, ["read"])
    assert [end.entry.subject for end in loose_ends(9)] == ["cancelled"]
    refunded = Entry.objects.get(action="payment", subject="reversing")
    amounts = [each.amount for each in refunded.movements.order_by("pk")]
    assert (refunded.state, amounts) == ("reversed", [8420, -8420])
    Worker.objects.create(id="here", host="here", pid=1, queue="default", seen_at=clock.now())
    scheduler.fire_due()
    assert Night.objects.filter(state="started").count() == 1
