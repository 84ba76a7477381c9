"""What a due run waits for before a worker has it."""

import sqlite3
from contextlib import closing
from time import monotonic
from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection
from django_q.models import OrmQ

from runs.engine import claims, start
from runs.workers import claiming, tasks
from tests.support.inline import order
from tests.support.waiting import reaches


def test_a_worker_that_has_just_worked_needs_no_new_wake_up(processes):
    def last_wake_up():
        tasks.wake("nobody", OrmQ.objects.filter(key="checkpoints:nobody").count() + 1)
        return OrmQ.objects.latest("pk").pk

    processes.work()
    reaches(start("visits", input={"urls": []}), "succeeded")
    before = last_wake_up()

    for _ in range(3):
        reaches(start("visits", input={"urls": []}), "succeeded")

    assert last_wake_up() == before + 1


def test_a_claim_asks_often_for_sqlites_lock_and_no_longer_than_usual(database, monkeypatch):
    if connection.vendor != "sqlite":
        return
    run, pauses = order(), []

    def patience(setting=""):
        with connection.cursor() as cursor:
            return cursor.execute(f"PRAGMA busy_timeout {setting}").fetchone()[0]

    def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 5:
            rival.rollback()

    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as rival, closing(connection):
        rival.execute("BEGIN IMMEDIATE")
        patience("= 50")
        with pytest.raises(OperationalError):
            claiming.claim_promptly(claims.Takes("default"), "worker", 1)
        assert patience() == 50

        patience("= 5000")
        monkeypatch.setattr(claiming, "time", SimpleNamespace(monotonic=monotonic, sleep=pause))
        (claim,) = claiming.claim_promptly(claims.Takes("default"), "worker", 1)

        assert (claim.run_id, len(pauses), patience()) == (run.pk, 5, 5000)
