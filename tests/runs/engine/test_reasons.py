"""Each way to wait or stop stores its own code, and no sentence can pass for one."""

import json
import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import call_command

from ledger import amendments, holds
from ledger.actions import InProgress, Mismatch, action
from ledger.base import clock
from ledger.base.reasons import Reason
from ledger.models import Entry
from runs.engine import Fatal, Limit, Reject, endings, leases, ledger_runs, start
from runs.engine.executor import execute
from runs.engine.watch import Phase, Watch
from runs.llm import ask
from runs.models import Run, Schedule
from runs.models.states import STATE_FOR
from runs.operations import control
from runs.schedules import scheduler
from runs.status.run import run_status
from tests.support.inline import claim, finish, order, ran, resumed, started
from tests.support.ledger_pages import entry_of
from tests.support.processes import ROOT
from tests.support.provider import DROP
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def once(run):
    execute(claim(), Watch())
    return fresh(run)


def effect(send, find=None, **options):
    declared = action("thing", **options)(send)
    declared.find = find
    return lambda run: run.effect(declared, "1")


class Ways:
    """A method for each reason, which leaves a run waiting or stopped for it."""

    def __init__(self, provider, model, settings, folder):
        self.provider, self.model, self.folder = provider, model, folder
        self.payments = settings.CHECKPOINTS_PROVIDERS["payment"]
        self.payments["undo"] = True

    def paying(self, *faults):
        self.provider.fail("payment", *faults)
        return finish(order())

    def paid(self, **changes):
        self.provider.fail("reservation", 402)
        run = finish(order())
        Entry.objects.filter(action="payment").update(**changes)
        return run

    def sleep(self):
        return ran(lambda run: run.sleep("nap", 60))

    def signal(self):
        return ran(lambda run: run.wait("shipped"))

    def question(self):
        return ran(lambda run: run.ask("approve", "Well?"))

    def children(self):
        child = self.sleep().agent
        return ran(lambda run: run.children("all", child, [{}]))

    def limit(self):
        return ran(lambda run: [run.step(name, int, limit=Limit("rare", 1, 3600)) for name in "ab"])

    def turn(self):
        return finish(start(ran(lambda run: run.sleep("nap", 60), one_at_a_time="all").agent))

    def cannot_undo(self):
        paid = action("thing")(lambda call: "id")
        paid.undo(lambda call, confirmation_id: "undone")
        ran(lambda run: run.effect(paid, "1").confirmation_id)
        return ran(lambda run: run.undo(run.effect(paid, "1")))

    def night(self, **also):
        schedule = Schedule.objects.create(
            name="N",
            agent="enrichment",
            queue="batch",
            cron="* * * * *",
            time_zone="UTC",
            file=str(self.folder / "in.csv"),
            **also,
        )
        at = clock.now().replace(second=0, microsecond=0) + timedelta(minutes=1)
        return finish(scheduler.run_by_hand(schedule.pk, at, "ada"))

    def retry(self):
        return once(started(lambda run: run.step("a", raising(OSError("down")))))

    def provider_(self):
        run = started(effect(raising(OSError()), raising(InProgress("it is being checked"))))
        return once(once(run))

    def hold(self):
        holds.hold("payment", "ada")
        return finish(order())

    def paused(self):
        return control.pause(self.retry().pk, "ada")

    def cancelled(self):
        return control.cancel(self.step_failed().pk, "ada")

    def step_failed(self):
        return ran(lambda run: run.step("a", raising(Fatal("it broke"))))

    def timed_out(self):
        run = started(lambda run: run.step("a", int), retries=0)
        overrun = {"overdue": True, "phase": Phase.STEP, "step_name": "a", "step_kind": "step"}
        leases.release_dead_worker(leases.Death(claim().worker, "was stuck", **overrun))
        return finish(run)

    def halted(self):
        return ran(lambda run: run.halt("look", "it needs a look"))

    def refused(self):
        return self.paying(402)

    def refused_for_good(self):
        return self.paying((402, {"refused": "stolen", "final": True}))

    def not_sent(self):
        return self.paying(*[429] * 4)

    def no_answer(self):
        return self.paying(*[500] * 4)

    def too_many_rejects(self):
        return ran(lambda run: run.shards("all", range(100), raising(Reject("no"))))

    def crashed(self):
        run = order()
        for _ in range(leases.MAX_CRASHES):
            leases.release_dead_worker(leases.Death(claim().worker, "was killed"))
        return fresh(run)

    def agent_error(self):
        return ran(lambda run: 1 / 0)

    def bad_input(self):
        run = order()
        Run.objects.update(input_json="{}")
        return finish(run)

    def not_set_up(self):
        run = order()
        Run.objects.update(agent="retired")
        return finish(run)

    def file_missing(self):
        return self.night()

    def file_unreadable(self):
        (self.folder / "in.csv").write_bytes(b"%PDF-")
        return self.night()

    def result_not_written(self):
        (self.folder / "in.csv").write_text("country\nFR\n")
        return self.night(result=str(self.folder / "in.csv/out.csv"))

    def in_doubt(self):
        return ran(effect(raising(OSError("it dropped"))))

    def resend_refused(self):
        return self.paying(DROP, 402)

    def mismatch(self):
        return ran(effect(raising(OSError()), raising(Mismatch("It holds another amount"))))

    def contradicted(self):
        return resumed(self.paid(state="unsent", contradicted=True))

    def request_changed(self):
        self.paying()
        return finish(order(amount=1))

    def provider_changed(self):
        return resumed(self.paid(state="unknown", provider="another"))

    def undoing(self):
        return resumed(self.paid(state="reversing"))

    def undone(self):
        return resumed(self.paid(state="reversed"))

    def undo_called_off(self):
        self.paying()
        run = ledger_runs.start_undo(entry_of().pk, entry_of().version, "ada", "Returned")
        amendments.amend(
            entry_of().pk,
            entry_of().version,
            "happened",
            by="ada",
            reason="Kept",
            confirmation_id="id-1",
        )
        return finish(run)

    def over_budget(self):
        self.model.script = lambda request: "Yes."
        run = started(lambda run: [run.step(name, ask, run, "Say.", "Is it?") for name in "ab"])
        Run.objects.filter(pk=run.pk).update(token_budget=1)
        return finish(run)

    def effect_skipped(self):
        calls = [effect(lambda call: "done"), raising(OSError())]
        run = ran(lambda run: [call(run) for call in calls])
        calls.clear()
        return resumed(run)

    def effect_released(self):
        run, entry = self.effect_skipped(), Entry.objects.get()
        return control.release_entry(run.pk, entry.pk, entry.version, "ada", "Not needed")


