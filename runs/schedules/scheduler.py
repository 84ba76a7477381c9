"""Turning firings into runs. Each change locks its schedule, so every host may try at once."""

import os
import time
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from django.db import transaction
from django.db.models import (
    BooleanField,
    Exists,
    Expression,
    ExpressionWrapper,
    OuterRef,
    Q,
    QuerySet,
)
from django.db.models.functions import Now

from ledger.base import clock, locks, outages, values
from ledger.base.reasons import Reason
from ledger.models import AuditEvent
from runs.engine.agents import loaded_agents
from runs.engine.errors import AlreadyDone, NotPossible
from runs.logs import get_logger
from runs.models import BackfillNight, Night, Run, Schedule, State, Worker
from runs.models.states import MOVING
from runs.operations import control
from runs.schedules import calendar, keys
from runs.status.night_files import is_tried_with_a_new_file
from runs.status.nights import MISSED_KEPT, PENDING, day_of, paused_night, takes_its_slot

log = get_logger(__name__)

# A firing is on time for this long, so a restart at the wrong moment doesn't skip a night.
ON_TIME = timedelta(minutes=5)
# A file that has arrived must be left alone this long, in case it is still being written.
QUIET_SECONDS = 10
# In place of the stamp of the file last tried: whatever file is there is worth a try.
CORRECTED = "corrected"

_failing: set[int] = set()  # the schedules whose fault has been logged


def any_due() -> Expression:
    due = Exists(Schedule.objects.filter(next_at__lte=Now()))
    pending = Exists(Night.objects.filter(state__in=PENDING))
    return ExpressionWrapper(due | pending | Exists(BackfillNight.objects.all()), BooleanField())


def fire_due() -> None:
    due = Schedule.objects.filter(next_at__lte=clock.now()).values_list("pk", flat=True)
    pending = Night.objects.filter(state__in=PENDING).values_list("schedule", flat=True)
    backfilled = BackfillNight.objects.values_list("schedule", flat=True).distinct()
    for schedule_id in {*due, *pending, *backfilled}:
        try:
            with transaction.atomic():
                if schedule := lockable(skip_locked=True).filter(pk=schedule_id).first():
                    now = clock.now()
                    note_firings(schedule, now)
                    start_pending(schedule, now)
                    _go_on_with_backfill(schedule, now)
            _failing.discard(schedule_id)
        except Exception as error:  # it shows as never started, and the others still fire
            if outages.is_lost(error):
                raise
            if schedule_id not in _failing:
                log.exception("Schedule %s could not be fired.", schedule_id)
            _failing.add(schedule_id)


def lockable(*, skip_locked: bool = False) -> QuerySet[Schedule]:
    locks.expire_if_idle()
    return Schedule.objects.select_for_update(skip_locked=skip_locked, no_key=True)


def lock(schedule_id: int) -> Schedule:
    if schedule := lockable().filter(pk=schedule_id).first():
        return schedule
    raise NotPossible("That schedule has been removed, so nothing was done.")


def note_firings(schedule: Schedule, now: datetime) -> None:
    """Gives each firing that is due its night, and starts none. The caller has the lock."""
    if not (due := calendar.unfired(schedule, now, MISSED_KEPT)):
        return
    for at in due:
        night = night_at(schedule, at, now)
        if night.pk and takes_its_slot(night, at):  # run or skipped by hand
            continue
        night.run, night.at, night.due_at = None, at, calendar.due_at(schedule, at)
        if at != due[-1] or _is_too_late(night, now):
            mark(night, Night.State.MISSED, "nothing was running when it was due")
            continue
        for older in schedule.nights.filter(state__in=PENDING):
            how = "was held back" if older.state == Night.State.HELD else "had no worker"
            mark(older, Night.State.MISSED, f"it {how} until the next one was due")
        mark(night, Night.State.WAITING, "")
    schedule.next_at = next(calendar.firings_after(schedule, now), None)
    schedule.save(update_fields=["next_at"])


