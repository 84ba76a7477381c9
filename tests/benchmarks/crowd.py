"""Fills PostgreSQL with runs: real workers make a hundred, and SQL copies those."""

from datetime import timedelta

from django.core.management.color import no_style
from django.db import connection, transaction

from ledger.base import clock
from ledger.models import Entry, Movement, Send
from runs.engine import send_signal, start
from runs.models import Checkpoint, Child, Question, Run, Signal, Step, Wait
from tests.benchmarks.backlog import on_checkpoints
from tests.benchmarks.measuring import workers
from tests.benchmarks.waiting_agents import MONTH
from tests.support.waiting import until

ORIGINALS = 100
REASONS = {"sleep", "signal", "question", "children", "limit", "turn"}
STEPS = "FROM runs_step WHERE run_id = ANY(%(runs)s)"
# What ties each table's rows to the runs that are copied.
OF_THE_RUNS = {
    Run: "id = ANY(%(runs)s)",
    Entry: f"id IN (SELECT entry_id {STEPS})",
    **dict.fromkeys([Send, Movement], f"entry_id IN (SELECT entry_id {STEPS})"),
    **dict.fromkeys([Wait, Checkpoint], f"step_id IN (SELECT id {STEPS})"),
    **dict.fromkeys(
        [Step, Signal, Question, Child, Run.attempts.field.model], "run_id = ANY(%(runs)s)"
    ),
}
# A version 7 UUID begins with its milliseconds.
OLDER_ID = """(
    lpad(to_hex(('x' || replace({0}::text, '-', ''))::bit(48)::bigint - n * %(apart)s), 12, '0')
    || right(replace({0}::text, '-', ''), 20)
)::uuid"""
# Each copy has its own, as far from the next as random ones are.
SCATTERED = """CASE WHEN {0} > ''
    THEN left(md5(n || ' ' || {0}), greatest(length({0}), 16)) ELSE {0} END"""


def add_waiting(count):
    _copy(_park(), count, timedelta(seconds=1), earlier=False)


def add_finished(count, days):
    """Whole orders with their ledger, spread evenly over that many days."""
    on_checkpoints(ORIGINALS, 0)
    runs = list(Run.objects.order_by("-pk").values_list("pk", flat=True)[:ORIGINALS])
    _copy(runs, count, timedelta(days=days) * ORIGINALS / count, earlier=True)


def _copy(runs, count, apart, earlier):
    """Each copy is older than the last. With `earlier`, so are all of its times."""
    parameters = {
        "runs": runs,
        "copies": count // ORIGINALS - 1,
        "apart": apart // timedelta(milliseconds=1),
    }
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")  # no checks of foreign keys
        for model, condition in OF_THE_RUNS.items():
            fields, table = model._meta.concrete_fields, model._meta.db_table
            cursor.execute(
                f"""INSERT INTO {table} ({", ".join(f'"{field.column}"' for field in fields)})
                SELECT {", ".join(_copied(field, earlier) for field in fields)}
                FROM {table}, generate_series(1::bigint, %(copies)s) n
                WHERE {condition} ORDER BY 1""",
                parameters,
            )
        for statement in connection.ops.sequence_reset_sql(no_style(), list(OF_THE_RUNS)):
            cursor.execute(statement)


def _copied(field, earlier):
    column = f'"{field.column}"'
    if (field.related_model or (field.primary_key and field.model)) is Run:
        return OLDER_ID.format(column)
    if field.primary_key or field.related_model in (Step, Entry):
        return f"{column} + (%(copies)s + 1 - n) * 100000"
    if earlier and field.get_internal_type() == "DateTimeField":
        return f"{column} - n * %(apart)s * interval '1 millisecond'"
    if field.name in ("turn", "key", "subject", "confirmation_id"):
        return SCATTERED.format(column)
    return column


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
        until(lambda: waiting.count() == ORIGINALS)
    assert set(waiting.values_list("reason", flat=True)) == REASONS
    return list(waiting.values_list("pk", flat=True))
