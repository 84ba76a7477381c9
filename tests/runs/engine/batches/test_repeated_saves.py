"""A batch's `save` that is called again, as it is after a deadlock or a lost connection."""

import gc
import threading
import time
import weakref
from enum import Enum
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.contrib.auth.models import Group
from django.core.files.base import ContentFile
from django.db import OperationalError, models

from runs.engine.executor import execute
from runs.engine.watch import Watch
from tests.runs.engine.batches.test_range_races import make_groups
from tests.support.inline import claim, finish, ran, started
from tests.support.shop import Order
from tests.support.waiting import fresh

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.both_databases]


Region = Enum("Region", "NORTH SOUTH")


class Parcel:
    """It equals only itself."""


@pytest.fixture
def invoice():
    """Of an installed app, so that Django can pickle it."""

    class Invoice(models.Model):
        pdf = models.FileField()

        class Meta:
            app_label, managed = "auth", False

        def __str__(self):
            return self.pdf.name

    yield Invoice(id=1)
    del apps.all_models["auth"]["invoice"]
    apps.clear_cache()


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


@pytest.mark.parametrize(
    "extra",
    [threading.Lock(), Unloadable(429, "slow"), [Parcel() for _ in range(201)], "x" * 100_001],
    ids=["dump", "load", "objects", "bytes"],
)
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


@pytest.mark.parametrize(
    "make", [Parcel, lambda: {"parcel": Parcel()}, Group], ids=["plain", "nested", "unsaved"]
)
def test_a_repeated_save_gets_records_that_equal_those_of_its_agent(make):
    faults = [deadlock()]

    def night(run):
        parcels = [make(), make()]

        def save(pairs):
            Group.objects.create(name=str([parcel == parcels[0] for parcel, _ in pairs]))
            if faults:
                raise faults.pop()

        return run.shards("all", parcels, lambda _: {}, save=save).done

    assert (ran(night).result, Group.objects.get().name) == (2, "[True, False]")


def test_a_save_is_repeated_for_records_that_are_their_own_copies():
    faults, saved, records = [deadlock()], [], [None, *Region]

    def save(pairs):
        if faults:
            raise faults.pop()
        saved.extend(record for record, _ in pairs)

    ran(lambda run: run.shards("all", records, lambda _: {}, save=save).done, retries=0)

    assert saved == records


def test_a_repeated_save_stores_the_file_that_work_attached(invoice, settings, tmp_path):
    settings.MEDIA_ROOT, faults = tmp_path, [deadlock()]

    def work(record):
        record.pdf = ContentFile(b"$84.20", name="1.pdf")
        return {"bytes": record.pdf.size}

    def save(pairs):
        if faults:
            raise faults.pop()
        invoice._meta.get_field("pdf").pre_save(pairs[0][0], add=False)  # as `save()` does

    ran(lambda run: run.shards("all", [invoice], work, save=save).done)

    assert (tmp_path / "1.pdf").read_bytes() == b"$84.20"


def test_a_shard_that_cannot_be_copied_is_not_kept_in_memory():
    make_groups(6)
    worked, alive = [], []

    def work(group):
        group.client = threading.Lock()
        alive.append(sum(each() is not None for each in worked))
        worked.append(weakref.ref(group))
        return {}

    gc.disable()
    try:
        ran(lambda run: run.shards("all", Group.objects.all(), work, size=1, save=len).done)
    finally:
        gc.enable()

    assert (len(alive), alive[-1]) == (6, alive[1])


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
