"""The API, the gauges, and the pages whose addresses are promised."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from ledger.actions import action
from runs.engine import start
from tests.upgrade.interface_0_1_0.conftest import VERBS
from tests.upgrade.interface_0_1_0.using import (
    ORDER,
    STAGES,
    declared,
    entry_page,
    finished,
    has,
    links,
    order,
    ran,
    rows,
    unique,
)

SUMMARY = {"id", "agent", "key", "title", "state", "stalled", "summary", "progress", "step"}
SUMMARY |= {"attempt", "error", "created_at", "changed_at"}
NEW = {"agent": "fulfillment", "key": "1042", "input": ORDER}


def post(client, path, body=None):
    return client.post(path, body or {}, content_type="application/json")


def items(client, path, field, **filters):
    return [item[field] for item in client.get(path, filters).json()["items"]]


def days_away(days):
    return datetime.now(UTC).date() + timedelta(days=days)


def test_starting_a_run(api, token, show):
    made = post(api, "/api/runs", NEW)
    assert (made.status_code, made.json()) == (201, show("1042"))
    assert api.get(f"/api/runs/{made.json()['id']}").json() == show("1042")

    again = post(token("start"), "/api/runs", NEW)
    assert (again.status_code, again.json()["id"]) == (200, made.json()["id"])
    assert again.json().keys() >= SUMMARY
    assert not again.json().keys() & {"input", "result", "ledger"}
    assert post(api, "/api/runs", {**NEW, "input": {**ORDER, "amount": 1}}).status_code == 409


def test_an_error_names_its_field(api):
    refused = post(api, "/api/runs", {**NEW, "input": {**ORDER, "amount": "12"}})
    assert (refused.status_code, refused.json()["field"]) == (422, "input.amount")
    assert "amount" in refused.json()["error"]


def test_a_file_is_named_within_the_folders_for_files(api, file, settings):
    body = {"agent": "enrichment", "file": file.name}
    assert post(api, "/api/runs", body).json()["field"] == "file"
    settings.CHECKPOINTS_FILES = [file.parent]
    assert post(api, "/api/runs", body).json()["progress"]["total"] == 3


def test_each_route_needs_its_verb_and_is_described(token):
    run = f"/api/runs/{order().id}"
    routes = [
        ("start", "/api/runs", NEW),
        ("read", "/api/runs", None),
        ("read", run, None),
        ("cancel", f"{run}/pause", {}),
        ("resume", f"{run}/resume", {}),
        ("cancel", f"{run}/cancel", {}),
        ("read", f"{run}/notes", None),
        ("note", f"{run}/notes", {"text": "Seen."}),
        ("ledger", "/api/ledger", None),
        ("metrics", "/metrics", None),
    ]
    bearers = {verb: token(verb) for verb in VERBS.split(",")}
    paths = Client().get("/api/openapi.json").json()["paths"]
    described = {(re.sub(r"/api/runs/\{\w+\}", run, at), how) for at in paths for how in paths[at]}
    for verb, path, body in routes:
        other = bearers["note" if verb == "metrics" else "metrics"]
        statuses = [
            (client.get(path) if body is None else post(client, path, body)).status_code
            for client in (Client(), other, bearers[verb])
        ]
        assert statuses == [401, 403, 201 if verb == "start" else 200], path
        assert verb == "metrics" or (path, "get" if body is None else "post") in described


def test_a_token_for_some_agents_sees_only_theirs(token, provider):
    run, own = finished(order()), ran(lambda run: 1)
    limited = token(VERBS, "--agents", f"research,{own.agent}")
    assert items(limited, "/api/runs", "id") == [str(own.id)]
    assert items(limited, "/api/ledger", "action") == []
    assert limited.get(f"/api/runs/{run.id}").status_code == 404
    assert post(limited, "/api/runs", NEW).status_code == 403


def test_runs_are_filtered(api):
    done = str(ran(lambda run: 1).id)
    first, second = str(order("a").id), str(order("b").id)
    for filters, expected in [
        ({"agent": "fulfillment"}, [second, first]),
        ({"state": "succeeded"}, [done]),
        ({"key": "a"}, [first]),
        ({"since": days_away(-1), "until": days_away(1)}, [second, first, done]),
        ({"since": days_away(2)}, []),
        ({"until": days_away(-2)}, []),
    ]:
        assert items(api, "/api/runs", "id", **filters) == expected, filters
    assert api.get("/api/runs").json()["items"][0].keys() >= SUMMARY


def test_each_list_comes_fifty_at_a_time(api):
    send = action(unique())(lambda call: f"id-{call.subject}")

    def busy(run):
        for number in range(51):
            run.note(run.effect(send, str(number)).confirmation_id)

    run, idle = ran(busy), declared(lambda run: 1)
    for _ in range(50):
        start(idle)
    for path in ("/api/runs", "/api/ledger", f"/api/runs/{run.id}/notes"):
        first = api.get(path).json()
        rest = api.get(path, {"after": first["next"]}).json()
        assert (len(first["items"]), rest["next"]) == (50, None)
        assert rest["items"][0] not in first["items"]


def test_a_resume_that_names_its_attempt_cannot_answer_a_later_failure(api, provider):
    provider.fail("payment", 402, 402)
    run = finished(order())
    path = f"/api/runs/{run.id}"
    seen = api.get(path).json()["attempt"]

    assert post(api, f"{path}/resume?attempt={seen}").json()["state"] == "queued"
    assert post(api, f"{path}/resume").status_code == 200
    finished(run)
    post(api, f"{path}/resume?attempt={seen}")
    assert (finished(run).state, provider.asked()["payment"]) == ("failed", 2)


def test_pause_and_cancel_may_be_repeated_until_it_is_too_late(api):
    path = f"/api/runs/{order().id}"
    for verb, state in [("pause", "paused")] * 2 + [("cancel", "cancelled")] * 2:
        answer = post(api, f"{path}/{verb}")
        assert (answer.status_code, answer.json()["state"]) == (200, state)
    assert [post(api, f"{path}/{verb}").status_code for verb in ("pause", "resume")] == [409, 409]


def test_a_note_with_a_key_is_added_once(api):
    path = f"/api/runs/{order().id}/notes"
    note, again = (post(api, path, {"text": "Seen.", "key": "k"}).json() for _ in range(2))
    has(note, kind="note", text="Seen.")
    assert ("pinned-" in note["by"], datetime.fromisoformat(note["at"]).tzinfo) == (True, UTC)
    assert [each for each in api.get(path).json()["items"] if each["kind"] == "note"] == [again]


def test_the_ledger_is_filtered(api, provider):
    finished(order())
    provider.fail("payment", 402)
    finished(order(order_id="7"))
    for filters, expected in [
        ({"q": "1042"}, ["1042"] * 3),
        ({"q": "104"}, []),
        ({"q": "id-2"}, ["1042"]),
        ({"action": "payment"}, ["1042", "7"]),
        ({"state": "refused"}, ["7"]),
        ({"state": "confirmed", "since": days_away(-1), "until": days_away(1)}, ["1042"] * 3),
        ({"since": days_away(2)}, []),
        ({"until": days_away(-2)}, []),
        *(({"state": s}, []) for s in ("unsent", "pending", "unknown", "reversing", "reversed")),
    ]:
        answer = items(api, "/api/ledger", "subject", **filters)
        assert sorted(answer) == expected, filters
    (entry,) = api.get("/api/ledger", {"q": "id-1"}).json()["items"]
    has(entry, action="payment", subject="1042", state="confirmed", confirmation_id="id-1")
    has(entry["request"], amount=8420, currency="usd")
    assert datetime.fromisoformat(entry["changed_at"]).tzinfo


def test_health_and_the_gauges_with_no_worker(api):
    def lose(call):
        raise OSError("lost")

    send = action(unique())(lose)
    blocked = ran(lambda run: run.effect(send, "1"))
    order()

    health = Client().get("/health")
    assert health.status_code == 503
    has(health.json(), database=True, workers=False)
    families = list(text_string_to_metric_families(api.get("/metrics").text))

    def gauge(name, **labels):
        (family,) = [each for each in families if each.name == f"checkpoints_{name}"]
        (sample,) = [each for each in family.samples if each.labels.items() >= labels.items()]
        assert family.type == "gauge"
        return sample.value

    assert gauge("runs", agent="fulfillment", state="queued") == 1
    assert gauge("runs", agent=blocked.agent, state="blocked") == gauge("entries_in_doubt") == 1
    assert (gauge("workers", queue="default"), gauge("queue_runs", queue="default")) == (0, 1)
    assert 0 < gauge("queue_wait_seconds", queue="default") < 3600
    assert gauge("runs_stalled") == gauge("nights_amiss") == gauge("alerts_unsent") == 0


def test_the_pages_are_behind_sign_in(operator, provider):
    run = finished(order())
    pages = dict.fromkeys(["/", "/nights/", "/alerts/"], "</html>")
    pages |= {"/runs/": str(run.id), f"/runs/{run.id}/": "Order 1042", "/start/": "fulfillment"}
    pages |= {
        "/ledger/": "id-1",
        entry_page(operator, "payment", "1042"): provider.keys("payment")[0],
    }
    for path, shown in pages.items():
        page = operator.get(path)
        assert (page.status_code, shown in page.text) == (200, True), path
        assert Client().get(path).status_code == 302


def test_the_ledger_downloads_as_csv(operator, provider):
    finished(order())
    found = rows(operator.get("/ledger/export.csv").getvalue().decode())

    assert [row["action"] for row in found] == STAGES
    payment = found[0]
    has(payment, subject="1042", state="confirmed", amount="84.20", currency="USD", detail="")
    has(payment, confirmation_id="id-1", key=provider.keys("payment")[0])
    created, confirmed = (
        datetime.fromisoformat(payment[f"{at}_at"]) for at in ("created", "confirmed")
    )
    assert created <= confirmed
    assert payment["key"] in operator.get(f"/ledger/{payment['id']}/").text


@pytest.mark.parametrize(("form", "mark"), [("csv", b"Peru"), ("jsonl", b'"PE"'), ("xlsx", b"PK")])
def test_a_batchs_page_offers_its_outputs(form, mark, operator, file):
    run = finished(start("enrichment", file=file))
    offered = [to for to, _ in links(operator, f"/runs/{run.id}/") if form in to]
    assert any(mark in operator.get(to).getvalue() for to in offered)
