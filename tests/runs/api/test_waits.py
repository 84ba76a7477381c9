import pytest

from runs.operations import control
from tests.runs.api.test_api import program
from tests.runs.engine.waits.test_questions import Terms, asking
from tests.support.inline import finish, ran, resumed

pytestmark = pytest.mark.usefixtures("database")

YES = {"name": "approve", "approved": True}


def refusal(response):
    return response.status_code, response.json()["field"]


def test_a_signal_is_sent_once_for_its_key():
    run, carrier = ran(lambda run: run.wait("shipped")), program("carrier", ["signal"])
    path, body = f"runs/{run.pk}/signals", {"topic": "shipped", "value": ["1Z99"], "key": "evt"}
    assert refusal(program("other", ["signal"], ["research"]).send(path, body)) == (404, "run_id")
    assert refusal(carrier.send(path, {"topic": ""})) == (422, "topic")
    assert refusal(carrier.send(path, '{"topic": "a", "value": NaN}')) == (422, "value")
    assert carrier.send(path, body).status_code == 201
    assert (finish(run).result, run.signals.get().by) == (["1Z99"], "token carrier")
    again = carrier.send(path, body)
    assert (again.status_code, again.json()) == (200, {"sent": False})
    assert refusal(carrier.send(path, {"topic": "shipped"})) == (409, "run")


@pytest.mark.thorough
def test_a_program_reads_a_question_and_answers_it():
    run, bot = asking(details={"total": 12}, fields=Terms), program("bot", ["read", "answer"])
    (asked,) = bot.get(f"/api/runs/{run.pk}").json()["questions"]
    assert (asked["question"], asked["details"]) == ("Ship it?", {"total": 12})
    assert asked["fields"]["required"] == ["discount"]
    path, body = f"runs/{run.pk}/answers", {**YES, "values": {"discount": "5"}}
    assert refusal(bot.send(path, YES)) == (422, "values.discount")
    assert refusal(bot.send(path, {**body, "approved": "no"})) == (422, "approved")
    assert refusal(bot.send(path, {**body, "name": "a\0"})) == (422, "name")
    assert refusal(bot.send(path, {**body, "question_id": 10**30})) == (422, "question_id")

    first, again = (bot.send(path, {**body, "question_id": asked["id"]}) for _ in range(2))

    assert (first.status_code, again.status_code, first.json()) == (201, 200, again.json())
    late = program("late", ["answer"]).send(path, body)
    assert (late.status_code, "approved by token bot" in late.json()["error"]) == (409, True)
    assert finish(run).result["by"] == "token bot"
    assert bot.get(f"/api/runs/{run.pk}").json()["questions"] == []
    assert bot.get(f"/api/runs/{run.pk}/notes").json()["items"][0]["kind"] == "answered"


def test_an_answer_to_the_question_that_was_read_does_not_go_to_a_later_one():
    details, bot = {"total": 12}, program("bot", ["answer"])
    run = asking(details=details)
    read = run.questions.get().pk
    details["total"] = 9000
    resumed(control.pause(run.pk, "ada"))
    assert bot.send(f"runs/{run.pk}/answers", {**YES, "question_id": read}).status_code == 409
    assert finish(run).state == "waiting"


def test_a_token_is_no_admin():
    run = asking(role="admin")
    assert program("bot", ["answer"]).send(f"runs/{run.pk}/answers", YES).status_code == 403
    assert finish(run).state == "waiting"
