"""The Nights page, and the pages of one schedule."""

from datetime import UTC, datetime

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger.base import clock
from ledger.pages.access import OPERATE, VIEW, allow, author
from ledger.pages.rendering import render
from runs.conf import command_line
from runs.engine.errors import NotPossible
from runs.models import Schedule, Worker
from runs.schedules import calendar, editing, scheduler
from runs.status.nights import next_night, recent_nights


@allow(get=VIEW)
def nights(request: HttpRequest, schedule_id: int | None = None) -> HttpResponse:
    now, one = clock.now(), schedule_id is not None
    chosen = [get_object_or_404(Schedule, pk=schedule_id)] if one else None
    recent = {
        schedule: recent_nights(schedule, now, 60 if one else 7)
        for schedule in chosen or Schedule.objects.order_by("name")
    }
    context = {
        "schedules": [
            (schedule, calendar.in_words(schedule), next_night(schedule, now), rows)
            for schedule, rows in recent.items()
        ],
        "work_command": command_line("work"),
        "no_workers": not Worker.served_queues(now),
        "one": chosen and chosen[0],
        "moving": any(row.run and row.run.is_moving for rows in recent.values() for row in rows),
        "watching": any(schedule.next_at for schedule in recent),
    }
    return render(request, "checkpoints/nights/list.html", context)


@allow(get=OPERATE, post=OPERATE)
def edit(request: HttpRequest, schedule_id: int | None = None) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=schedule_id) if schedule_id else Schedule()
    form = editing.ScheduleForm(request.POST if request.method == "POST" else None, schedule)
    saving = form.is_valid() and "save" in request.POST
    if saving and (saved := form.save(author(request))):
        messages.success(request, f"Saved {saved}.")
        return redirect(saved)
    firings = [f"{at:%a %d %b %Y, %H:%M %Z}" for at in form.next_firings()]
    context = {"form": form, "schedule": schedule, "firings": firings}
    return render(request, "checkpoints/nights/edit.html", context)


@allow(post=OPERATE)
def act(request: HttpRequest, schedule_id: int) -> HttpResponse:
    schedule, by = get_object_or_404(Schedule, pk=schedule_id), author(request)
    try:
        if "run" in request.POST:
            return redirect(scheduler.run_by_hand(schedule.pk, _moment(request.POST["run"]), by))
        if "skip" in request.POST:
            night = scheduler.skip(schedule.pk, _moment(request.POST["skip"]), by)
            messages.success(request, f"Skipped {night}.")
        elif "unskip" in request.POST:
            scheduler.unskip(schedule.pk, _moment(request.POST["unskip"]), by)
        elif "switch" in request.POST:
            editing.switch(schedule.pk, by, on=request.POST["switch"] == "on")
        elif "remove" in request.POST:
            editing.remove(schedule, by)
            messages.success(request, f"Removed {schedule}. Its runs are kept.")
    except NotPossible as refusal:
        messages.warning(request, str(refusal))
    return redirect("checkpoints:nights")


def _moment(stamp: str) -> datetime:
    if not (stamp.isascii() and stamp.isdigit() and len(stamp) <= 10):
        raise Http404
    return datetime.fromtimestamp(int(stamp), UTC)
