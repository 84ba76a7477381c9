"""Correcting a run's input: how it is checked and logged, and what goes by the input."""

import pytest

from ledger.models import AuditEvent
from runs.engine import Fatal, Upload, agent, send_signal, start
from runs.engine.errors import InvalidInput, KeyTaken
from runs.models import Question, Run
from runs.operations import control
from runs.operations.answers import answer
from runs.operations.mend import mend
from tests.runs.operations.mend.support import ON_BOTH, Script, mended, plan, refused
from tests.support.inline import finish
from tests.support.waiting import fresh

pytestmark = ON_BOTH


def test_the_fields_given_change_and_saved_steps_stay():
    script = Script(lambda run, amount: [run.step("old", int, amount), amount], title="#{amount}")
    run = mended(script.run(note="kept"), amount=2)
    assert (run.result, run.title, script.firsts) == ([1, 2], "#2", 1)
    assert run.input == {"note": "kept", "amount": 2}
    assert run.events.get(kind="mended").detail == "Changed amount from nothing to 2."


def test_starting_again_with_any_input_that_it_has_had_gives_the_same_run():
    script = Script(fails=2)
    run = mended(mended(script.run("a", amount=1), amount=2), amount=3)
    assert {script.start("a", amount=amount) for amount in (1, 2, 3)} == {run}
    assert fresh(run).input == {"amount": 3}
    with pytest.raises(KeyTaken):
        script.start("a", amount=4)


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"amount": "many"}, "amount"),
        ({"amuont": 2}, "amuont"),
        ({"more": {"a": object()}}, "more"),
        ({"note": "x" * 4_000_001}, "the limit"),
        ({"amount": 1}, "the input it has already"),
    ],
)
def test_bad_input_is_refused_by_name(given, named):
    assert named in refused(Script().run(amount=1), None, InvalidInput, **given)


def test_the_log_has_no_secret_and_a_bounded_length():
    run = Script(fails=3).run(more={"password": "hunter", "credentials": {"pin": 1234}})
    more = {
        "password": "gatherer",
        "credentials": {"pin": 5678},
        "url": "https://a:tiger@b.example",
    }
    mended(run, more=more, note="\0\ud800")
    logged = AuditEvent.objects.values_list().filter(by="ada"), run.events.values_list("detail")
    said = str([list(each) for each in logged])
    assert "more.password from [redacted] to [redacted]" in said
    assert not any(each in said for each in ("hunter", "gatherer", "from 1234", "to 5678", "tiger"))
    mended(run, more={f"{number}{'k' * 300}": "v" * 300 for number in range(2000)})
    detail = run.events.filter(kind="mended").latest("pk").detail
    assert detail.endswith("; and 1,983 more.")
    assert len(detail) < 10_000


def test_its_turn_cannot_change_and_it_still_waits_for_it():
    script = Script(lambda run, amount: amount > 1 and run.wait("news"), one_at_a_time="{note}")
    run = script.run(note="a")
    assert "one_at_a_time" in refused(run, None, InvalidInput, note="b")
    holder = script.run(note="a", amount=2)
    assert mended(run, "first", amount=0).state == "waiting"
    send_signal(holder, "news")
    assert finish(run).state == "succeeded"


def test_a_run_that_is_to_begin_later_still_waits_for_its_time():
    script = Script()
    later = script.run().created_at.replace(year=2200, day=1)
    run = control.pause(start(script.name, at=later).pk, "ada")
    assert (mended(run, amount=2).due_at, script.firsts) == (later, 1)


def test_an_approval_of_the_old_input_does_not_count_for_the_new():
    run = Script(lambda run, amount: run.ask("go", f"Pay {amount}?").approved).run()
    answer(run.pk, "go", "bob", approved=True)
    assert "it is asked again" in plan(finish(run), amount=2).kept[-1]
    assert mended(run, amount=2).state == "waiting"
    assert Question.objects.open().get().text == "Pay 2?"


@pytest.mark.parametrize("was_read", [True, False])
def test_a_run_keeps_its_file_and_its_schedules_title(tmp_path, was_read):
    @agent("mend-file", one_at_a_time="{column}")
    def counts(run, file: Upload, column: str = "id", least: int = 9):
        if least > 1:
            raise Fatal("too few")
        return run.shards("all", file, dict).done

    (path := tmp_path / "night.csv").write_text("id\n1\n2\n")
    run = finish(start("mend-file", file=path))
    Run.objects.update(title="The night", file_path=path)
    if not was_read:
        Run.objects.update(snapshot=None)
    assert "--file" in refused(run, None, InvalidInput, file="other.csv")
    assert "one_at_a_time" in refused(run, None, InvalidInput, column="name")
    run = mended(run, least=1)
    assert (run.result, run.title) == (2, "The night")


def test_a_field_can_be_given_its_default_back():
    run = Script(lambda run, amount: amount).run(amount=5)
    assert finish(mend(run.pk, "ada", input={}, without=["amount"])).result == 1


def test_the_plan_says_that_a_wait_keeps_the_end_that_the_old_input_gave_it():
    run = Script(lambda run, amount: run.sleep("rest", 3600 * amount)).run()
    control.pause(run.pk, "ada")
    said = "Waits that have begun still end when they were going to: 'rest'."
    assert said in " ".join(plan(run, amount=9).kept)
    assert said not in " ".join(plan(run, "rest", amount=9).kept)
    assert mended(run, amount=9).due_at == run.due_at
