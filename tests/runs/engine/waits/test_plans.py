"""PostgreSQL's plans hold up when there are suddenly many runs."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.engine import agent, sql
from runs.operations import follow_ups
from tests.support.inline import ran

pytestmark = pytest.mark.usefixtures("only_postgres", "database")


def ask(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


@pytest.fixture
def family(database, monkeypatch):
    """A parent, and 20 children that wait, in a table that was last analysed when it was empty."""
    monkeypatch.setattr(sql, "MANY_RUNS", 20)
    ask("ANALYZE runs_run")
    agent("child")(lambda run: run.wait("go"))
    ran(lambda run: run.children("all", "child", [{}] * 20, concurrency=1))


def test_the_planner_hears_of_many_children_at_once(family):
    assert ask("SELECT reltuples FROM pg_class WHERE relname = 'runs_run'") == 21


def test_the_sweep_is_not_planned_by_the_number_of_runs(family):
    ask("ANALYZE runs_run")
    with CaptureQueriesContext(connection) as queries:
        list(follow_ups.sweep())
    (plan,) = ask(f"EXPLAIN (FORMAT JSON) {queries[0]['sql']}")
    assert plan["Plan"]["Plan Rows"] <= 10
