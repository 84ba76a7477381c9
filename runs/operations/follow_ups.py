"""Periodic jobs that see to it that no run waits past its condition."""

from collections import defaultdict
from collections.abc import Iterator
from uuid import UUID

from django.db import connection
from django.db.models import BooleanField, Case, Exists, Func, QuerySet, Subquery, When

from runs.engine.batches import steering
from runs.engine.waits import followers
from runs.engine.waits.conditions import ENDS_WHEN, look_again
from runs.logs import get_logger
from runs.models import Run, State, Step
from runs.operations import control
from runs.operations.waking import BATCH, change

log = get_logger(__name__)

SWEPT_AT_A_TIME = 5000


def any_due() -> Exists:
    return Exists(Run.objects.filter(follow_up_due=True))


def follow_up_stopped() -> Iterator[None]:
    """Does what follows from each run's stop, in case its own process died first."""
    due = Run.objects.filter(follow_up_due=True).order_by("pk")
    rows = due.values_list("pk", "state", "attempt")
    page = list(rows[:BATCH])
    while page:
        followers.follow_up([pk for pk, _, _ in page])
        cancelled = [pk for pk, state, _ in page if state == State.CANCELLED]
        parents = Step.objects.filter(run__in=cancelled, kind=Step.Kind.CHILDREN)
        unfinished = set(
            filter(control.cancel_children, set(parents.values_list("run", flat=True)))
        )
        alike: dict[tuple[str, int], list[UUID]] = defaultdict(list)
        for pk, state, attempt in page:
            alike[state, attempt] += [] if pk in unfinished else [pk]
        for (state, attempt), ids in alike.items():  # one that has stopped again since is left due
            change(
                Run.objects.filter(pk__in=ids, state=state, attempt=attempt), follow_up_due=False
            )
        yield
        page = list(rows.filter(pk__gt=page[-1][0])[:BATCH]) or list(
            rows[: BATCH if unfinished else 0]
        )


def sweep() -> Iterator[None]:
    """Wakes any run whose wake-up was lost. It reads a batch of waiting runs between yields."""
    for run_id in list(steering.spread_runs().values_list("pk", flat=True)):
        steering.look_again(run_id)
    over = Case(
        *(
            When(reason=reason, then=Case(When(ends(), then=True), default=False))
            for reason, ends in ENDS_WHEN.items()
        ),
        default=False,
        output_field=BooleanField(),
    )
    waiting = Run.objects.filter(state=State.WAITING).order_by("pk")
    page = list(_first_of(waiting).values_list("pk", over))
    while page:
        for run_id, is_over in page:
            if is_over and look_again(run_id):
                log.info("The sweep woke it.", extra={"about": {"run": str(run_id)}})
        if len(page) < SWEPT_AT_A_TIME:
            return
        yield
        page = list(_first_of(waiting.filter(pk__gt=page[-1][0])).values_list("pk", over))


def _first_of(runs: QuerySet[Run]) -> QuerySet[Run]:
    """PostgreSQL takes an array to be short, and so asks of each run by its indexes.

    Under a plain LIMIT it reads whole tables, and first spends seconds compiling the query.
    """
    if connection.vendor == "sqlite":
        return runs[:SWEPT_AT_A_TIME]
    ids = Subquery(runs.values("pk")[:SWEPT_AT_A_TIME])
    among = Func(
        "pk",
        ids,
        template="%(expressions)s)",
        arg_joiner=" = ANY(ARRAY",
        output_field=BooleanField(),
    )
    return Run.objects.filter(among).order_by("pk")
