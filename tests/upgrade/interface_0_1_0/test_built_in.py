"""The built-in agents, and the contract with a provider over HTTP."""

import pytest

from runs.engine import start
from tests.upgrade.interface_0_1_0.using import ORDER, STAGES, finished, has, order

pytestmark = pytest.mark.usefixtures("database")


def test_an_order_sends_each_provider_its_request(provider):
    payer = {"payment_method": "pm_1", "customer": "cus_1"}
    run = finished(order(**payer))

    assert provider.done() == STAGES
    has(run.result, **provider.ids())
    for stage, sent in zip(STAGES, provider.effects, strict=True):
        has(sent, action=stage, subject="1042")
    payment, reservation, notification = (sent["request"] for sent in provider.effects)
    has(payment, amount=8420, currency="usd", **payer)
    has(reservation, items=ORDER["items"])
    has(notification, email=ORDER["email"], items=ORDER["items"])
    assert len({provider.keys(stage)[0] for stage in STAGES} - {None}) == 3


def test_what_each_answer_of_a_provider_means(provider, api):
    meanings = {
        "confirmed": [(200, {"id": "a"}), (201, {"id": "b"})],
        "refused": [402, (422, {"refused": "why"})],
        "unsent": [401, 403, 404, 429],
        "unknown": [(202, {"id": "c"}), 302, 400, 500],
    }
    for state, answers in meanings.items():
        for number, answer in enumerate(answers):
            provider.faults["payment"] = [answer] * 20
            run = finished(order(order_id=f"{state}-{number}"))
            assert api.get(f"/api/runs/{run.id}").json()["ledger"][0]["state"] == state, answer


def test_research_reads_the_private_sources_that_are_allowed(provider, settings):
    given = {"question": "What outlives a crash?", "sources": [provider.page("a")]}
    report = finished(start("research", input=given)).result["report"]
    assert "a checkpoint outlives a crash" in report
    assert provider.page("a") in report

    settings.CHECKPOINTS_FETCH_ALLOW = []
    assert (finished(start("research", input=given)).state, provider.asked()["a"]) == ("failed", 1)


def test_enrichment_adds_its_columns(tmp_path, exported):
    file = tmp_path / "in.csv"
    file.write_text("email,phone,country,country_name\nann@example.com,06 12 34 56 78,France,x\n")
    run = finished(start("enrichment", file=file))

    has(run.result, done=1, rejected=0)
    (row,) = exported(run.id)
    has(row, email="ann@example.com", email_valid=True, email_domain="example.com")
    has(row, phone_e164="+33612345678", phone_type="mobile", phone_time_zone="Europe/Paris")
    has(row, country_iso="FR", country_name="x", country_name_2="France")


def test_each_built_in_agent_has_its_queue(api, file):
    order()
    start("enrichment", file=file)
    start("research", input={"question": "Why?", "sources": ["http://127.0.0.1/never-read"]})
    for queue in ("default", "batch", "research"):
        assert f'checkpoints_queue_runs{{queue="{queue}"}} 1' in api.get("/metrics").text
