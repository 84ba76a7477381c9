"""0.1.0's own writes, made through its models as the first migrations describe them.

`python -m tests.upgrade` does the same with its real processes.
"""

import threading
from contextlib import closing
from datetime import timedelta
from importlib import import_module

import pytest
from django.core.management import CommandError, call_command
from django.core.management.commands.migrate import Command as DjangosMigrate
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader

from checkpoints_site import upgrade
from ledger.base import clock
from ledger.models import Movement
from tests.upgrade.loading import FOLDER, KIND, load, migrate

pytestmark = pytest.mark.both_databases


@pytest.fixture
def old(database):
    load(FOLDER / f"0.1.0-{KIND}.sql")
    first = [("ledger", "0001_initial"), ("runs", "0001_initial")]
    yield MigrationLoader(connection).project_state(first).apps.get_model
    migrate()


def claim(old):
    return old("runs.Run").objects.filter(key="queued").update(claimed_at=clock.now())


def again(row, **changes):
    row.pk = None
    for name, value in changes.items():
        setattr(row, name, value)
    row.save()


def refused(write):
    with pytest.raises(DatabaseError) as error:
        write()
    return str(error.value).splitlines()[0]


def test_its_call_is_waited_for_and_then_it_may_write_nothing(old):
    now, runs, sends = clock.now(), old("runs.Run").objects, old("ledger.Send").objects
    run, send = runs.get(key="queued"), sends.get(ended_at=None)
    entry, deed = send.entry, old("ledger.Deed").objects.first()
    alert = old("runs.Alert").objects.create(key="workers", created_at=now, last_seen_at=now)
    night = old("runs.Night")(schedule=old("runs.Schedule").objects.get(), at=now, changed_at=now)
    worker = old("runs.Worker")(id="old", pid=1, seen_at=now)
    sends.filter(pk=send.pk).update(deadline=now + timedelta(hours=1))
    meanwhile = []

    def answer_the_call():
        new_work = (lambda: claim(old), lambda: again(sends.first()), worker.save)
        meanwhile.extend(map(refused, new_work))
        sends.filter(pk=send.pk).update(ended_at=now, outcome="confirmed", detail="late")
        entry.state, entry.confirmation_id, entry.deadline = "confirmed", "late", None
        entry.save()
        connection.close()

    def while_it_waits(_):
        (process := threading.Thread(target=answer_the_call)).start()
        process.join()

    with upgrade.taking_over(while_it_waits):
        call_command(DjangosMigrate(), "-v0")

    assert meanwhile == [upgrade.SHUT_OUT] * 3
    assert Movement.objects.get(confirmation_id="late").amount == 8420
    writes = {
        "take a run": lambda: claim(old),
        "move a run": lambda: run.save(update_fields=["state", "alert_due"]),
        "prune a run": lambda: runs.update(being_pruned=True),
        "start a run": lambda: again(run, key="another"),
        "confirm or amend": entry.save,
        "act for a person": lambda: again(deed),
        "fire a night": night.save,
        "raise an alert": lambda: again(alert, key="another"),
        "count as a worker": worker.save,
    }
    assert {name: refused(write) for name, write in writes.items()} == dict.fromkeys(
        writes, upgrade.SHUT_OUT
    )
    # It would take the alerts that it doesn't know for over, and remove them.
    assert not old("runs.Alert").objects.filter(is_open=True).exists()


def test_a_migration_that_fails_leaves_it_its_database(old, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    applied = set(MigrationLoader(connection).applied_migrations)
    with monkeypatch.context() as patch:
        movements = import_module("ledger.migrations.0004_movements_of_old_entries")
        patch.setattr(movements, "update", fail)
        with pytest.raises(OSError, match="No space"):
            migrate()
    assert set(MigrationLoader(connection).applied_migrations) == applied
    assert claim(old) == 1


@pytest.fixture
def backup(only_postgres, old, monkeypatch):
    """Another session, with the lock that pg_dump takes. It ends by itself if the test is stuck."""
    monkeypatch.setattr(upgrade, "LOCK_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(upgrade, "LOCK_PAUSE_SECONDS", 0)
    with closing(connection.copy()) as other:
        other.set_autocommit(False)
        with other.cursor() as cursor:
            cursor.execute("SET idle_in_transaction_session_timeout = '5s'")
            cursor.execute("LOCK ledger_entry IN ACCESS SHARE MODE")
        yield other


def test_it_goes_on_while_the_migration_waits_for_a_backup(old, backup):
    said = []

    def while_it_waits(sentence):
        said.append((sentence, claim(old)))
        backup.rollback()

    with upgrade.taking_over(while_it_waits), connection.cursor() as cursor:
        cursor.execute("SHOW lock_timeout")
        assert cursor.fetchone() == ("0",)

    assert said == [(upgrade.WAITING_FOR_TABLES, 1)]


def test_ctrl_c_ends_the_wait_for_a_backup(old, backup):
    said = []

    def interrupt(sentence):
        said.append(sentence)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), upgrade.taking_over(interrupt):
        pass

    assert (len(said), claim(old)) == (1, 1)


@pytest.mark.parametrize("part", [("runs", "0023"), ("ledger",)])
def test_it_is_not_migrated_half_way(old, part):
    with pytest.raises(CommandError, match="all at once"):
        call_command("migrate", *part)
    assert claim(old) == 1
