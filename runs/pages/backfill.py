"""The page that previews a backfill and begins it."""

from contextlib import nullcontext

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ledger.pages.access import OPERATE, allow, author
from ledger.pages.rendering import render
from ledger.pages.submissions import check_shown, refuse, tell
from runs.engine.errors import NotPossible
from runs.models import Schedule
from runs.pages.nights import GONE
from runs.schedules import backfill, editing, scheduler


@allow(get=OPERATE, post=OPERATE)
def backfill_page(request: HttpRequest, schedule_id: int) -> HttpResponse:
    is_posted = request.method == "POST"
    with transaction.atomic() if is_posted else nullcontext():
        schedules = scheduler.lockable() if is_posted else Schedule.objects.all()
        if not (schedule := schedules.filter(pk=schedule_id).first()):
            refuse(request, GONE)
            return redirect("checkpoints:nights")
        form = backfill.RangeForm(request.POST if is_posted else request.GET or None, schedule)
        form.is_valid()
        verdicts = backfill.preview(schedule, form.firings)
        nights = backfill.to_run(verdicts)
        facts = [editing.facts(schedule), [night.slot for night in nights]]
        if is_posted and form.is_valid():
            check_shown(request, facts, "What this backfill would run")
            try:
                tell(request, backfill.begin(schedule, nights, author(request)))
            except NotPossible as refusal:
                refuse(request, refusal)
            return redirect(schedule)
    context = {
        "schedule": schedule,
        "form": form,
        "verdicts": verdicts,
        "count": len(nights),
        "facts": facts,
        "most": backfill.MOST_NIGHTS,
    }
    return render(request, "checkpoints/nights/backfill.html", context)
