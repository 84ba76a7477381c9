from datetime import timedelta

import pytest

from ledger.base import clock
from runs.models import Run


@pytest.fixture
def later(monkeypatch):
    """Moves the ledger's clock forward, and makes the runs that wait on it due."""

    def move(**span):
        Run.objects.filter(state="waiting").update(due_at=real() - timedelta(seconds=1))
        monkeypatch.setattr(clock, "now", lambda: real() + timedelta(**span))

    real = clock.now
    return move