@pytest.fixture
def ways(provider, model, settings, tmp_path):
    return Ways(provider, model, settings, tmp_path)


@pytest.mark.parametrize("reason", Reason.values)
def test_each_reason_is_stored_shown_and_in_the_manual(ways, reason, capsys):
    run = getattr(ways, "provider_" if reason == "provider" else reason)()

    call_command("show", str(run.pk), "--json")

    shown = json.loads(capsys.readouterr().out)
    assert (shown["state"], shown["reason"]) == (STATE_FOR[reason], reason), run.error
    assert f"`{reason}`" in (ROOT / "docs/reference/reasons.md").read_text()


def test_a_run_that_goes_on_has_no_reason_and_the_second_stop_has_its_own(ways):
    run = ways.not_sent()
    assert control.resume(run.pk, "ada").reason == fresh(run).reason == ""
    ways.provider.fail("payment", 429, 402)
    assert once(run).reason == "retry"
    taken = claim()
    assert fresh(run).reason == ""
    execute(taken, Watch())
    assert fresh(run).reason == "refused"
    assert (resumed(run).state, fresh(run).reason) == ("succeeded", "")


@pytest.mark.parametrize("said", ["the bank knows nothing of it", "it no longer asks for it"])
def test_a_providers_words_cannot_turn_resume_on(ways, said):
    run = ways.paying(DROP, (402, {"refused": said}))
    assert said in run.error
    assert run_status(run).preview.obstacle == entry_of()


def test_success_failure_block_crash_and_cancel_all_pass_through_one_place(ways, monkeypatch):
    def noting(ending):
        seen.append(type(ending).__name__)
        endings.end(ending)

    seen = []
    for module in ("runs.engine.executor", "runs.engine.leases", "runs.operations.control"):
        monkeypatch.setattr(f"{module}.end", noting)
    ran(lambda run: None), ways.in_doubt(), ways.crashed(), ways.cancelled()
    assert seen == ["Success", "Trouble", "Trouble", "Trouble", "Cancellation"]


def test_nothing_else_can_end_a_run():
    with pytest.raises(ValueError, match="ends a run, which only"):
        order().suspend(Reason.CANCELLED, clock.now())
    sources = [path for folder in ("ledger", "runs") for path in (ROOT / folder).rglob("*.py")]
    callers = [path for path in sources if re.search(r"\.(record_end|succeed)\(", path.read_text())]
    assert callers == [Path(endings.__file__)]
