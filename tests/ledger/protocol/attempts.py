"""Takes a run one attempt at a time, to look at its payment in between."""

from ledger.models import Entry
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from tests.support.inline import claim
from tests.support.waiting import fresh


def one_attempt(run):
    Run.objects.filter(pk=run.pk).exclude(due_at=None).update(due_at=run.created_at)
    execute(claim(), Watch())
    return fresh(run)


def payment():
    return Entry.objects.get(action="payment")
