"""The figures that are given for a night."""

from datetime import UTC, datetime, timedelta

import pytest

from runs.models import Night, Run, State
from runs.status.nights import NightRow

BEGAN = datetime(2030, 1, 2, 2, tzinfo=UTC)
HOUR = timedelta(hours=1)


@pytest.mark.parametrize(
    ("state", "worked", "took"),
    [(State.SUCCEEDED, 8, 1), (State.RUNNING, 16, 2), (State.SUCCEEDED, 0.5, 0.5)],
)
def test_a_night_takes_no_longer_than_the_clock_however_many_work_on_it(state, worked, took):
    run = Run(state=state, created_at=BEGAN, changed_at=BEGAN + HOUR, work_seconds=worked * 3600)
    assert NightRow(Night(run=run), BEGAN + 2 * HOUR).seconds == took * 3600
