import gc
import os

import pytest
from django.conf import settings as django_settings

from runs.agents.fulfillment.actions import order_action
from runs.engine import agents
from tests.support import flushing
from tests.support.model import Model
from tests.support.postgres import Postgres
from tests.support.processes import ROOT, Processes
from tests.support.provider import Provider
from tests.support.routes import as_a

# Where the database itself can make a difference: real workers, locks, raw SQL and migrations.
# A test elsewhere, such as a race, joins them with `@pytest.mark.both_databases`.
BOTH_DATABASES = (
    "tests/crash/test_workers.py",
    "tests/ledger/protocol/test_crossings.py",
    "tests/ledger/protocol/test_first_send.py",
    "tests/ledger/protocol/test_guards.py",
    "tests/ledger/protocol/test_protocol.py",
    "tests/ledger/protocol/test_recovery.py",
    "tests/runs/engine/batches/test_shards.py",
    "tests/runs/engine/test_",
    "tests/runs/operations/test_retention.py",
    "tests/site/test_operating.py",
    "tests/upgrade/test_stored.py",
)
# These start first and in this order, so that no core waits for one of them at the end.
SLOWEST = (
    "tests/browser/test_stories.py",
    "tests/crash/test_workers.py",
    "tests/crash/test_threads.py",
    "tests/ledger/protocol/test_exactly_once.py",
    "tests/browser/",
    "tests/crash/",
    "tests/site/",
    "tests/upgrade/",
    "tests/runs/management/",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "database: runs again on PostgreSQL with TEST_ALL=1")
    config.addinivalue_line("markers", "both_databases: always runs again on PostgreSQL")
    config.addinivalue_line("markers", "only_sqlite: is left out on PostgreSQL")
    config.addinivalue_line("markers", "thorough: runs only with TEST_ALL=1")
    # The root is there so that a bare `python -c` imports this checkout, whichever is installed.
    paths = [ROOT / "tests/support/startup", ROOT, os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    on_postgres = os.environ.get("TEST_DATABASE") == "postgres"
    for item in items:
        if "database" in item.fixturenames and "browser" not in item.fixturenames:
            item.add_marker("database")
            if item.nodeid.startswith(BOTH_DATABASES) or "only_postgres" in item.fixturenames:
                item.add_marker("both_databases")
    items[:] = [item for item in items if on_postgres or "only_postgres" not in item.fixturenames]
    if on_postgres:
        items[:] = [item for item in items if not item.get_closest_marker("only_sqlite")]
    if not os.environ.get("TEST_ALL"):
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    yield  # pytest-django sorts them too.
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in SLOWEST])


def pytest_collection_finish():
    # The collector would walk every imported module again and again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"A skip is a failure here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres():
    """A server of this test process's own, or None when the tests run on SQLite."""
    if os.environ.get("TEST_DATABASE") != "postgres":
        yield None
        return
    with Postgres(fsync=False) as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(postgres):
    if postgres:
        django_settings.DATABASES["default"]["PORT"] = postgres.port


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with pytest.MonkeyPatch.context() as monkeypatch:
        with django_db_blocker.unblock():
            flushing.make_cheap(monkeypatch)
        yield


@pytest.fixture
def database(transactional_db):
    """Real commits, which other threads and processes see. A test's agents end with it."""
    registered = dict(agents.all_agents())
    yield
    agents._registered.clear()
    agents._registered.update(registered)


@pytest.fixture
def only_postgres(database, postgres):
    return postgres


@pytest.fixture
def provider(settings):
    """Serves all three actions, with a 24-hour key and no lookup unless a test says otherwise."""
    with Provider() as server:
        settings.CHECKPOINTS_FETCH_ALLOW = ["127.0.0.1"]
        settings.CHECKPOINTS_PROVIDERS = {
            action: {**config, "url": f"{server.url}/{action}"}
            for action, config in settings.CHECKPOINTS_PROVIDERS.items()
        }
        order_action.cache_clear()
        yield server
        order_action.cache_clear()


@pytest.fixture
def processes(database, provider, postgres, tmp_path):
    """Starts real `checkpoints` processes on the test's database and provider."""
    with Processes(tmp_path) as started:
        started.env.update(
            CHECKPOINTS_HOME=str(django_settings.CHECKPOINTS_HOME),
            CHECKPOINTS_AGENTS="tests.support.agents",
            CHECKPOINTS_FETCH_ALLOW="127.0.0.1",
            CHECKPOINTS_RETRY_SECONDS="0.02",
            DATABASE_URL=postgres.url if postgres else "",
        )
        for action in django_settings.CHECKPOINTS_PROVIDERS:
            started.env[f"CHECKPOINTS_{action.upper()}_URL"] = f"{provider.url}/{action}"
        yield started


@pytest.fixture
def operator(database):
    return as_a("operator")


@pytest.fixture
def model(settings):
    with Model() as server:
        for name, value in server.env.items():
            setattr(settings, name, value)
        yield server
