"""Batches against what changes under them: their source, their code, and who holds their rows."""

import time
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.urls import reverse

from ledger.base import values
from runs.engine import Limit, Reject, leases
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from runs.operations.follow_ups import sweep
from runs.pages.urls import urlpatterns
from tests.runs.engine.batches.test_ranges import night, numbers, plain, spread
from tests.support.inline import claim, finish, resumed, started
from tests.support.waiting import fresh, until

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.both_databases]


def make_groups(count):
    Group.objects.bulk_create(Group(pk=pk, name=f"{pk} ") for pk in range(1, count + 1))


@pytest.mark.parametrize(
    ("planned", "later"),
    [
        (list("abcdefgh"), list("hgfedcba")),
        ([{"n": n} for n in range(8)], [{"n": n} for n in range(2, 8)]),
    ],
)
def test_a_list_that_differs_from_one_worker_to_the_next_fails_by_name(planned, later):
    source = list(planned)
    run = spread(lambda run: run.shards("all", source, plain, size=2, workers=2).done)
    execute(claim("batch"), Watch())
    source[:] = later

    assert "Read it in a step" in finish(run).error
    source[:] = [*planned, planned[0]]  # what is added at the end shifts nothing
    assert numbers(resumed(run)) == source


def test_a_batch_that_a_deploy_renamed_is_not_exported_twice():
    names = ["old"]
    run = spread(lambda run: run.shards(names[-1], range(8), plain, size=2, workers=2).done)
    execute(claim("batch"), Watch())
    names.append("new")

    assert numbers(finish(run)) == list(range(8))


def test_a_worker_of_0_1_0_can_begin_neither_a_range_nor_its_run():
    def work(number):
        raise Reject("no")

    run = spread(night(work, 300, size=100))
    # It asks every input for its items, and adds up a batch's totals before any work.
    assert not any(hasattr(each.input, "items") for each in run.ranges.all())
    assert finish(run).reason == "too_many_rejects"
    saved = run.steps.get().checkpoints.values_list("value_json", flat=True)
    assert [values.decode(each)["done"] for each in saved] == [None, None]


def test_a_range_that_a_worker_of_0_1_0_has_failed_stops_its_run():
    run = spread(night())
    taken = claim("batch")
    finish(run)
    as_it_ends_one = {"state": "failed", "worker": "", "lease_until": None, "error": "no items"}
    Run.objects.filter(pk=taken.run_id).update(**as_it_ends_one)

    list(sweep())

    assert (fresh(run).reason, "older release" in fresh(run).error) == ("not_set_up", True)
    assert resumed(run).result == [20, 0]


def test_a_late_word_of_an_overrun_leaves_a_spread_run_alone():
    run, taken = started(night()), claim()
    execute(taken, Watch())

    leases.release_overrun(taken, leases.Death(taken.worker, "hung", overdue=True), timedelta())

    assert fresh(run).is_spread


def test_no_route_takes_a_range_for_a_run(admin_client):
    run = spread(night())
    given = {"run_id": claim("batch").run_id, "form": "csv"}
    answers = {}
    for route in urlpatterns:
        if "run_id" in (names := route.pattern.converters):
            path = reverse(f"checkpoints:{route.name}", kwargs={n: given.get(n, 1) for n in names})
            codes = {send(path).status_code for send in (admin_client.get, admin_client.post)}
            answers[route.name] = codes - {404, 405}

    assert {name: codes for name, codes in answers.items() if codes} == {}
    assert "cancel" in answers
    assert set(run.ranges.values_list("state", flat=True)) == {"running", "queued"}


def test_ranges_under_one_limit_call_once_for_each_record_and_keep_its_pace():
    calls = []

    def work(number):
        calls.append((time.monotonic(), number))
        return plain(number)

    run = spread(night(work, 9, size=3, limit=Limit("shared", 20)))
    until(lambda: finish(run).is_final, "the night's end", 20, 0.05)

    assert numbers(run) == sorted(number for _, number in calls) == list(range(9))
    assert calls[-1][0] - calls[0][0] > 8 / 20 - 0.06