def start_pending(schedule: Schedule, now: datetime) -> None:
    """A night gets its run only when a worker is there for it, so "skip if missed" holds."""
    night = schedule.nights.filter(state__in=PENDING).first()
    if not night or not schedule.next_at:
        return
    is_waiting, going = night.state == Night.State.WAITING, _is_going(schedule)
    if is_waiting and _is_too_late(night, now):
        why = f"no worker was running for the {schedule.queue} queue in time"
        mark(night, Night.State.MISSED, why)
    elif schedule.queue not in Worker.served_queues(now):
        if not is_waiting and not going:
            mark(night, Night.State.WAITING, "")
    elif not going:
        _start(night, "")
    elif is_waiting:
        mark(night, Night.State.HELD, "an earlier night is still going")


def _go_on_with_backfill(schedule: Schedule, now: datetime) -> None:
    """One night at a time, and none while one that has fired is waiting to start."""
    turn = schedule.backfill.order_by("at").first()
    if not turn or _is_going(schedule) or schedule.nights.filter(state__in=PENDING).exists():
        return
    if schedule.queue not in Worker.served_queues(now) or paused_night(schedule.pk):
        return
    turn.delete()
    known = schedule.nights.filter(Q(slot=turn.slot) | Q(at=turn.at)).first()
    night = known or Night(schedule=schedule, slot=turn.slot, at=turn.at)
    if not night.run or night.run.state == State.CANCELLED:
        night.due_at = None  # that hour has long passed, and would only raise an alert
        _start(night, turn.by)


def _is_too_late(night: Night, now: datetime) -> bool:
    return night.schedule.skip_missed and now - night.at > ON_TIME


@transaction.atomic
def run_by_hand(schedule_id: int, at: datetime, by: str) -> Run:
    night = night_by_hand(schedule_id, at)
    if night.run and night.run.state != State.CANCELLED:
        raise AlreadyDone(f"{night} has already been started.")
    run = _start(night, by)
    AuditEvent.record(by, f"Started: {run}", run.get_absolute_url())
    return run


@transaction.atomic
def skip(schedule_id: int, at: datetime, by: str) -> Night:
    night = night_by_hand(schedule_id, at)
    if night.state == Night.State.SKIPPED:
        raise AlreadyDone(f"{night} was already {night.reason}.")
    if night.run and night.run.state != State.CANCELLED:
        raise NotPossible(f"{night} has already been started. Cancel its run instead.")
    night.run = None
    mark(night, Night.State.SKIPPED, f"skipped by {values.storable(by)}")
    AuditEvent.record(by, f"Skipped: {night}", night.schedule.get_absolute_url())
    return night


@transaction.atomic
def unskip(schedule_id: int, at: datetime, by: str) -> tuple[Night, datetime | None]:
    """With when it will now fire. The schedule may be off, or may no longer have that night."""
    night, now = night_by_hand(schedule_id, at), clock.now()
    if night.state != Night.State.SKIPPED:
        raise AlreadyDone(f"{night} is not skipped, so nothing was changed.")
    if night.at <= now:
        raise NotPossible(f"{night} stays skipped, since its time has passed. It can be run now.")
    schedule, near = night.schedule, timedelta(days=2)
    AuditEvent.record(by, f"Took back the skipping of {night}", schedule.get_absolute_url())
    night.delete()
    firings = calendar.firings_after(schedule, max(now, night.at - near))
    for firing in takewhile(lambda each: each < night.at + near, firings):
        if firing == night.at or calendar.slot_of(schedule, firing) == night.slot:
            return night, schedule.next_at and firing
    return night, None


def nights_without_files() -> QuerySet[Night]:
    unread = Run.objects.filter(state=State.FAILED, snapshot=None).exclude(file_path="")
    return Night.objects.filter(
        Exists(unread.filter(pk=OuterRef("run"))), schedule__next_at__isnull=False
    )


def resume_for_files() -> None:
    """A night that failed for want of a readable file goes on once that file has changed."""
    for night in nights_without_files().select_related("run").order_by("at"):
        assert night.run
        with suppress(OSError, ValueError, NotPossible):
            _resume_if_arrived(night, night.run)


