"""What was waiting in a released version's database goes on from where it stood."""

from importlib import reload

import pytest

from runs.engine import send_signal
from runs.models import Mending, Run
from runs.operations import answers, control
from tests.support.inline import drain
from tests.support.routes import as_a
from tests.upgrade import waits
from tests.upgrade.loading import FOLDER, KIND, load, migrate

pytestmark = pytest.mark.both_databases
STORED = sorted((FOLDER / "waits").glob(f"*-{KIND}.sql"))


def test_there_is_one():
    assert STORED


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)
def test_it_opens_whole_and_nothing_is_done_again(database, stored):
    reload(waits)
    load(stored)
    migrate()
    runs = {run.key: run for run in Run.objects.listed()}
    admin = as_a("admin", "ada")
    assert {admin.get(run.get_absolute_url()).status_code for run in runs.values()} == {200}
    assert (runs["ranges"].state, runs["ranges"].records_done) == ("paused", 4)
    assert Mending.objects.get().by == "ada"

    control.resume(runs["ranges"].pk, "ada")
    for topic in ("packed", "shipped", "paid"):
        send_signal(runs["second"], topic, topic)
    drain()
    assert Run.objects.get(key="second").steps_done == 0, "It is not yet its turn"
    for key in ("first", "mended"):
        send_signal(runs[key], "shipped", "late")
    for _ in range(3):
        child = Run.objects.filter(reason="question").earliest("pk")
        answers.answer(child.pk, "approval", "ada", approved=True)
        drain()

    whole = Run.objects.listed().exclude(agent="stored-question")
    assert {run.key: run.result for run in whole} == {
        "first": ["read", "late", "early"],
        "second": ["packed", "shipped", "paid"],
        "children": [[0, True], [1, True], [2, True]],
        "mended": ["Bath", "late"],
        "sleeping": "before the sleep",
        "ranges": 12,
    }
    assert sorted(waits.calls) == list(range(4, 12))
