from datetime import timedelta

import pytest

from ledger.base import clock
from runs.models import Worker
from tests.support.routes import as_a


@pytest.fixture
def admin(database):
    # The tests do the work themselves, and home would otherwise ask for a worker.
    seen_at = clock.now() + timedelta(days=1)
    Worker.objects.create(id="inline", pid=1, queue="default", seen_at=seen_at)
    return as_a("admin", "ada")
