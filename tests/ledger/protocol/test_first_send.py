"""The usual effect takes a short path, which nobody can tell from the protocol by its rows."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from django.db import OperationalError, connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger import holds
from ledger.actions import NotSent, Refused, action
from ledger.models import Entry, Finding, Installation, Movement, Send
from runs.engine import agent, effect_sql, sql, start
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Checkpoint, Run, Step
from runs.operations import control
from tests.ledger.protocol.test_guards import someone_waits_for_a_lock
from tests.support.inline import claim, finish
from tests.support.waiting import fresh, until

pytestmark = pytest.mark.usefixtures("database")


class Shop:
    """An agent of one effect. `answer` is called in the provider's place."""

    def __init__(self, answer=lambda call: "ch_1", amount=8420, **options):
        self.calls, self.name = [], f"shop-{uuid.uuid4().hex}"

        @action("wire", amount="amount", **options)
        def wire(call, amount, currency):
            self.calls.append(call)
            return answer(call)

        @agent(self.name)
        def checkout(run):
            return run.effect(wire, "1042", amount=amount, currency="usd").confirmation_id

        self.run = start(self.name)


@pytest.fixture(autouse=True)
def known_identity(database, monkeypatch):
    for registry in ("_declared", "_described"):
        monkeypatch.setattr(f"ledger.actions.{registry}", {})
    Installation.key_for("wire", "1042", 1)


def apart(function, *arguments):
    def call():
        try:
            return function(*arguments)
        finally:
            connection.close()

    pool = ThreadPoolExecutor(1)
    future = pool.submit(call)
    pool.shutdown(wait=False)
    return future


def rows(run):
    """Every column, with each ID as whether it is set, and each time as minutes from the start."""

    def plain(name, value):
        if isinstance(value, datetime):
            return round((value - run.created_at) / timedelta(minutes=1))
        if name in ("id", "agent", "title", "process", "worker", "work_seconds") or (
            name.endswith("_id") and name != "confirmation_id"
        ):
            return bool(value)
        return value.replace(str(run.pk), "") if isinstance(value, str) else value

    return {
        model.__name__: [
            {name: plain(name, value) for name, value in row.items() if name != "traceback"}
            for row in model.objects.values()
        ]
        for model in (Run, Step, Checkpoint, Entry, Send, Movement, Finding)
    }


def forget_everything():
    Run.objects.all().delete()
    with transaction.atomic(), connection.cursor() as cursor:
        for table in ("movement", "send", "finding", "amendment", "entry"):
            cursor.execute(f"DELETE FROM ledger_{table}")


def raising(error):
    def answer(call):
        raise error

    return answer


def changing(model, **columns):
    return lambda call: model.objects.update(**columns) and "ch_1"


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (lambda call: "ch_1", {}),
        (lambda call: 7, {"dedupes_for": 3600, "amount": Decimal("1.50")}),
        (lambda call: call.remember("pi_1"), {"amount": "not money"}),
        (lambda call: call.request.update(amount=1) or "ch_1", {}),
        (raising(Refused("no")), {}),
        (raising(NotSent("down")), {"dedupes_for": 3600}),
        (raising(TimeoutError()), {"dedupes_for": 3600}),
        (raising(TimeoutError()), {}),
        (changing(Run, attempt=9), {}),
        (changing(Run, pause_requested=True, crashes=2), {}),
        (changing(Entry, state="unknown", deadline=None), {}),
        (changing(Entry, version=5), {}),
        (changing(Entry, accepted_json="*"), {}),
        (changing(Entry, kept=True, abandoned=True, proposed_json="{}"), {}),
    ],
)
def test_both_paths_leave_the_same_rows(monkeypatch, settings, answer, options):
    settings.CHECKPOINTS_RETRY_SECONDS = 0

    def history():
        seen = []
        shop = Shop(
            lambda call: seen.append(rows(shop.run)) or answer(call), timeout=600, **options
        )
        execute(claim(), Watch())
        seen += [rows(shop.run), [(call.key, call.request, call.reference) for call in shop.calls]]
        forget_everything()
        return seen

    short = history()
    monkeypatch.setattr(effect_sql, "begin", lambda *given, **named: None)

    assert short == history()


def test_the_usual_effect_is_two_commits_and_nothing_else():
    shop, claimed = Shop(), claim()

    with CaptureQueriesContext(connection) as statements:
        execute(claimed, Watch())

    verbs = [each["sql"].split()[0] for each in statements]
    if connection.vendor == "sqlite":
        assert (verbs.count("COMMIT"), "SELECT" in verbs, len(verbs)) == (2, False, 14)
    else:
        assert verbs == ["WITH", "WITH", "UPDATE"]
    assert fresh(shop.run).result == "ch_1"


def test_a_key_is_never_made_from_a_stale_identity():
    Installation.objects.update(identity=uuid.uuid4())

    finish((shop := Shop()).run)

    assert [call.key for call in shop.calls] == [Installation.key_for("wire", "1042", 1)]