def _resume_if_arrived(night: Night, run: Run) -> None:
    status = os.stat(run.file_path)
    stamp = f"{status.st_size} {status.st_ctime_ns}"
    new = (
        run.reason == Reason.FILE_MISSING
        or run.file_last_tried == CORRECTED
        # A little before the failure too: the file may have been growing as it was read.
        or status.st_ctime > run.changed_at.timestamp() - 2
    )
    if not new or stamp == run.file_last_tried or time.time() - status.st_ctime <= QUIET_SECONDS:
        return
    if not is_tried_with_a_new_file(run):  # asked first without the lock, which most don't need
        return
    with transaction.atomic():
        schedule = lockable(skip_locked=True).filter(pk=night.schedule_id).first()
        same = Run.objects.filter(pk=run.pk, file_path=run.file_path)
        if schedule and not _is_going(schedule) and any(map(is_tried_with_a_new_file, same)):
            control.resume(run.pk, "its file's arrival", attempt=run.attempt, by_itself=True)
            same.update(file_last_tried=stamp)


def night_by_hand(schedule_id: int, at: datetime) -> Night:
    """The night that a person means, saved or not. It locks the schedule."""
    schedule = lock(schedule_id)
    known = schedule.nights.filter(at=at).first()
    if not known and next(calendar.firings_after(schedule, at - timedelta(seconds=1)), None) != at:
        raise NotPossible(f"{schedule} doesn't fire at {calendar.local(schedule, at):%F %H:%M}.")
    if not known and abs(at - clock.now()) > timedelta(days=370) and at != schedule.next_at:
        raise NotPossible(f"{calendar.local(schedule, at):%F} is more than a year away.")
    return known or night_at(schedule, at, clock.now())


def night_at(schedule: Schedule, at: datetime, now: datetime) -> Night:
    slot = calendar.slot_of(schedule, at)
    return schedule.nights.filter(Q(slot=slot) | Q(at=at)).first() or Night(
        schedule=schedule, slot=slot, at=at, due_at=calendar.due_at(schedule, at), changed_at=now
    )


def _is_going(schedule: Schedule) -> bool:
    moving = Run.objects.filter(pk=OuterRef("run"), state__in=MOVING)
    return schedule.nights.filter(Exists(moving)).exists()


def mark(night: Night, state: str, reason: str) -> None:
    night.state, night.reason, night.changed_at = state, reason, clock.now()
    night.save()
    if state in (Night.State.STARTED, Night.State.SKIPPED):
        night.schedule.backfill.filter(slot=night.slot).delete()


def run_columns(night: Night) -> dict[str, Any]:
    """What a night's run takes from its schedule."""
    schedule, day = night.schedule, day_of(night)
    given = calendar.dated(values.decode(schedule.input_json), day)
    return {
        "agent": schedule.agent,
        "queue": schedule.queue,
        "input_json": values.encode(given),
        "file_path": calendar.dated(schedule.file, day),
        "file_encoding": schedule.encoding,
        "file_choices_json": schedule.choices_json,
        "max_rejected_percent": schedule.max_rejected_percent,
        "token_budget": schedule.token_budget,
        **_declared(schedule.agent, given),
    }


def _declared(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """Its `on_end` and its turn. A host that lacks the agent knows neither, and leaves them be."""
    if (agent := loaded_agents().get(name)) is None:
        return {}
    try:
        turn = agent.turn_for(agent.parameters.with_file(given, None))
    except Exception:  # input that doesn't fit fails the run, where people will see it
        turn = None
    return {"on_end": agent.on_end, "turn": turn} | ({} if turn is None else {"followed": True})


def _start(night: Night, by: str) -> Run:
    """Nothing is checked here: whatever is wrong fails the run, where people will see it."""
    schedule, now = night.schedule, clock.now()
    key = keys.key_of(night)
    taken = Run.objects.filter(agent=schedule.agent, key=key).exclude(state=State.CANCELLED)
    columns = run_columns(night)
    # A schedule that was removed and made again finds its earlier run.
    night.run = taken.filter(night=None).first() or Run.objects.create(
        key=keys.spare_key(night) if taken.exists() else key,
        title=str(night),
        started_by=values.storable(by or f"the schedule {schedule}")[:200],
        created_at=now,
        changed_at=now,
        due_at=now,
        begins_at=None if columns.get("turn") is None else now,
        **columns,
    )
    night.by_hand = bool(by)
    mark(night, Night.State.STARTED, "")
    return night.run
