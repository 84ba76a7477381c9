"""Sequential durable steps a second, and the bytes that each leaves, beside 0.1.0 and peers."""

import sqlite3
from contextlib import closing

from django.conf import settings
from django.db import connection

from runs.engine import start
from tests.benchmarks.agents import VALUE
from tests.benchmarks.measuring import ROUNDS, peer, report, scaled, seconds, took, workers
from tests.benchmarks.peers import SQLITE_FILE
from tests.benchmarks.release import Release

STEPS = scaled(2000)
ON_POSTGRES = connection.vendor == "postgresql"


def bare_inserts():
    connection.ensure_connection()
    for _ in range(STEPS):
        connection.connection.execute(f"INSERT INTO bare VALUES ('{VALUE}')")


def stored_bytes(whose):
    """With their indexes."""
    if not ON_POSTGRES:
        files = {"ours": settings.DATABASES["default"]["NAME"], "DBOS": SQLITE_FILE}
        return sqlite_bytes(files[whose])
    tables = {"ours": "starts_with(relname, 'runs')", "DBOS": "schemaname = 'dbos'"}[whose]
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE {tables}"
        )
        return int(cursor.fetchone()[0])


def all_stored_bytes(release):
    sizes = {whose: stored_bytes(whose) for whose in ("ours", "DBOS")}
    return sizes | {"0.1.0": release.call(stored_bytes, "ours")}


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
    release = Release()
    ours(1), release.call(ours, 1), peer("dbos", "steps", 1)
    before, rounds = all_stored_bytes(release), []
    for _ in range(ROUNDS):
        times = {"ours": ours(STEPS), "0.1.0": release.call(ours, STEPS)}
        times["DBOS"] = peer("dbos", "steps", STEPS)
        if ON_POSTGRES:
            times["LangGraph"] = peer("langgraph", "steps", STEPS)
            times["a bare INSERT"] = seconds(bare_inserts)
        rounds.append({name: STEPS / each for name, each in times.items()})
    bounds = {"0.1.0": {"bar_at_least": 1}, "DBOS": {"at_least": 2.5}, "LangGraph": {"at_least": 1}}
    for name in list(rounds[0])[1:]:
        pairs = [(each["ours"], each[name]) for each in rounds]
        report(f"Steps against {name}", pairs, "a second", **bounds.get(name, {}))
    after = all_stored_bytes(release)
    each = {name: (after[name] - before[name]) / (STEPS + 10) / ROUNDS for name in after}
    report("Storage against 0.1.0", [(each["ours"], each["0.1.0"])], "bytes a step", bar_at_most=1)
    report("Storage against DBOS", [(each["ours"], each["DBOS"])], "bytes a step", at_most=1)
