"""A project that lacks something is told what to add."""

import io
import logging
import subprocess
import sys

import pytest
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import connection

from runs import conf
from runs.engine import executor, start
from tests.docs.examples import blocks
from tests.support.inline import order

pytestmark = pytest.mark.usefixtures("host")

urlpatterns = []


class ToAReplica:
    def db_for_read(self, model, **hints):
        return "replica"


def found():
    return {each.id: each.hint for each in checks.run_checks(tags=["checkpoints"])}


def test_a_sound_project_passes():
    assert found() == {}


@pytest.mark.parametrize(
    ("setting", "value", "code", "hint"),
    [
        ("MIDDLEWARE", [], "E002", "MessageMiddleware"),
        ("ROOT_URLCONF", __name__, "E003", 'include("runs.urls")'),
        ("USE_TZ", False, "E004", "USE_TZ = True"),
        ("DATABASE_ROUTERS", [ToAReplica()], "E006", "DATABASE_ROUTERS"),
        ("LOGIN_URL", "/accounts/login/", "W001", "only if every operator is staff"),
        ("CHECKPOINTS_AGENTS", ["shop.absent"], "W002", "workers won't start"),
    ],
)
def test_a_missing_setting_is_named(settings, setting, value, code, hint):
    setattr(settings, setting, value)
    assert list(found()) == [f"checkpoints.{code}"]
    assert hint in found()[f"checkpoints.{code}"]


def test_a_missing_app_is_named(settings):
    settings.INSTALLED_APPS = [name for name in settings.INSTALLED_APPS if name != "django_htmx"]
    assert found() == {"checkpoints.E001": 'Add "django_htmx" to INSTALLED_APPS.'}


@pytest.mark.parametrize("absent", [["django_q"], ["ledger", "django_q"]], ids=" ".join)
def test_an_app_that_it_cannot_load_without_is_named_in_one_line(tmp_path, absent):
    apps = ["django.contrib.auth", "django.contrib.contenttypes", "runs", "ledger", "django_q"]
    (tmp_path / "lacking.py").write_text(
        f"SECRET_KEY = 'x'\nINSTALLED_APPS = {[name for name in apps if name not in absent]}"
    )
    checked = subprocess.run(
        [sys.executable, "-m", "django", "check", "--settings", "lacking"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    (line,) = checked.stderr.splitlines()
    names = '" and "'.join(absent)
    assert (checked.returncode, line.endswith(f'Add "{names}" to INSTALLED_APPS.')) == (1, True)


def test_a_web_server_without_a_providers_address_is_told_what_to_set_and_where(
    settings, tmp_path, monkeypatch
):
    (tmp_path / "unset_agents.py").write_text(blocks("how-to/django.md", "python")[2])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("ledger.actions._described", {})
    settings.CHECKPOINTS_AGENTS = ["unset_agents"]
    with pytest.raises(ImproperlyConfigured, match=r"CHARGE_URL is not set.* the web server"):
        start("checkout", input={"number": "1", "cents": 100})
    assert "start() may raise" in found()["checkpoints.W002"]


def test_unsafe_database_options_are_named_and_stop_the_commands(monkeypatch):
    on_sqlite = connection.vendor == "sqlite"
    with monkeypatch.context() as patch:
        patch.setitem(
            connection.settings_dict, "OPTIONS", {} if on_sqlite else {"isolation_level": 4}
        )
        hints = " ".join(found().values())
        with pytest.raises(CommandError, match=r"checkpoints\.E0"):
            call_command("checkpoints", "list", skip_checks=False)
    wanted = ['"transaction_mode": "IMMEDIATE"', "WAL"] if on_sqlite else ["isolation_level"]
    assert all(each in hints for each in wanted)


def test_a_setting_outranks_its_variable_and_a_bad_one_is_named(monkeypatch):
    monkeypatch.setenv("CHECKPOINTS_LEASE_SECONDS", "20")
    assert conf.Settings.read().lease_seconds == 20
    assert conf.Settings.read({"CHECKPOINTS_LEASE_SECONDS": 30}).lease_seconds == 30
    assert conf.Settings.read({"CHECKPOINTS_AGENTS": ("a", "b")}).agents == ["a", "b"]
    for bad in ("soon", 0, float("nan"), [10]):
        with pytest.raises(
            ImproperlyConfigured, match="CHECKPOINTS_LEASE_SECONDS must be a number"
        ):
            conf.Settings.read({"CHECKPOINTS_LEASE_SECONDS": bad})


def test_a_providers_setting_outranks_what_the_site_read_from_the_environment(settings):
    settings.CHECKPOINTS_PAYMENT_URL = "https://test.example/pay"
    conf.complete_settings()
    assert settings.CHECKPOINTS_PROVIDERS["payment"]["url"] == "https://test.example/pay"


def test_commands_come_under_one_name():
    run, printed = order(key="1042"), io.StringIO()
    call_command("checkpoints", "pause", "1042", stdout=printed)
    assert printed.getvalue() == f"{run}: Paused after 0 of 3 steps.\n"
    with pytest.raises(CommandError, match=r"See `python manage\.py checkpoints list`"):
        call_command("checkpoints", "show", "1043")


def test_the_projects_log_handlers_never_see_a_secret_from_its_settings(settings):
    settings.SHOP_API_KEY = "an-unguessable-value"
    handler = logging.StreamHandler(said := io.StringIO())
    handler.setFormatter(logging.Formatter("%(about)s %(message)s"))
    logging.getLogger("runs").addHandler(handler)
    try:
        executor.log.error(
            "Sent %s",
            settings.SHOP_API_KEY,
            exc_info=OSError(settings.SHOP_API_KEY),
            extra={"about": {"step": settings.SHOP_API_KEY}},
        )
    finally:
        logging.getLogger("runs").removeHandler(handler)
    assert said.getvalue() == "{'step': '[redacted]'} Sent [redacted]\nOSError: [redacted]\n"
