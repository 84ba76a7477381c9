"""Each page with 100,000 runs, a million checkpoints and 300,000 movements, against 1,000 runs."""

import uuid
from datetime import timedelta
from statistics import median

from django.conf import settings
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from ledger.base import clock
from ledger.models import AuditEvent, Entry, Movement
from runs.models import Night, Run, Schedule, Token
from runs.models.run import first_id_at
from tests.benchmarks.measuring import report, seconds
from tests.support.inline import STAGES
from tests.support.routes import as_a

NOW = clock.now()
TIMES = {"created_at": NOW, "changed_at": NOW}
STEPS = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %s)
INSERT INTO runs_step (
    run_id, name, kind, state, saved, failures, tries_spent, error, entry_id,
    started_at, finished_at
)
SELECT r.id, 'step ' || n, 'step', 'done', 1, 0, 0, '', e.id, r.created_at, r.created_at
FROM runs_run r CROSS JOIN numbers LEFT JOIN ledger_entry e ON e.subject = r.key
    AND e.action = CASE n WHEN 1 THEN 'payment' WHEN 2 THEN 'reservation'
        WHEN 3 THEN 'notification' END
WHERE r.id BETWEEN %s AND %s ORDER BY r.id, n
"""
CHECKPOINTS = """
INSERT INTO runs_checkpoint (step_id, number, value_json, created_at)
SELECT id, 1, '"saved"', finished_at FROM runs_step WHERE id > %s
"""


def state_of(number):
    """An outage of 400 at either size, and one in a hundred cancelled after it was refunded."""
    return "failed" if 300 <= number < 700 else "cancelled" if number % 100 == 7 else "succeeded"


@transaction.atomic
def add_orders(numbers):
    """Each has ten checkpoints, three of them effects. Higher numbers are older.

    The movements of all but the first thousand lie days back, outside the statement that is timed.
    """
    runs = Run.objects.bulk_create(
        Run(
            id=uuid.UUID(int=first_id_at(NOW - timedelta(minutes=n)).int + n),
            **{"agent": "fulfillment", "key": n, "title": f"Order {n}", "queue": "default"},
            **{"input_json": "{}", "state": state_of(n), "steps_done": 10, **TIMES},
            **(
                {"risk": "safe", "stage": "payment", "error": "no"}
                if state_of(n) == "failed"
                else {}
            ),
        )
        for n in numbers
    )
    entries = Entry.objects.bulk_create(
        Entry(
            **{
                "action": stage,
                "subject": run.key,
                "confirmation_id": f"{stage}_{run.key}",
                **TIMES,
            },
            state="reversed" if run.state == "cancelled" else "confirmed",
            request_json='{"amount":8420,"currency":"usd"}',
            confirmed_at=NOW,
            abandoned=run.state == "cancelled",
        )
        for run in runs
        for stage in STAGES
    )
    Movement.objects.bulk_create(
        Movement(
            **{name: getattr(entry, name) for name in ("action", "subject", "confirmation_id")},
            **({"amount": 8420, "currency": "USD"} if entry.action == "payment" else {}),
            entry=entry,
            kind="confirmed",
            sign=1,
            at=NOW
            - timedelta(minutes=int(entry.subject) * (1 if int(entry.subject) < 1000 else 3)),
        )
        for entry in entries
    )
    AuditEvent.objects.bulk_create(
        AuditEvent(by="token shop", what=f"Started {run}", at=NOW) for run in runs
    )
    add_steps(runs[-1], runs[0], 10)


def add_steps(first, last, count):
    """In SQL, since the ORM would take minutes over a million."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT coalesce(max(id), 0) FROM runs_step")
        (before,) = cursor.fetchone()
        cursor.execute(STEPS, [count, first.pk.hex, last.pk.hex])
        cursor.execute(CHECKPOINTS, [before])


@transaction.atomic
def long_run(count):
    run = Run.objects.create(
        agent="long", title="Long", input_json="{}", state="succeeded", steps_done=count, **TIMES
    )
    add_steps(run, run, count)
    return run


@transaction.atomic
def add_nights(days):
    schedule, _ = Schedule.objects.get_or_create(
        name="Customers", cron="0 2 * * *", time_zone="UTC"
    )
    for day in days:
        at = NOW - timedelta(days=day)
        run = Run.objects.create(
            id=first_id_at(at + timedelta(seconds=1)),
            agent="enrichment",
            input_json="{}",
            state="succeeded",
            records_total=50_000,
            **TIMES,
        )
        Night.objects.create(
            schedule=schedule, slot=f"{at:%F}", at=at, state="started", run=run, changed_at=at
        )


def measure(client, long, more=(), times=15):
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":  # as autovacuum would have by now
            cursor.execute("VACUUM ANALYZE")
    order, entry = Run.objects.get(key="50"), Entry.objects.get(confirmation_id="payment_50")
    day = f"{NOW - timedelta(hours=8):%F}"
    since = f"since={NOW - timedelta(minutes=1000):%F}"
    assert Movement.objects.filter(at__date__gte=since[6:]).count() == 3000
    paths = {
        **{
            path: path
            for path in (
                "/",
                "/runs/",
                "/nights/",
                "/ledger/",
                "/alerts/",
                "/log/",
                "/api/runs",
                "/metrics",
            )
        },
        **{
            path: path
            for path in (
                "/runs/?state=failed",
                "/runs/?agent=fulfillment&state=failed",
                "/runs/?agent=research",
            )
        },
        **{
            path: path
            for path in (
                "/search/?q=payment_50",
                "/ledger/?q=50",
                "/ledger/?state=unknown",
                "/ledger/?action=payment",
            )
        },
        "runs of a day": f"/runs/?since={day}&until={day}",
        "entries of an empty day": "/ledger/?since=2020-01-01&until=2020-01-01",
        "a statement of 3,000 movements": f"/ledger/statement/?{since}",
        "its payments in USD": f"/ledger/statement/?{since}&action=payment&currency=usd",
        "/api/movements": "/api/movements",
        "an outage": "/stopped/?agent=fulfillment&stage=payment",
        "an order": order.get_absolute_url(),
        "an entry": entry.get_absolute_url(),
        "a run of 50,000 steps, against 500": long.get_absolute_url(),
        **{path: path for path in more},
    }
    found = {}
    for name, path in paths.items():
        with CaptureQueriesContext(connection) as queries:
            answer = client.get(path)
        assert answer.status_code in (200, 302), path
        count = len(queries)
        found[name] = (
            median(seconds(client.get, path) for _ in range(times)) * 1000,
            count,
            len(answer.content),
        )
    return found


def admins_client():
    settings.ALLOWED_HOSTS += ["testserver"]
    client = as_a("admin")
    client.defaults["HTTP_AUTHORIZATION"] = (
        f"Bearer {Token.issue('b', ['read', 'ledger', 'metrics'], [], 'admin')}"
    )
    client.get("/metrics")
    return client


def main():
    client = admins_client()
    add_orders(range(1000)), add_nights(range(10))
    small = measure(client, long_run(500))
    for first in range(1000, 100_000, 1000):
        add_orders(range(first, first + 1000))
    add_nights(range(10, 1000))
    for name, (took, queries, size) in measure(client, long_run(50_000)).items():
        what = f"{name} ({queries} queries against {small[name][1]}, {size / 1000:.0f} kB)"
        report(what, [(took, small[name][0])], "ms", at_most=2)