@pytest.mark.parametrize(
    ("meanwhile", "state"),
    [
        (lambda run: holds.hold("wire", "admin"), "waiting"),
        (lambda run: holds.hold(holds.ALL, "admin"), "waiting"),
        (lambda run: control.pause(run.pk, "operator"), "paused"),
        (lambda run: control.cancel(run.pk, "operator"), "cancelled"),
    ],
    ids=["hold", "hold on all", "pause", "cancel"],
)
@pytest.mark.parametrize("racing", [False, True])
def test_what_comes_before_the_intent_stops_the_send(meanwhile, state, racing):
    if racing and connection.vendor == "sqlite":
        racing = False  # it has one lock, so nothing is ever half done
    shop, claimed = Shop(), claim()

    with transaction.atomic():
        sql.lock(claimed)
        meanwhile(shop.run)
        if racing:
            attempt = apart(execute, claimed, Watch())
            until(someone_waits_for_a_lock, "the attempt")
    attempt.result(30) if racing else execute(claimed, Watch())

    assert (shop.calls, Send.objects.count(), fresh(shop.run).state) == ([], 0, state)


def test_of_two_runs_that_race_to_enter_a_subject_one_sends(only_postgres, monkeypatch):
    def racing(*given, **named):
        monkeypatch.undo()
        with transaction.atomic():
            intent = begin(*given, **named)
            others.append(apart(execute, claim(), Watch()))
            until(someone_waits_for_a_lock, "the second run")
        others[0].result(30)
        return intent

    shop, others, begin = Shop(), [], effect_sql.begin
    second = start(shop.name)
    monkeypatch.setattr(effect_sql, "begin", racing)

    execute(claim(), Watch())
    Run.objects.filter(pk=second.pk).update(due_at=second.created_at)

    assert (fresh(shop.run).result, finish(second).result) == ("ch_1", "ch_1")
    assert (len(shop.calls), Send.objects.count(), Movement.objects.count()) == (1, 1, 1)


@pytest.mark.parametrize("cancels", [True, False], ids=["cancel", "renewal"])
def test_the_confirmation_waits_for_the_run_before_it_locks_the_entry(only_postgres, cancels):
    def meanwhile():
        with transaction.atomic():
            Run.objects.update(step_name="wire:1042")
            locked.append(True)
            until(someone_waits_for_a_lock, "the confirmation")
            Entry.objects.select_for_update(nowait=True).get()
            if cancels:
                control.cancel(shop.run.pk, "operator")

    def answer(call):
        others.append(apart(meanwhile))
        until(lambda: locked, "the lock")
        return "ch_1"

    locked, others, shop = [], [], Shop(answer)

    execute(claim(), Watch())

    others[0].result(30)
    assert (Entry.objects.get().state, Movement.objects.get().amount) == ("confirmed", 8420)
    run = fresh(shop.run)
    assert (run.state, run.steps_done) == (("cancelled", 0) if cancels else ("succeeded", 1))
    assert Checkpoint.objects.count() == run.steps_done


@pytest.mark.parametrize("commit", ["begin", "confirm"])
@pytest.mark.parametrize("stands", [True, False])
def test_a_commit_whose_answer_is_lost_is_made_once(monkeypatch, commit, stands):
    def lost(*given, **named):
        if not losses:
            return real(*given, **named)
        if stands:
            real(*given, **named)
        raise losses.pop()

    losses = [OperationalError("the connection was lost")]
    shop, real = Shop(), getattr(effect_sql, commit)
    monkeypatch.setattr(effect_sql, commit, lost)

    execute(claim(), Watch())

    run = fresh(shop.run)
    assert (run.result, run.steps_done, len(shop.calls)) == ("ch_1", 1, 1)
    assert [model.objects.count() for model in (Send, Movement, Checkpoint)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("answer", "state"), [(lambda call: "ch_1", "confirmed"), (raising(Refused("no")), "refused")]
)
@pytest.mark.parametrize("short", [True, False])
def test_an_answer_waits_out_a_long_outage(only_postgres, monkeypatch, answer, state, short):
    class Patient(Watch):
        def enter_engine(self):
            renewals.append(len(outage))

    def refuse(execute, *statement):
        if outage:
            raise outage.pop()
        return execute(*statement)

    def answer_in_an_outage(call):
        outage.extend(OperationalError("the connection was lost") for _ in range(50))
        return answer(call)

    outage, renewals = [], []
    monkeypatch.setattr("ledger.base.outages.LONGEST_PAUSE_SECONDS", 0)
    if not short:
        monkeypatch.setattr(effect_sql, "begin", lambda *given, **named: None)
    Shop(answer_in_an_outage)

    with connection.execute_wrapper(refuse):
        execute(claim(), Patient())

    assert (Entry.objects.get().state, set(renewals)) == (state, set(range(51)))
