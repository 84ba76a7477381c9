"""A host that is frozen in a transaction finds, when it thaws, that its session has been ended."""

import select

import pytest
from django.contrib.auth.models import Group
from django.db import InternalError, connection, transaction

from ledger.base.outages import after_commit, surely
from runs.api import tokens
from runs.engine.attempt import Attempt
from runs.workers import periodic
from tests.support.inline import ran

pytestmark = pytest.mark.usefixtures("only_postgres")


def freeze():
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 50")
        assert select.select([connection.connection], [], [], 30)[0]
        cursor.execute("SELECT 1")


def test_finished_work_is_written_again():
    freezes = [freeze]

    @transaction.atomic
    def write():
        Group.objects.create(name=f"with {len(freezes)} to come")
        if freezes:
            freezes.pop()()

    surely(write, alive=lambda: None)
    assert Group.objects.get(name__startswith="with").name == "with 0 to come"


def test_a_follow_up_logs_nothing(caplog):
    after_commit(transaction.atomic(freeze))
    assert not caplog.records


def test_a_transaction_step_spends_no_try(monkeypatch):
    def freeze_once(attempt):
        monkeypatch.undo()
        freeze()

    def shop(run):
        monkeypatch.setattr(Attempt, "hold_fence", freeze_once)
        return run.transaction("write", lambda: Group.objects.create(name="once").name)

    run = ran(shop)
    assert (run.result, run.steps.get().failures) == ("once", 0)


def test_another_error_of_its_class_is_no_outage():
    tries = []

    @transaction.atomic
    def write():
        tries.append(1)
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
        Group.objects.create(name="never")

    with pytest.raises(InternalError):
        surely(write, alive=lambda: None)
    assert tries == [1]


def test_a_periodic_job_takes_it_for_an_outage(caplog):
    job = periodic.Chore("frozen", lambda _: iter(transaction.atomic(freeze), 0), at_latest=1)

    periodic.Rota([job]).take_turn()

    assert (job.rested > 0, caplog.messages) == (True, [])


def test_the_api_asks_to_be_tried_again(client, monkeypatch):
    monkeypatch.setattr(tokens.Bearer, "authenticate", lambda *_: transaction.atomic(freeze)())

    assert client.get("/api/runs", headers={"Authorization": "Bearer a"}).status_code == 503
