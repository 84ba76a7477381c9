"""The Nights page, and the pages of one schedule."""

from contextlib import nullcontext
from datetime import UTC, datetime

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from ledger.base import clock
from ledger.pages.access import OPERATE, VIEW, allow, author
from ledger.pages.rendering import render
from ledger.pages.submissions import Stale, check_shown, refuse, tell
from runs.conf import command_line
from runs.engine.errors import NotPossible
from runs.models import Run, Schedule, State, Worker
from runs.models.states import STOPPED
from runs.pages.numbers import whole_number
from runs.schedules import backfill, calendar, editing, scheduler
from runs.status.motion import moves_soon
from runs.status.night_files import is_tried_with_a_new_file
from runs.status.nights import NightRow, backfills, next_night, recent_nights

GONE = "That schedule has been removed, or never was. Any runs that it started are kept."


@allow(get=VIEW)
def nights(request: HttpRequest, schedule_id: int | None = None) -> HttpResponse:
    now = clock.now()
    one = None if schedule_id is None else Schedule.objects.filter(pk=schedule_id).first()
    recent = {
        schedule: recent_nights(schedule, now, 60 if one else 7)
        for schedule in ([one] if one else Schedule.objects.order_by("name"))
    }
    to_backfill = backfills(now)
    context = {
        "schedules": [
            (
                each,
                editing.facts(each),
                calendar.in_words(each),
                next_night(each, now),
                rows,
                to_backfill.get(each.pk),
            )
            for each, rows in recent.items()
        ],
        "work_command": command_line("work"),
        "no_workers": not Worker.served_queues(now),
        "one": one,
        "gone": GONE if schedule_id is not None and not one else "",
        "moving": bool(to_backfill)
        or any(row.run and moves_soon(row.run, now) for rows in recent.values() for row in rows),
    }
    return render(request, "checkpoints/nights/list.html", context)


@allow(get=OPERATE, post=OPERATE)
def edit(request: HttpRequest, schedule_id: int | None = None) -> HttpResponse:
    is_posted, saving = request.method == "POST", "save" in request.POST
    with transaction.atomic() if saving else nullcontext():
        schedules = scheduler.lockable() if saving else Schedule.objects.all()
        schedule = Schedule() if schedule_id is None else schedules.filter(pk=schedule_id).first()
        if not schedule and not is_posted:
            refuse(request, GONE)
            return redirect("checkpoints:nights")
        form = editing.ScheduleForm(request.POST if is_posted else None, schedule or Schedule())
        form.is_valid()
        firings = [f"{at:%a %d %b %Y, %H:%M %Z}" for at in form.next_firings()]
        if not schedule:
            form.refuse(
                None, "This schedule has been removed, so nothing was saved. Save makes it anew."
            )
        elif (
            saving
            and _is_as_shown(request, form)
            and form.is_valid()
            and form.save(author(request))
        ):
            tell(request, _saved(form))
            return redirect(form.schedule)
    context = {
        "form": form,
        "schedule": form.schedule,
        "facts": editing.facts(form.schedule) if form.schedule.pk else None,
        "firings": firings,
    }
    return render(request, "checkpoints/nights/edit.html", context)


def _is_as_shown(request: HttpRequest, form: editing.ScheduleForm) -> bool:
    """If not, the form keeps what was typed and says at each field what is stored."""
    schedule = form.schedule
    try:
        if schedule.pk:
            check_shown(request, editing.facts(schedule), schedule)
    except Stale as stale:
        on = "on" if schedule.next_at else "off"
        form.refuse(None, f"{stale} It is switched {on}. Save again to store what is typed here.")
        for name in form.changed_data:
            stored = form[name].initial
            stored = dict(getattr(form.fields[name], "choices", ())).get(stored, stored)
            form.refuse(name, f"It is now {'empty' if stored in (None, '') else f'“{stored}”'}.")
        # The person has now been shown what is stored, so the next press is judged against that.
        posted = request.POST.copy()
        del posted["shown"]
        request.POST = posted  # type: ignore[assignment]
        return False
    return True


def _saved(form: editing.ScheduleForm) -> str:
    said = f"Saved {form.schedule}."
    if slots := [night.slot for night in form.corrected]:
        more = f" and {len(slots) - 3} more" if len(slots) > 3 else ""
        said += f" That corrected what had not begun: {', '.join(slots[-3:])}{more}."
    runs = [night.run for night in form.corrected if night.run and night.run.state in STOPPED]
    if not all(map(is_tried_with_a_new_file, runs)):
        said += " A night that has stopped may still need a Resume."
    return said


@allow(post=OPERATE)
def act(request: HttpRequest, schedule_id: int) -> HttpResponse:
    run, account = None, ""
    try:
        with transaction.atomic():
            schedule = scheduler.lock(schedule_id)
            if "run" in request.POST:
                run, account = _run_now(request, schedule)
            else:
                account = _change(request, schedule)
    except NotPossible as refusal:
        refuse(request, refusal)
    else:
        tell(request, account)
    return redirect(run or "checkpoints:nights")


def _run_now(request: HttpRequest, schedule: Schedule) -> tuple[Run, str]:
    at, now = _moment(request.POST["run"]), clock.now()
    night = scheduler.night_by_hand(schedule.pk, at)
    if not night.run or night.run.state == State.CANCELLED:  # otherwise it is refused by name
        check_shown(request, NightRow(night, now).facts, night)
    run = scheduler.run_by_hand(schedule.pk, at, author(request))
    if run.created_at < now:
        return run, f"{night} already had this run, from an earlier schedule of that name."
    if run.queue not in Worker.served_queues(now):
        return (
            run,
            f"Queued {night}. It waits, since no worker is running for the {run.queue} queue.",
        )
    return run, f"Started {night}."


def _change(request: HttpRequest, schedule: Schedule) -> str:
    posted, by = request.POST, author(request)
    if "skip" in posted:
        return f"Skipped {scheduler.skip(schedule.pk, _moment(posted['skip']), by)}."
    if "unskip" in posted:
        night, at = scheduler.unskip(schedule.pk, _moment(posted["unskip"]), by)
        if at:
            time = f"{calendar.local(schedule, at):%H:%M %Z}"
            return f"{night} is no longer skipped, and fires at {time}."
        why = "no longer fires then" if schedule.next_at else "is switched off"
        return f"{night} is no longer skipped, but its schedule {why}."
    if "stop" in posted:
        return backfill.stop(schedule.pk, by)
    check_shown(request, editing.facts(schedule), schedule)
    if "remove" in posted:
        editing.remove(schedule, by)
        return f"Removed {schedule}. Its runs are kept."
    if posted.get("switch") not in ("on", "off"):
        raise NotPossible("That form asked for nothing, so nothing was done.")
    stopped = (
        " Its backfill is stopped."
        if posted["switch"] == "off" and schedule.backfill.exists()
        else ""
    )
    _, skipped = editing.switch(schedule.pk, by, on=posted["switch"] == "on")
    return f"{schedule} is switched {posted['switch']}.{stopped}" + "".join(
        f" {night} was due, and is skipped." for night in skipped
    )


def _moment(stamp: str) -> datetime:
    if (seconds := whole_number(stamp, digits=10)) is None:
        raise Http404
    return datetime.fromtimestamp(seconds, UTC)
