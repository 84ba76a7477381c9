"""The names that stored data holds stay the same, wherever their code moves."""

from django.utils.module_loading import import_string

from runs.agents.fulfillment.actions import order_action
from runs.engine.agents import all_agents


def test_paths_and_agents():
    for path in ("runs.models.run.new_id", "runs.workers.tasks.advance_due_runs"):
        assert callable(import_string(path))
    assert {"ledger.check", "ledger.undo"} <= set(all_agents())


def test_providers(settings, monkeypatch):
    monkeypatch.setattr("ledger.actions._declared", {})
    usual = settings.CHECKPOINTS_PROVIDERS["payment"]
    settings.CHECKPOINTS_PROVIDERS = {
        "payment": {**usual, "url": "stripe://", "token": "key"},
        "notification": {**usual, "url": "smtp://127.0.0.1", "from": "shop@example.com"},
    }
    assert order_action.__wrapped__("payment").provider == "runs.providers.stripe"
    assert order_action.__wrapped__("notification").provider == "runs.providers.smtp"
