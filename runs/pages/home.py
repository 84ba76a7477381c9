"""The home page: is anything wrong?"""

from collections import Counter
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ledger.base import clock
from runs.models import Alert, BulkResume, Run, Schedule, State
from runs.models.states import MOVING, STOPPED, TROUBLED
from runs.pages.stages import STAGES, stages_of
from runs.status.groups import groups, in_trouble
from runs.status.loose_ends import loose_ends
from runs.status.nights import nights_amiss
from runs.status.queues import live_queues, recent_workers
from runs.status.run import ORDERS, run_statuses

SHOWN = 8
# Fewer than this are listed one by one.
A_GROUP = 3
LATELY = 200


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    runs, now = Run.objects.listed(), clock.now()
    orders = list(runs.filter(agent=ORDERS)[:SHOWN])
    latest = Run.objects.order_by("-pk").values("pk")[:LATELY]
    others = runs.filter(pk__in=latest, records_total=None, file_path="").exclude(agent=ORDERS)
    unfinished = list(
        Run.objects.filter(state__in=[*MOVING, *STOPPED])
        .values_list("agent", "state", "steps_done")
        .annotate(Count("pk"))
    )
    queues = live_queues(now)
    context = {
        **_needs_a_person(now),
        "undelivered": Alert.objects.filter(next_try_at__isnull=False).exclude(error="").exists(),
        "batches": run_statuses(runs.filter(records_total__isnull=False)[:5]),
        "orders": list(zip(run_statuses(orders), stages_of(orders), strict=True)),
        "by_stage": _orders_by_stage(unfinished),
        "others": run_statuses(others[:5]),
        "queues": queues,
        "workers": recent_workers(now, 40),
        "no_workers": not any(queue.workers for queue in queues),
        "moving": any(state in MOVING for _, state, _, _ in unfinished),
        "watching": Schedule.objects.exclude(next_at=None).exists(),
    }
    return render(request, "runs/home.html", context)


def _needs_a_person(now: datetime) -> dict[str, Any]:
    """Nights come first and by themselves, so that an outage of orders never buries one."""
    is_batch = Q(records_total__isnull=False) | ~Q(file_path="")
    found = groups(in_trouble().exclude(is_batch))
    large = [group for group in found if group.count >= A_GROUP]
    small = [Q(agent=each.agent, stage=each.stage) for each in found if each.count < A_GROUP]
    batches = list(in_trouble().listed().filter(is_batch)[: SHOWN + 1])
    stalled = Run.objects.listed().filter(state=State.RUNNING, lease_until__lt=now)
    singles = in_trouble().listed().exclude(is_batch).filter(reduce(or_, small[:SHOWN], Q(pk=None)))
    going = {
        (each.agent, each.stage): each
        for each in BulkResume.objects.filter(state=BulkResume.State.RUNNING)
    }
    ends = loose_ends(SHOWN + 1)
    return {
        "troubled": run_statuses([*batches[:SHOWN], *stalled[:SHOWN], *singles]),
        "groups": [(group, going.get((group.agent, group.stage))) for group in large[:SHOWN]],
        "nights": nights_amiss(now, 4),
        "loose_ends": ends[:SHOWN],
        "more_troubled": max(len(batches), len(large), len(small)) > SHOWN,
        "more_loose_ends": len(ends) > SHOWN,
    }


def _orders_by_stage(unfinished: list[tuple[str, str, int, int]]) -> list[tuple[str, int, int]]:
    """For each stage, the orders that are at it, and how many of them need a person."""
    at, stuck = Counter[int](), Counter[int]()
    for agent, state, steps_done, count in unfinished:
        if agent == ORDERS:
            stage = min(steps_done, len(STAGES) - 1)
            at[stage] += count
            stuck[stage] += count if state in TROUBLED else 0
    return [(name, at[number], stuck[number]) for number, name in enumerate(STAGES)]
