import enum
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from ledger.models import AuditEvent
from runs.engine import InvalidInput, send_signal
from runs.engine.errors import AlreadyDone, NotPossible
from runs.engine.waits import questions
from runs.models import Question
from runs.operations import control
from runs.operations.answers import WrongRole, answer
from tests.support.inline import finish, ran, resumed
from tests.support.threads import at_once
from tests.support.time import skip
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


class Carrier(enum.Enum):
    POST = "post"
    VAN = "van"


class Terms(BaseModel):
    discount: Decimal = Field(ge=0, le=50)
    carrier: Carrier = Carrier.POST
    leaves: date | None = None

    @field_validator("discount")
    @classmethod
    def is_not_unlucky(cls, discount):
        if discount == 13:
            raise ValueError("that is unlucky")
        return discount


def asking(**options):
    return ran(lambda run: vars(run.ask("approve", "Ship it?", **options)))


def approve(run, by="ada", **options):
    return answer(run.pk, "approve", by, approved=True, **options)


def test_an_answer_wakes_the_run_and_is_logged_under_its_author():
    run = asking(details={"total": Decimal("1200.00")}, fields=Terms)
    assert (run.state, run.reason) == ("waiting", "question")
    approve(run, note=" Known to us. ", values={"discount": "1.10", "leaves": "2030-01-31"})
    assert finish(run).result == {
        "approved": True,
        "by": "ada",
        "note": "Known to us.",
        "values": {"discount": Decimal("1.10"), "carrier": "post", "leaves": date(2030, 1, 31)},
        "timed_out": False,
    }
    assert "Approved “Ship it?”" in AuditEvent.objects.get(by="ada").what
    assert run.events.get(kind="answered").by == "ada"


def test_a_decline_needs_no_values_and_is_false():
    run = ran(lambda run: bool(run.ask("approve", "Ship it?", fields=Terms)))
    answer(run.pk, "approve", "ada", approved=False)
    assert finish(run).result is False


@pytest.mark.both_databases
def test_of_several_at_once_one_counts_and_the_rest_are_told_whose():
    run, names = asking(), ["ada", "bo", "cy", "di"]
    results = at_once(4, lambda: approve(run, names.pop()))
    (first,) = [each for each in results if isinstance(each, Question)]
    late = {(type(each), str(each)) for each in results if each is not first}
    assert late == {
        (NotPossible, f"It was already approved by {first.by}. This answer did not count.")
    }
    assert (finish(run).result["by"], run.events.count()) == (first.by, 1)
    with pytest.raises(AlreadyDone):
        approve(run, first.by)


@pytest.mark.both_databases
def test_an_answer_and_the_timeout_at_once_agree_on_which_came_first():
    for _ in range(8):
        run = asking(timeout=60)
        skip(seconds=61)
        jobs = [lambda run=run: approve(run), lambda run=run: finish(run)]
        results = at_once(2, lambda jobs=jobs: jobs.pop()())
        counted = any(isinstance(each, Question) for each in results)
        result = finish(run).result
        assert (result["approved"], result["timed_out"]) == (counted, not counted)


def test_an_answer_committed_just_before_the_timeout_is_saved_wins(monkeypatch):
    run, what_changed = asking(timeout=60), questions._what_changed

    def answered_meanwhile(last, wanted):
        if not last.outcome:
            approve(run)
        return what_changed(last, wanted)

    skip(seconds=61)
    monkeypatch.setattr(questions, "_what_changed", answered_meanwhile)
    assert finish(run).result["approved"] is True


def test_an_answer_that_comes_as_the_run_parks_is_not_missed():
    def unwinds_slowly(run):
        try:
            return run.ask("approve", "Ship it?").by
        except BaseException:
            answer(run.id, "approve", "ada", approved=True)
            raise

    assert ran(unwinds_slowly).result == "ada"


def test_a_signal_or_a_resume_is_no_answer_and_restarts_no_timeout():
    run = asking(timeout=100)
    send_signal(run, "approve", {"approved": True})
    skip(seconds=60)
    assert resumed(control.pause(run.pk, "ada")).reason == "question"
    skip(seconds=41)
    result = finish(run).result
    assert (result["approved"], result["timed_out"], result["by"]) == (False, True, None)
    with pytest.raises(NotPossible, match="time ran out"):
        approve(run)
    assert Question.objects.count() == 1


def test_a_paused_run_reads_its_answer_once_it_is_resumed():
    run = control.pause(asking().pk, "ada")
    approve(run)
    assert finish(run).state == "paused"
    assert resumed(run).result["approved"] is True


def test_a_cancelled_runs_question_closes():
    run = control.cancel(asking().pk, "ada")
    assert not Question.objects.open()
    with pytest.raises(NotPossible, match="was cancelled"):
        approve(run)


def test_a_question_that_a_deploy_has_removed_closes():
    steps = [lambda run: run.ask("approve", "Ship it?")]
    run = ran(lambda run: steps[0](run))
    steps[0] = lambda run: run.wait("shipped")
    resumed(control.pause(run.pk, "ada"))
    with pytest.raises(NotPossible, match="no longer asking"):
        approve(run)


