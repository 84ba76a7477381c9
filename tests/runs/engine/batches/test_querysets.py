import pytest
from django.contrib.auth.models import Group, User
from django.db.models import Count, Window
from django.db.models.expressions import RawSQL
from django.db.models.functions import RowNumber

from runs.engine import RetryLater
from runs.engine.batches.outputs import Export
from tests.support.inline import ran

pytestmark = pytest.mark.both_databases
users = User.objects


@pytest.fixture(autouse=True)
def people(database):
    groups = [Group.objects.create(name=name) for name in "xy"]
    for number in range(6):
        users.create(username=str(number), last_name="ab"[number % 2]).groups.set(groups)


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        (lambda: users.values("last_name").distinct(), "values() with distinct()"),
        (lambda: users.values_list("groups__id", flat=True).distinct(), "distinct()"),
        (lambda: users.dates("date_joined", "day"), "distinct()"),
        (lambda: users.distinct("last_name"), "distinct() on fields"),
        (lambda: users.values("last_name").annotate(n=Count("pk")), "grouped by annotate()"),
        (lambda: users.annotate(n=Window(RowNumber()) + 1), "a window function"),
        (lambda: users.alias(n=Window(RowNumber())).filter(n=1), "a window function"),
        (lambda: users.annotate(n=RawSQL("count(*) over ()", [])), "a window function"),
        (lambda: users.all()[:3], "sliced"),
    ],
)
def test_one_that_paging_would_change_is_refused_by_name(rows, named):
    run = ran(lambda run: run.shards("all", rows(), lambda row: {}, size=2))
    assert (run.state, run.records_done) == ("failed", 0)
    assert named in run.error


@pytest.mark.parametrize(
    "rows",
    [
        lambda: users.values("last_name"),
        lambda: users.values().distinct(),
        lambda: users.values("pk", "last_name").distinct(),
        lambda: users.filter(groups__name__gt="").distinct(),
        lambda: users.annotate(n=Count("groups")).values("last_name", "n"),
        lambda: users.values("id").annotate(n=Count("groups")),
        lambda: users.values("username", "groups__name"),
        lambda: users.filter(groups__name__gt=""),
    ],
)
def test_any_other_gives_what_django_gives_even_if_it_stops_in_a_shard(rows):
    calls = []

    def work(row):
        calls.append(row)
        if len(calls) == 2:
            raise RetryLater("slow down")
        return {"row": repr(row)}

    run = ran(lambda run: run.shards("all", rows(), work, size=4).done)
    assert sorted(each["row"] for each in Export(run).rows()) == sorted(map(repr, rows()))
