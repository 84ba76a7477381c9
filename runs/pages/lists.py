"""The home page, and the list of all runs."""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ledger import clock
from ledger.pages.paging import page_of
from ledger.values import storable
from runs.loose_ends import loose_ends
from runs.models import Alert, Run, Schedule, State, Worker
from runs.models.states import MOVING
from runs.nights.overview import nights_amiss
from runs.pages.story import stages_of
from runs.standing import ORDERS, standings

SHOWN = 12


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    runs, now = Run.objects.listed(), clock.now()
    stalled = Q(state=State.RUNNING, lease_until__lt=now)
    troubled = runs.filter(Q(state__in=[State.FAILED, State.BLOCKED]) | stalled)
    batch = Q(records_total__isnull=False)
    orders = list(runs.filter(agent=ORDERS)[:SHOWN])
    ends = loose_ends(SHOWN + 1)
    context = {
        "troubled": standings(troubled[:SHOWN]),
        "more_troubled": max(troubled.count() - SHOWN, 0),
        "nights": nights_amiss(now, 6),
        "undelivered": Alert.objects.filter(next_try_at__isnull=False).exclude(error="").first(),
        "watching": Schedule.objects.exclude(next_at=None).exists(),
        "loose_ends": ends[:SHOWN],
        "more_loose_ends": len(ends) > SHOWN,
        "batches": standings(runs.filter(batch)[:6]),
        "orders": list(zip(standings(orders), stages_of(orders), strict=True)),
        "others": standings(runs.exclude(batch).exclude(agent=ORDERS)[:6]),
        "no_workers": not Worker.served_queues(now),
        "moving": Run.objects.filter(state__in=MOVING).exists(),
    }
    return render(request, "runs/home.html", context)


@require_safe
def run_list(request: HttpRequest) -> HttpResponse:
    wanted = {
        name: storable(request.GET[name]) for name in ("agent", "state") if request.GET.get(name)
    }
    page = page_of(request, Run.objects.listed().filter(**wanted))
    context = {
        "page": page,
        "standings": standings(page.rows),
        "states": State.choices,
        "moving": any(run.is_moving for run in page.rows),
    }
    return render(request, "runs/list.html", context)
