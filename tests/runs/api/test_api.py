import json

import pytest
from django.db import OperationalError, connection

from ledger.actions import action
from ledger.base import clock
from ledger.models import AuditEvent
from runs.engine import start
from runs.models import Run, Token, Worker
from runs.models.tokens import VERBS
from tests.support.commands import checkpoints
from tests.support.inline import ORDER, STAGES, drain, order, ran
from tests.support.schemas import Described

pytestmark = pytest.mark.usefixtures("database")

NEW = {"agent": "fulfillment", "key": "1042", "input": ORDER}


@pytest.fixture
def shop():
    return program("shop", list(VERBS), ["fulfillment"])


def program(name, verbs, agents=()):
    secret = Token.issue(name, verbs, list(agents), "admin")
    client = Described(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}"})
    client.send = lambda path, body="": client.post(
        f"/api/{path}", body, content_type="application/json"
    )
    return client


@pytest.mark.thorough
def test_a_shop_starts_an_order_follows_it_and_resumes_it(shop, provider):
    provider.fail("reservation", 402)
    first, again = shop.send("runs", NEW), shop.send("runs", NEW)
    assert (first.status_code, again.status_code) == (201, 200)
    path = f"runs/{again.json()['id']}"
    drain()
    assert (
        shop.get("/api/runs?state=failed&key=1042").json()["items"][0]["id"] == first.json()["id"]
    )

    assert [shop.send(f"{path}/resume").json()["state"] for _ in range(2)] == ["queued"] * 2
    drain()

    assert shop.get(f"/api/{path}").json()["result"] == provider.ids()
    assert provider.done() == STAGES
    assert (
        shop.get("/api/ledger?q=1042&action=payment").json()["items"][0]["confirmation_id"]
        == "id-1"
    )
    assert shop.get("/api/movements?action=payment").json()["items"][0]["amount"] == "84.20"
    assert shop.send(f"{path}/cancel").status_code == 409
    logged = AuditEvent.objects.filter(by="token shop").order_by("pk")
    assert [event.what for event in logged] == ["Started: Order 1042", "Resumed: Order 1042"]


def test_a_note_with_a_key_is_added_once(shop):
    path = f"runs/{order().pk}/notes"
    for _ in range(2):
        shop.send(path, {"text": "The customer rang.", "key": "call-7"})
    (note,) = shop.get(f"/api/{path}").json()["items"]
    assert (note["by"], note["text"]) == ("token shop", "The customer rang.")


def test_lists_are_paged(shop):
    made = [str(order(order_id=str(number)).pk) for number in range(60)]
    first = shop.get("/api/runs").json()
    second = shop.get(f"/api/runs?after={first['next']}").json()
    assert sorted(run["id"] for run in first["items"] + second["items"]) == sorted(made)
    assert second["next"] is None


def test_a_token_sees_nothing_of_other_agents(shop):
    other = ran(lambda run: run.effect(action("secret")(lambda call: "s1"), "1") and None)
    assert shop.get("/api/runs").json()["items"] == shop.get("/api/ledger").json()["items"] == []
    assert shop.get(f"/api/runs/{other.pk}").status_code == 404
    assert shop.send(f"runs/{other.pk}/notes", {"text": "a"}).status_code == 404
    assert shop.send("runs", {"agent": "research"}).status_code == 403


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({**NEW, "input": {**ORDER, "amount": 84.2}}, 422, "input.amount"),
        ({**NEW, "input": {**ORDER, "items": [{"sku": "a"}]}}, 422, "input.items[0].quantity"),
        ({**NEW, "input": {**ORDER, "colour": 1}}, 422, "input.colour"),
        ({**NEW, "input": {**ORDER, "amount": 1}}, 409, "key"),
        ({**NEW, "key": 1042}, 422, "key"),
        ({**NEW, "key": "a\0"}, 422, "key"),
        ({**NEW, "kye": "a"}, 422, "kye"),
        ({**NEW, "file": "../secret-key"}, 422, "file"),
        ({**NEW, "at": "2030-01-31T09:00"}, 422, "at"),
        ({**NEW, "at": "soon"}, 422, "at"),
        ({**NEW, "at": 5}, 422, "at"),
        ({"key": "a"}, 422, "agent"),
        ("{", 400, "body"),
        ("[]", 400, "body"),
        ('{"agent": "a", "agent": "b"}', 400, "body"),
        (json.dumps({"agent": "x" * 3_000_000}), 413, "body"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_an_error_is_json_and_names_its_field(shop, body, status, field):
    start(**NEW)
    answer = shop.send("runs", body)
    assert (answer.status_code, answer.json()["field"], Run.objects.count()) == (status, field, 1)


@pytest.mark.parametrize(
    ("path", "status", "field"),
    [
        ("runs?state=odd", 422, "state"),
        ("runs?agent=%00", 422, "agent"),
        ("runs?after=1", 422, "after"),
        ("runs/1042", 422, "run_id"),
        ("ledger?since=soon", 422, "since"),
        ("nothing", 404, None),
    ],
)
def test_so_is_one_in_an_address(shop, path, status, field):
    answer = shop.get(f"/api/{path}")
    assert (answer.status_code, answer.json()["field"]) == (status, field)
    assert shop.delete("/api/runs").json()["error"] == "Method Not Allowed."


def test_openapi_describes_the_answers(client):
    described = client.get("/api/openapi.json").json()
    assert "201" in described["paths"]["/api/runs"]["post"]["responses"]
    named = described["components"]["schemas"]
    assert "confirmation_id" in named["EntryFacts"]["properties"]
    assert "waiting" in named["RunSummary"]["properties"]["state"]["enum"]


def test_the_schema_is_true_for_a_token_that_only_starts_and_in_an_outage():
    def down(*_):
        raise OperationalError

    starter = program("starter", ["start"])
    assert "input" not in starter.send("runs", NEW).json()
    assert starter.get("/api/runs").status_code == 403
    with connection.execute_wrapper(down):
        assert starter.send("runs", NEW).status_code == 503


def test_a_run_can_begin_later(shop):
    made = shop.send("runs", {**NEW, "at": "2090-01-31T10:00:00+01:00"}).json()
    assert (made["state"], made["reason"]) == ("waiting", "sleep")
    assert Run.objects.get().due_at.isoformat() == "2090-01-31T09:00:00+00:00"


def test_health_and_metrics(client, shop):
    def down(*_):
        raise OperationalError("at a private address")

    order()
    assert (client.get("/health").status_code, client.get("/health").json()["database"]) == (
        503,
        True,
    )
    Worker.objects.create(id="a", pid=1, queue="default", seen_at=clock.now())
    assert client.get("/health").json() == {"database": True, "workers": True}
    with connection.execute_wrapper(down):
        assert client.get("/health").json() == {"database": False, "workers": False}
    metrics = shop.get("/metrics").text
    assert 'checkpoints_runs{agent="fulfillment",state="queued"} 1.0' in metrics
    assert 'checkpoints_workers{queue="default"} 1.0' in metrics


def test_a_token_by_command(database, client):
    assert (
        "--verbs: Select a valid choice"
        in checkpoints("token", "add", "a", "--verbs", "fly").stderr
    )
    secret = checkpoints("token", "add", "shop", "--verbs", "start,read").stdout.strip()
    assert client.get("/api/runs", headers={"Authorization": f"Bearer {secret}"}).status_code == 200
    checkpoints("token", "revoke", "shop")
    assert Token.holding(secret) is None
