"""Batches against what changes under them: their source, their code, and who holds their rows."""

import threading
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import Group
from django.db import OperationalError
from django.urls import reverse

from ledger.base import values
from runs.engine import Limit, Reject, leases
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Run
from runs.operations.follow_ups import sweep
from runs.pages.urls import urlpatterns
from tests.runs.engine.batches.test_ranges import night, numbers, plain, spread
from tests.support.inline import claim, finish, ran, resumed, started
from tests.support.shop import Order
from tests.support.waiting import fresh, until

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.both_databases]


def make_groups(count):
    Group.objects.bulk_create(Group(pk=pk, name=f"{pk} ") for pk in range(1, count + 1))


def deadlock():
    error = OperationalError("deadlock")
    error.sqlstate = "40P01"
    return error


@pytest.mark.parametrize("as_dicts", [False, True])
def test_a_save_that_is_repeated_gets_records_that_it_has_not_changed(as_dicts):
    make_groups(2)
    faults, rows = [deadlock(), deadlock()], Group.objects.all()

    def save(pairs):
        for record, _ in pairs:
            fields = record if as_dicts else vars(record)
            fields["name"] += "|"
            rows.filter(pk=fields["id"]).update(name=fields["name"])
        if faults:
            raise faults.pop()

    source = rows.values() if as_dicts else rows
    run = ran(lambda run: run.shards("all", source, lambda _: {}, save=save).done)

    assert (run.result, sorted(rows.values_list("name", flat=True))) == (2, ["1 |", "2 |"])


@pytest.mark.parametrize("model", [Order, Group.permissions.through])
def test_a_save_is_repeated_for_a_model_with_no_installed_app_or_no_name_to_import(model):
    faults, worked, saved, row = [deadlock()], [], [], model(id=7)
    row.marks = 0

    def save(pairs):
        pairs[0][0].marks += 1
        if faults:
            raise faults.pop()
        saved.append((pairs[0][0], pairs[0][0].marks))

    def work(record):
        worked.append(record)
        return {}

    run = ran(lambda run: run.shards("all", [row], work, save=save).done, retries=0)

    assert (run.result, len(worked), saved) == (1, 1, [(row, 1)])


def test_a_repeated_save_gets_unchanged_records_of_any_kind():
    faults, saved = [deadlock()], []

    def save(pairs):
        (thing, _), (numbers, _) = pairs
        thing.stock -= 1
        numbers.append(1)
        if faults:
            raise faults.pop()
        saved.append((thing.stock, numbers))

    ran(lambda run: run.shards("all", [SimpleNamespace(stock=5), []], lambda _: {}, save=save).done)

    assert saved == [(4, [1])]


def test_copying_a_record_runs_no_query_that_was_left_on_it():
    make_groups(1)
    faults, seen = [deadlock()], []

    def work(group):
        group.peers = Group.objects.all()
        return {}

    def save(pairs):
        Group.objects.create(pk=2, name="made in save")
        seen.append(len(pairs[0][0].peers))
        if faults:
            raise faults.pop()

    ran(lambda run: run.shards("all", Group.objects.filter(pk=1), work, save=save).done)

    assert seen == [2, 2]


class Unloadable(Exception):
    def __init__(self, status, body):
        super().__init__(status)


@pytest.mark.parametrize("extra", [threading.Lock(), Unloadable(429, "slow")], ids=["dump", "load"])
def test_records_that_cannot_be_copied_are_read_anew_for_a_repeated_save(extra):
    make_groups(1)
    faults = [deadlock()]

    def work(group):
        group.extra = extra
        return {}

    def save(pairs):
        pairs[0][0].name += "|"
        pairs[0][0].save()
        if faults:
            raise faults.pop()

    run = ran(lambda run: run.shards("all", Group.objects.all(), work, save=save).done)

    assert (run.result, Group.objects.get().name) == (1, "1 |")
    assert "can't be copied" in run.steps.get().tries.get().error


@pytest.mark.parametrize("asked_by", ["stopping", "others_are_waiting"])
def test_a_batch_gives_way_only_once_the_save_that_it_repeats_has_stood(asked_by, settings):
    settings.CHECKPOINTS_SLICE_SECONDS, began = 0, time.monotonic()
    faults, worked, watch = [deadlock()], [], Watch()

    def work(record):
        worked.append(record)
        if record == 0:  # a slice lasts at least as long as it took to get here
            time.sleep(time.monotonic() - began)
        return {}

    def save(pairs):
        if pairs[0][0] == 2 and faults:
            setattr(watch, asked_by, lambda: True)
            raise faults.pop()

    run = started(lambda run: run.shards("all", range(6), work, size=2, save=save).done)
    execute(claim(), watch)

    assert (fresh(run).state, fresh(run).records_done) == ("queued", 4)
    assert (finish(run).result, worked) == (6, list(range(6)))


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
