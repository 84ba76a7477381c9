"""Sequential durable steps a second, and the bytes that each leaves, beside the peers."""

import sqlite3
from contextlib import closing

from django.conf import settings
from django.db import connection

from runs.engine import start
from tests.benchmarks.agents import VALUE
from tests.benchmarks.measuring import ROUNDS, peer, report, seconds, took, workers

STEPS = 3000
ON_POSTGRES = connection.vendor == "postgresql"


def bare_inserts():
    connection.ensure_connection()
    for _ in range(STEPS):
        connection.connection.execute(f"INSERT INTO bare VALUES ('{VALUE}')")


def stored_bytes():
    """Ours and DBOS's, with their indexes."""
    if not ON_POSTGRES:
        files = (settings.DATABASES["default"]["NAME"], settings.CHECKPOINTS_HOME / "dbos.sqlite3")
        return [sqlite_bytes(file) for file in files]
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT sum(pg_total_relation_size(relid)) FILTER (WHERE relname LIKE 'runs%'),
                sum(pg_total_relation_size(relid)) FILTER (WHERE schemaname = 'dbos')
            FROM pg_stat_user_tables"""
        )
        return list(map(int, cursor.fetchone()))


def sqlite_bytes(file):
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(query).fetchone()[0]


def ours(count):
    """Its workers end before a peer begins, so as not to take its processor."""
    with workers("default"):
        took(start("steps", input={"count": 10}))
        return took(start("steps", input={"count": count}))


def main():
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE bare (value text)")
    ours(1), peer("dbos", "steps", 1)
    before, rounds = stored_bytes(), []
    for _ in range(ROUNDS):
        times = {"ours": ours(STEPS), "DBOS": peer("dbos", "steps", STEPS)}
        if ON_POSTGRES:
            times["LangGraph"] = peer("langgraph", "steps", STEPS)
            times["a bare INSERT"] = seconds(bare_inserts)
        rounds.append({name: STEPS / each for name, each in times.items()})
    goals = {"DBOS": 2.5 if ON_POSTGRES else 4, "LangGraph": 1}
    for name in list(rounds[0])[1:]:
        pairs = [(each["ours"], each[name]) for each in rounds]
        report(f"Steps against {name}", pairs, "a second", at_least=goals.get(name))
    grown = [after - first for after, first in zip(stored_bytes(), before, strict=True)]
    each = [size / (STEPS + 10) / ROUNDS for size in grown]
    report("Storage against DBOS", [each], "bytes a step", at_most=1)
