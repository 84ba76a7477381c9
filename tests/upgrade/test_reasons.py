"""The migration gives each sentence that 0.1.0 could store the reason that it would have today."""

import json
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from django.apps import apps
from django.db import connection

from ledger.base import clock
from runs.models import Night, Run, Schedule

migration = import_module("runs.migrations.0004_reasons_of_old_runs")
STOPS = list(
    map(json.loads, Path(__file__).with_name("stops_0_1_0.jsonl").read_text().splitlines())
)


def old_run(state, **columns):
    now = clock.now()
    due_at = now if state == "waiting" else None
    return Run.objects.create(state=state, due_at=due_at, created_at=now, changed_at=now, **columns)


def migrate():
    migration.give_reasons(apps, SimpleNamespace(connection=connection))


def test_each_old_sentence_gets_its_reason(database):
    for number, stop in enumerate(STOPS):
        columns = ("state", "agent", "error", "traceback", "step_name")
        run = old_run(key=f"{number:03}", **{name: stop[name] for name in columns})
        if stop["step_kind"]:
            run.steps.create(
                name=run.step_name,
                kind=stop["step_kind"],
                refusal_seen=stop["refusal_seen"],
                started_at=run.created_at,
            )
    old_run("succeeded", key="last")

    migrate()

    found = list(Run.objects.order_by("key").values_list("error", "reason"))
    assert found == [*((stop["error"], stop["reason"]) for stop in STOPS), ("", "")]
    assert len(set(found)) > 30


def test_an_old_night_is_by_hand_unless_its_schedule_started_it(database):
    schedule, now = Schedule.objects.create(name="N"), clock.now()
    for slot, by in (("1", "the schedule N"), ("2", "ada")):
        schedule.nights.create(
            slot=slot, at=now, changed_at=now, run=old_run("succeeded", started_by=by)
        )
    migrate()
    assert dict(Night.objects.values_list("slot", "by_hand")) == {"1": False, "2": True}
