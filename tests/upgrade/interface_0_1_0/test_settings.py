"""Each variable arrives in Django's settings, has its default, and is named when it is wrong."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.processes import ROOT
from tests.upgrade.interface_0_1_0.using import STAGES, has

# Each case is read in a fork, which has not yet imported the product.
READER = """
import json, os, sys
import dj_database_url, django.conf, platformdirs
for case in json.load(sys.stdin):
    if not os.fork():
        os.environ.update(case)
        try:
            found = django.conf.Settings("checkpoints_site.settings").__dict__
        except django.core.exceptions.ImproperlyConfigured as refusal:
            found = {"refusal": str(refusal)}
        print(json.dumps(found, default=str), flush=True)
        os._exit(0)
    os.wait()
"""
DEFAULTS = {
    "CHECKPOINTS_ALERT_SECONDS": 20,
    "CHECKPOINTS_MONITOR_SECONDS": 60,
    "CHECKPOINTS_MAX_REJECTED_PERCENT": 50,
    "CHECKPOINTS_LEASE_SECONDS": 10,
    "CHECKPOINTS_STEP_SECONDS": 300,
    "CHECKPOINTS_RETRY_SECONDS": 1,
    "CHECKPOINTS_SLICE_SECONDS": 5,
    "CHECKPOINTS_DRAIN_SECONDS": 35,
    "CHECKPOINTS_KEEP_DAYS": 90,
    "CHECKPOINTS_MODEL_CONTEXT": 16_000,
    "CHECKPOINTS_MAX_TOKENS": 200_000_000,
}
TEXTS = {
    "CHECKPOINTS_URL": "https://checkpoints.example.com",
    "CHECKPOINTS_PROXY": "10.0.0.1",
    "CHECKPOINTS_MONITOR_URL": "https://monitor.example.com/ping",
    "CHECKPOINTS_MODEL": "openai:small",
    "CHECKPOINTS_MODEL_URL": "http://127.0.0.1:8080/v1",
    "CHECKPOINTS_MODEL_KEY": "the-key",
}
LISTS = {
    "CHECKPOINTS_AGENTS": ["mine", "shop.agents"],
    "CHECKPOINTS_FILES": ["/data/a", "/data/b"],
    "CHECKPOINTS_FETCH_ALLOW": ["wiki.example.com", "10.0.0.2", "10.1.0.0/16"],
}
POSTGRES = "postgres://user:password@host/name"


@pytest.fixture
def read(tmp_path):
    """Gives the settings that follow from each environment."""
    env = {name: value for name, value in os.environ.items() if "CHECKPOINTS_" not in name}
    env |= {"HOME": str(tmp_path), "XDG_DATA_HOME": "", "DATABASE_URL": ""}

    def settings(*cases):
        command = [sys.executable, "-c", READER]
        printed = subprocess.check_output(
            command, input=json.dumps(cases).encode(), env=env, cwd=ROOT
        )
        return [json.loads(line) for line in printed.splitlines()]

    return settings


def test_the_defaults(read, tmp_path):
    first, second = read({}, {})
    home = tmp_path / ".local/share/checkpoints"
    has(first, **DEFAULTS, CHECKPOINTS_HOME=str(home), CHECKPOINTS_FILES=[str(home / "files")])
    has(first, CHECKPOINTS_URL="http://127.0.0.1:8000", CHECKPOINTS_PROXY="127.0.0.1")
    has(first, TIME_ZONE="UTC", SECRET_KEY=second["SECRET_KEY"])
    assert first["DATABASES"]["default"]["NAME"] == str(home / "checkpoints.sqlite3")
    assert {"localhost", "127.0.0.1"} <= set(first["ALLOWED_HOSTS"])


def test_good_values_arrive(read, tmp_path):
    numbers = {name: default + 1 for name, default in DEFAULTS.items()}
    alerts = ["slack://TokenA/TokenB/TokenC", "jsons://example.com/path"]
    given = {name: str(number) for name, number in numbers.items()} | TEXTS
    given |= {name: ",".join(parts) for name, parts in LISTS.items()}
    given |= {
        "CHECKPOINTS_HOME": str(tmp_path / "data"),
        "CHECKPOINTS_ALERT_URLS": " ".join(alerts),
        "CHECKPOINTS_SECRET_KEY": "the-secret",
        "CHECKPOINTS_ALLOWED_HOSTS": "a.example.com,b.example.com",
        "CHECKPOINTS_TIME_ZONE": "Europe/Paris",
        "CHECKPOINTS_NO_PREPARE": "1",
        "DATABASE_URL": POSTGRES,
    }

    found, prepared = read(given, {**given, "CHECKPOINTS_NO_PREPARE": "0"})

    has(found, **numbers, **TEXTS, **LISTS, CHECKPOINTS_ALERT_URLS=alerts)
    has(found, CHECKPOINTS_HOME=given["CHECKPOINTS_HOME"], SECRET_KEY="the-secret")
    has(found, TIME_ZONE="Europe/Paris", SESSION_COOKIE_SECURE=True)
    assert {"a.example.com", "b.example.com"} <= set(found["ALLOWED_HOSTS"])
    database = found["DATABASES"]["default"]
    has(database, USER="user", PASSWORD="password", HOST="host", NAME="name")
    assert database["OPTIONS"].get("prepare_threshold") is None
    assert prepared["DATABASES"]["default"]["OPTIONS"]["prepare_threshold"] is not None


def test_a_bad_value_is_refused_by_name(read):
    ends = ["TIMEOUT_SECONDS", "DEDUPES_SECONDS", "SETTLES_SECONDS", "LOOKUP", "UNDO"]
    names = [f"CHECKPOINTS_{stage.upper()}_{end}" for stage in STAGES for end in ends]
    ends = ["URL", "MONITOR_URL", "MODEL_URL", "TIME_ZONE", "LOG_JSON", "NO_PREPARE"]
    names += [*DEFAULTS, "DATABASE_URL", *(f"CHECKPOINTS_{end}" for end in ends)]

    found = read(*({"DATABASE_URL": POSTGRES, name: "nonsense"} for name in names))

    for name, settings in zip(names, found, strict=True):
        assert name in settings.get("refusal", "")