def test_other_details_close_an_open_question_and_keep_its_deadline():
    details = {"total": 1200, "items": 2}
    run = asking(details=details, timeout=100)
    shown = run.questions.get()
    details["total"] = details.pop("total")  # Another order of keys is no change.
    assert resumed(control.pause(run.pk, "ada")).questions.count() == 1
    details["total"] = 9000
    resumed(control.pause(run.pk, "ada"))
    with pytest.raises(NotPossible, match="The details changed before anyone had answered"):
        approve(run, question_id=shown.pk)
    now = run.questions.open().get()
    assert (now.details["total"], now.until) == (9000, shown.until)


@pytest.mark.parametrize("saved", [False, True])
def test_an_answer_does_not_carry_over_to_another_question(saved):
    text = ["Ship $12?"]

    def ships(run):
        by = run.ask("approve", text[0], timeout=100).by
        run.wait("packed")
        return by

    run = ran(ships)
    approve(run)
    skip(seconds=200)
    if saved:
        assert finish(run).reason == "signal"
    text[0] = "Ship $9,000?"
    send_signal(run, "packed")
    assert finish(run).reason == "question"
    assert "changed after ada approved it" in run.questions.open().get().why_again
    approve(run, "bo")
    assert (finish(run).result, fresh(run).steps_done) == ("bo", 2)


def test_a_saved_timeout_stands_whatever_a_replay_brings():
    numbers = iter(range(9))

    def lapses(run):
        lapsed = run.ask("approve", f"Ship {next(numbers)}?", timeout=60).timed_out
        run.wait("packed")
        return lapsed

    run = ran(lapses)
    skip(seconds=61)
    send_signal(finish(run), "packed")
    assert (finish(run).result, run.questions.count()) == (True, 1)


def test_a_question_for_an_admin_is_not_an_operators_to_answer():
    with pytest.raises(WrongRole, match="Only an admin"):
        approve(asking(role="admin"), roles=["operator"])


def local_terms():
    class Line(BaseModel):
        size: Literal["s", "m"]

    class Local(Terms):
        lines: list[Line] = []
        code: str = Field("AB", pattern="^[A-Z]+$")

    return Local


@pytest.mark.parametrize("fields", [Terms, local_terms()])
def test_bad_values_are_refused_by_name_and_change_nothing(fields):
    run = asking(fields=fields)
    bad = [
        ({}, "values.discount"),
        ({"discount": "51"}, "values.discount"),
        ({"discount": True}, "values.discount"),
        ({"discount": 1, "carrier": "owl"}, "values.carrier"),
        ({"discount": 1, "leaves": "soon"}, "values.leaves"),
        ({"discount": 1, "colour": 1}, "values.colour"),
        ({"discount": 1, "code": "x"}, "values.code"),
        ({"discount": float("nan")}, "values"),
        ({"discount": "1" * 100_001}, "values"),
    ]
    if fields is Terms:
        bad += [({"discount": 13}, "values.discount")]
    else:
        bad += [({"discount": 1, "lines": [{"size": "l"}]}, "values.lines[0].size")]
    for values, field in bad:
        with pytest.raises(InvalidInput) as refusal:
            approve(run, values=values)
        assert refusal.value.field == field
    assert (fresh(run).state, run.events.count()) == ("waiting", 0)


def test_the_run_asks_again_when_only_its_own_model_can_see_the_fault():
    run = ran(lambda run: run.ask("approve", "Ship it?", fields=local_terms()).values["discount"])
    approve(run, values={"discount": 13})
    assert "that is unlucky" in finish(run).questions.open().get().why_again
    approve(run, values={"discount": "12.50", "lines": [{"size": "s"}], "leaves": None})
    assert finish(run).result == Decimal("12.50")


def test_a_validator_that_breaks_fails_the_run_and_keeps_the_answer():
    divisor = [0]

    class Broken(BaseModel):
        share: int

        @field_validator("share")
        @classmethod
        def divide(cls, share):
            return share // divisor[0]

    run = asking(fields=Broken)
    approve(run, values={"share": 6})
    assert (finish(run).state, "ZeroDivisionError" in fresh(run).traceback) == ("failed", True)
    divisor[0] = 2
    assert resumed(run).result["values"] == {"share": 3}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"question": " "}, "must be some text"),
        ({"question": "x" * 2001}, "the limit is 2,000"),
        ({"details": {"a": "x" * 100_000}}, "the limit is 100,000"),
        ({"details": {"a": object()}}, "value['a'] is of type object"),
        ({"details": [1]}, "must be a dict"),
        ({"role": "viewer"}, '"operator" or "admin"'),
        ({"fields": dict}, "must be a pydantic model"),
        ({"timeout": -1}, "timeout must be"),
    ],
)
def test_an_authors_mistake_is_one_clear_failure(options, said):
    run = ran(lambda run: run.ask("approve", **{"question": "Ship it?", **options}))
    assert (run.reason, said in run.error, Question.objects.count()) == ("agent_error", True, 0)
