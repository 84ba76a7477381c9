from datetime import datetime

import pytest

from ledger.base import clock
from runs.models import Schedule, Worker
from runs.schedules import scheduler
from runs.schedules.editing import ScheduleForm, initial_values


@pytest.fixture
def at(database, monkeypatch):
    """Sets the clock that schedules go by, and unless told not to, lets them fire.

    The queues that are `served` have a worker at that moment.
    """

    def move(moment, fire=True, served=("default", "batch")):
        monkeypatch.setattr(clock, "now", lambda: datetime.fromisoformat(moment + "Z"))
        Worker.objects.filter(host="at").delete()
        Worker.objects.bulk_create(
            Worker(id=f"at-{queue}", host="at", pid=1, queue=queue, seen_at=clock.now())
            for queue in served
        )
        if fire:
            scheduler.fire_due()

    return move


@pytest.fixture
def folder(settings, tmp_path):
    settings.CHECKPOINTS_FILES = [tmp_path]
    return tmp_path


@pytest.fixture
def scheduled(database, folder):
    def save(schedule=None, **given):
        usual = {} if schedule else {"name": "Customers", "file": "in-{date}.csv"}
        schedule = schedule or Schedule()
        form = ScheduleForm(initial_values(schedule) | usual | given, schedule)
        assert form.is_valid(), form.errors
        return form.save("operator")

    return save
