"""What Checkpoints needs of the project that it is in. Each message says what to add."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning, register
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connection, router
from django.shortcuts import resolve_url
from django.urls import NoReverseMatch, is_valid_path, reverse
from django.utils.module_loading import import_string

from ledger.actions import declared_names
from runs.engine.agents import all_agents, all_queues

APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
OPTIONS = 'DATABASES["default"]["OPTIONS"]'


def check(find: Callable[[], Iterator[CheckMessage]]) -> None:
    def run(**_: Any) -> list[CheckMessage]:
        return list(find())

    register(run, "checkpoints")


def _error(number: int, message: str, hint: str) -> Error:
    return Error(message, hint, id=f"checkpoints.E{number:03}")


@check
def apps_and_middleware() -> Iterator[CheckMessage]:
    for name in APPS:
        if not apps.is_installed(name):
            yield _error(1, f"Checkpoints needs {name}.", f'Add "{name}" to INSTALLED_APPS.')
    classes = [each for each in map(import_string, settings.MIDDLEWARE) if isinstance(each, type)]
    for path in MIDDLEWARE if apps.is_installed("django.contrib.auth") else ():
        if not any(issubclass(each, import_string(path)) for each in classes):
            name = path.rpartition(".")[2]
            yield _error(2, f"Checkpoints' pages need {name}.", f'Add "{path}" to MIDDLEWARE.')


@check
def addresses() -> Iterator[CheckMessage]:
    try:
        reverse("checkpoints:home")
    except (AttributeError, NoReverseMatch):
        yield _error(
            3,
            "Checkpoints' pages have no address. Workers need it too, for their links.",
            'Add path("ops/", include("runs.urls")) to urlpatterns, inside no other namespace.',
        )
        return
    try:
        sign_in = urlsplit(resolve_url(settings.LOGIN_URL))
        found = sign_in.netloc or settings.FORCE_SCRIPT_NAME or is_valid_path(sign_in.path)
    except NoReverseMatch:
        found = False
    if not found:
        yield Warning(
            f"Checkpoints sends people to {settings.LOGIN_URL} to sign in, and no view is there.",
            'Set LOGIN_URL to your sign-in page. "admin:login" will do only if every operator is '
            "staff, since it lets nobody else in.",
            id="checkpoints.W001",
        )


@check
def database() -> Iterator[CheckMessage]:
    config = connection.settings_dict
    if not settings.USE_TZ or config["TIME_ZONE"] not in (None, "UTC"):
        hint = 'Set USE_TZ = True, and give DATABASES["default"] no TIME_ZONE.'
        yield _error(4, "Checkpoints stores its times in UTC.", hint)
    if not config["AUTOCOMMIT"]:
        hint = 'Take AUTOCOMMIT out of DATABASES["default"].'
        yield _error(5, "Each checkpoint must be committed as it is written.", hint)
    ours = [each for app in ("runs", "ledger") for each in apps.get_app_config(app).get_models()]
    used = {choose(model) for model in ours for choose in (router.db_for_read, router.db_for_write)}
    if used != {DEFAULT_DB_ALIAS}:
        hint = 'Have DATABASE_ROUTERS return "default" for the apps "runs" and "ledger".'
        yield _error(
            6, "Checkpoints must read and write the default database, never a replica.", hint
        )
    if connection.vendor == "sqlite":
        yield from _sqlite(config["OPTIONS"])
    elif connection.vendor == "postgresql":
        yield from _postgres(config["OPTIONS"])
    else:
        hint = 'Use PostgreSQL or SQLite as DATABASES["default"].'
        yield _error(7, f"Checkpoints can't run on {connection.display_name}.", hint)


def _sqlite(options: dict[str, Any]) -> Iterator[CheckMessage]:
    if sqlite3.sqlite_version_info < (3, 35):
        hint = "Use SQLite 3.35 or newer, or PostgreSQL."
        yield _error(7, f"Checkpoints can't run on SQLite {sqlite3.sqlite_version}.", hint)
    if str(options.get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
        yield _error(
            8,
            "With workers writing too, SQLite's default transactions fail instead of waiting.",
            f'Add "transaction_mode": "IMMEDIATE" to {OPTIONS}.',
        )
    if not re.search(r"journal_mode\W+WAL", options.get("init_command", ""), re.I):
        yield _error(
            9,
            "With SQLite's default journal, each checkpoint would hold up every reader.",
            f'Add "init_command": "PRAGMA journal_mode=WAL" to {OPTIONS}.',
        )


def _postgres(options: dict[str, Any]) -> Iterator[CheckMessage]:
    from django.db.backends.postgresql.psycopg_any import IsolationLevel

    if (
        options.get("isolation_level", IsolationLevel.READ_COMMITTED)
        > IsolationLevel.READ_COMMITTED
    ):
        yield _error(
            10,
            "Checkpoints locks a row to read its latest version, which needs READ COMMITTED.",
            f"Take isolation_level out of {OPTIONS}.",
        )


@check
def agents() -> Iterator[CheckMessage]:
    try:
        all_queues()
    except ImproperlyConfigured as fault:  # only a warning, so that `migrate` still runs
        hint = (
            "Wherever this is so, workers won't start, start() may raise an error for its agents, "
            "and pages may lack its amounts and wording."
        )
        yield Warning(str(fault), hint, id="checkpoints.W002")
        return
    for agent in all_agents().values():
        for stage in [each for each in agent.stages if each.action not in declared_names()]:
            yield Warning(
                f"A stage of {agent.name} names {stage.action!r}, which is no declared action.",
                "Its pages would show it as not begun. Correct the name, or declare the action as "
                "its module is imported.",
                id="checkpoints.W003",
            )
