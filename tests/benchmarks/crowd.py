"""Fills PostgreSQL with waiting runs: real workers park a hundred, and SQL copies those."""

from datetime import timedelta

from django.core.management.color import no_style
from django.db import connection, transaction

from ledger.base import clock
from runs.engine import send_signal, start
from runs.models import Child, Question, Run, Signal, Step, Wait
from tests.benchmarks.measuring import workers
from tests.benchmarks.waiting_agents import MONTH
from tests.support.waiting import until

PARKED = 100
REASONS = {"sleep", "signal", "question", "children", "limit", "turn"}
# What ties each table's rows to the runs that are copied.
OF_THE_RUNS = {
    Run: "id = ANY(%(runs)s)",
    Wait: "step_id IN (SELECT id FROM runs_step WHERE run_id = ANY(%(runs)s))",
    **dict.fromkeys(
        [Step, Signal, Question, Child, Run.attempts.field.model], "run_id = ANY(%(runs)s)"
    ),
}
# Each copy is a second older than the last, and a version 7 UUID begins with its milliseconds.
OLDER_ID = """(
    lpad(to_hex(('x' || replace({0}::text, '-', ''))::bit(48)::bigint - n * 1000), 12, '0')
    || right(replace({0}::text, '-', ''), 20)
)::uuid"""


def add_waiting(count):
    parameters = {"runs": _park(), "copies": count // PARKED - 1}
    with transaction.atomic(), connection.cursor() as cursor:
        for model, condition in OF_THE_RUNS.items():
            fields, table = model._meta.concrete_fields, model._meta.db_table
            cursor.execute(
                f"""INSERT INTO {table} ({", ".join(f'"{field.column}"' for field in fields)})
                SELECT {", ".join(map(_copied, fields))}
                FROM {table}, generate_series(1, %(copies)s) n WHERE {condition} ORDER BY 1""",
                parameters,
            )
        for statement in connection.ops.sequence_reset_sql(no_style(), list(OF_THE_RUNS)):
            cursor.execute(statement)


def _copied(field):
    column = f'"{field.column}"'
    if (field.related_model or (field.primary_key and field.model)) is Run:
        return OLDER_ID.format(column)
    if field.primary_key or field.related_model is Step:
        return f"{column} + n * 100000"
    return f"{column} || n" if field.name == "turn" else column


def _park():
    later = clock.now() + timedelta(seconds=MONTH)
    for _ in range(10):
        start("sleeps"), start("sleeps", at=later), start("asks"), start("asks")
        start("hears"), start("hears", input={"timeout": MONTH})
        send_signal(start("hears"), "another topic")
        start("takes-turns", input={"customer": "customer "})
    start("has-sleepers", input={"count": 19})
    waiting = Run.objects.filter(state="waiting")
    with workers("default"):
        until(lambda: waiting.count() == PARKED)
    assert set(waiting.values_list("reason", flat=True)) == REASONS
    return list(waiting.values_list("pk", flat=True))
