from datetime import timedelta
from decimal import Decimal

import pytest
from django.db.models import F

from ledger.base import clock
from runs.engine import agent, start
from runs.models import Alert, Question
from runs.operations import control
from runs.operations.answers import answer
from runs.pages import home
from tests.runs.alerts.test_alerts import hook, told  # noqa: F401
from tests.runs.engine.waits.test_questions import Terms, approve, asking, local_terms
from tests.runs.status.test_attention import look, needs  # noqa: F401
from tests.support.forms import Tab, notices
from tests.support.inline import drain, finish, ran, resumed
from tests.support.routes import as_a
from tests.support.threads import at_once
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


def tab(run, role="operator", name=None):
    return Tab(as_a(role, name), run.questions.latest("pk").get_absolute_url())


@pytest.mark.parametrize("fields", [Terms, local_terms()])
def test_a_bad_value_is_told_at_its_field_and_what_was_typed_is_kept(fields):
    run = asking(fields=fields)
    empty = tab(run).press("Approve")
    assert empty.errors == {"value-discount": ["This field is required."]}
    again = empty.press("Approve", {"value-discount": "51", "note": "Known to us"})
    assert again.errors == {"value-discount": ["Must be less than or equal to 50."]}
    assert (again.value("note").strip(), fresh(run).state) == ("Known to us", "waiting")

    done = again.press("Approve", {"value-discount": "1.10", "value-carrier": '"van"'})

    assert "Ship it? Approved by operator" in done.says
    given = finish(run).result["values"]
    assert (str(given["discount"]), given["carrier"]) == ("1.10", "van")
    assert isinstance(given["discount"], Decimal)


def test_decline_needs_no_field_and_a_post_with_neither_button_is_no_answer():
    run = asking(fields=Terms)
    neither = tab(run).form("Approve").fill(answer=None, **{"value-discount": "1"}).press()
    assert (neither.status_code, fresh(run).state) == (400, "waiting")
    tab(run).press("Decline", {"value-leaves": "soon", "value-carrier": "owl", "note": "No"})
    assert (finish(run).result["approved"], fresh(run).result["note"]) == (False, "No")


@pytest.mark.both_databases
def test_of_two_people_at_once_the_second_is_told_whose_answer_counted():
    run = asking()
    forms = [tab(run, name="ada").form("Approve"), tab(run, name="bo").form("Decline")]
    said = sorted(at_once(2, lambda: notices(forms.pop().press())))
    first = run.questions.get()
    assert said == [
        f"It was already {first.outcome} by {first.by}. This answer did not count.",
        f"You {first.outcome} it.",
    ]


def test_a_stale_form_is_refused_and_the_new_question_says_why():
    details = {"total": 12}
    run = asking(details=details)
    old = tab(run)
    details["total"] = 9000
    resumed(control.pause(run.pk, "ada"))
    new = old.press("Approve")
    assert "This answer did not count." in notices(new.page)
    assert "The details changed before anyone had answered." in new.says.partition("Ship it?")[2]
    assert ("9000" in new.says, finish(run).state) == (True, "waiting")


def test_only_an_admin_is_offered_or_can_answer_an_admins_question():
    run = asking(role="admin")
    form = tab(run, "admin").form("Approve")
    for role in ("viewer", "operator"):
        assert "Only an admin can answer this." in tab(run, role).says
        assert form.press(as_a(role)).status_code == 403
        assert "Needs a person 1 question waits for an admin." in Tab(as_a(role), "/").says
        assert "Answer…" not in Tab(as_a(role), run.get_absolute_url()).says
    for address in ("/", run.get_absolute_url(), "/questions/?role=admin"):
        assert "Answer…" in Tab(as_a("admin"), address).says


def test_a_question_stays_text_and_its_details_are_whole(hook):  # noqa: F811
    text = "<b>Ship</b> <!channel>?"
    details = {"<b>": "<b>" + "x" * 9000 + "END", "rows": ["<b>\0\ud800"]}
    run = ran(lambda run: run.ask("approve", text, details=details).note)
    assert told(hook) == [
        f"{run} asks an operator: ‹b›Ship‹/b› ‹!channel›?\n"
        f"http://127.0.0.1:8000{run.questions.get().get_absolute_url()}"
    ]
    pages = [tab(run), Tab(as_a("operator"), "/"), Tab(as_a("operator"), "/questions/")]
    pages += [pages[0].press("Approve", {"note": "<b>"}), tab(run)]
    assert [page.html.xpath("//b") for page in pages] == [[]] * 5
    assert "xEND" in pages[0].says


def ask_many(count):
    for _ in range(count):
        start("asks")
    drain()


@pytest.fixture
def asks(database):
    agent("asks")(lambda run: run.ask("approve", "Ship it?").approved)


@pytest.mark.thorough
def test_many_questions_raise_one_alert_and_a_stream_of_them_few(asks, look, monkeypatch):  # noqa: F811
    monkeypatch.setattr(home, "QUESTIONS_COUNTED", 10)
    ask_many(20)
    page, alerts, gauges = look()
    assert (page.count("Answer…"), "Over 10 more questions wait" in page) == (5, True)
    assert [(each[:16], each[-11:]) for each in alerts] == [("20 new questions", "/questions/")]
    assert needs(gauges) == {"question": 20}
    for _ in range(5):
        ask_many(1)
        alerts = look()[1]
    assert len(alerts) == 3
    Alert.objects.update(created_at=F("created_at") - timedelta(minutes=11))
    assert [each[:15] for each in look()[1][3:]] == ["3 new questions"]


def test_a_question_that_is_dealt_with_at_once_raises_no_alert(look, settings):  # noqa: F811
    settings.CHECKPOINTS_ALERT_SECONDS = 20
    answered, cancelled = asking(), asking()
    assert look()[1] == []
    approve(answered)
    control.cancel(cancelled.pk, "ada")
    Question.objects.update(asked_at=clock.now() - timedelta(minutes=1))
    page, alerts, gauges = look()
    assert ("Nothing needs a person" in page, alerts, needs(gauges)) == (True, [], {})


def test_runs_at_rest_need_nobody_and_are_counted_by_reason(look, operator):  # noqa: F811
    def refresh():
        return Tab(operator, "/").html.get_element_by_id("live").get("hx-trigger")

    asleep, listening = ran(lambda run: run.sleep("z", 3600)), ran(lambda run: run.wait("shipped"))
    page, alerts, gauges = look()
    assert ("Nothing needs a person" in page, alerts, needs(gauges)) == (True, [], {})
    assert {name for name in gauges if name.startswith("runs_waiting")} == {
        f'runs_waiting{{agent="{asleep.agent}",reason="sleep"}}',
        f'runs_waiting{{agent="{listening.agent}",reason="signal"}}',
    }
    asked = asking()
    assert refresh() == "every 15s"
    answer(asked.pk, "approve", "ada", approved=True)
    assert refresh() == "every 1s"
    drain()
    ran(lambda run: run.sleep("nap", 10))
    assert refresh() == "every 1s"
