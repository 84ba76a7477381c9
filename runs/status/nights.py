"""A schedule's nights as people see them. A night with no run is derived, so it needs no worker."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from cronsim import CronSimError
from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from ledger.base.reasons import Reason
from runs.models import BackfillNight, Night, Run, Schedule, State, Worker
from runs.models.run import BULKY
from runs.models.states import TROUBLED
from runs.schedules import calendar
from runs.status.batch import BatchProgress
from runs.status.phrases import Phrases
from runs.status.waits import IN_SHORT, waits_of
from runs.status.words import capitalised

# Schedules are looked at every second, so this is more than any running host needs.
PROMPT = timedelta(seconds=10)
NOT_STARTED = "unstarted"
# Nights that have fired, and will start once nothing is in their way.
PENDING = (Night.State.WAITING, Night.State.HELD)
# After an outage, this many of a schedule's latest firings are accounted for.
MISSED_KEPT = 30
MISSED_SHOWN = timedelta(days=7)
_LABELS = {NOT_STARTED: "Never started", **dict(Night.State.choices)}


@dataclass(frozen=True)
class NightRow:
    night: Night
    now: datetime

    @property
    def run(self) -> Run | None:
        return self.night.run

    @property
    def state(self) -> str:
        if self.run:
            return "stalled" if self.run.is_stalled(self.now) else self.run.state
        return self.night.state

    @property
    def label(self) -> str:
        return self.state if self.run else _LABELS.get(self.state, self.state)

    @property
    def is_amiss(self) -> bool:
        return self.state in (TROUBLED if self.run else (NOT_STARTED, Night.State.MISSED, *PENDING))

    @property
    def sentence(self) -> str:
        if self.state == NOT_STARTED:
            return "It was due, and has no run: nothing is running to start it."
        if self.night.state == Night.State.WAITING:
            schedule = self.night.schedule
            return f"No worker is running for the {schedule.queue} queue. " + (
                "It is missed unless one comes in time."
                if schedule.skip_missed
                else "It starts when one comes."
            )
        reason = self.night.reason
        if self.night.state == Night.State.HELD:
            reason += self._what_holds_it()
        return f"{capitalised(reason)}." if reason else ""

    def _what_holds_it(self) -> str:
        waiting = Run.objects.filter(pk=OuterRef("run"), state=State.WAITING)
        others = Night.objects.filter(Exists(waiting), schedule=self.night.schedule_id)
        found = others.order_by("at").values_list("slot", "run__reason").first()
        return f": that of {found[0]} is {IN_SHORT[found[1]]}" if found else ""

    @cached_property
    def wait(self) -> Phrases:
        """What its run waits for, if it does."""
        if not self.run or self.run.state != State.WAITING:
            return []
        waiting = waits_of([self.run], self.now)[self.run.pk]
        return waiting.how_it_ended if waiting.is_over else waiting.phrases

    @property
    def stamp(self) -> int:
        return int(self.night.at.timestamp())

    @property
    def facts(self) -> object:
        """Whether a person has skipped it. That it has merely grown later is no change."""
        return {"skipped": self.night.state == Night.State.SKIPPED}

    @property
    def seconds(self) -> float | None:
        """The time spent working. Ranges add theirs together, so the clock is the limit."""
        if not (run := self.run):
            return None
        lasted = (run.changed_at if run.is_final else self.now) - run.created_at
        return min(run.work_seconds, lasted.total_seconds())

    @property
    def done(self) -> int:
        return self.run.records_done - self.run.records_rejected if self.run else 0

    @property
    def was_late(self) -> bool:
        due, run = self.night.due_at, self.run
        if not due or not run or run.state == State.CANCELLED:
            return False
        return (run.changed_at if run.is_final else self.now) > due


def with_runs(nights: QuerySet[Night]) -> QuerySet[Night]:
    return nights.select_related("run", "schedule").defer(*(f"run__{name}" for name in BULKY))


def day_of(night: Night) -> date:
    """From its slot, so that it keeps its date when the schedule's zone is changed."""
    return calendar.day_of_slot(night.slot)


def takes_its_slot(night: Night, at: datetime) -> bool:
    """A night that was run ahead of its firing and then cancelled leaves the slot free."""
    run = night.run
    return not (run and run.state == State.CANCELLED and run.changed_at < at)


def _free(schedule: Schedule, firings: Iterable[datetime], since: datetime) -> Iterator[Night]:
    """An unsaved row for each of those firings, none before `since`, whose slot is not taken."""
    # The night that has a date's slot may be of any hour of that date, in any zone.
    known = with_runs(Night.objects.filter(schedule=schedule.pk, at__gt=since - timedelta(days=3)))
    by_slot, by_moment = {each.slot: each for each in known}, {each.at: each for each in known}
    for at in firings:
        slot = calendar.slot_of(schedule, at)
        night = by_slot.get(slot) or by_moment.get(at)
        if not night or not takes_its_slot(night, at):
            yield Night(schedule=schedule, slot=slot, at=at)


def never_started(schedule: Schedule, now: datetime, most: int) -> list[Night]:
    """Unsaved rows for the firings that no host has come to, the oldest first."""
    try:
        firings = calendar.unfired(schedule, now - PROMPT, most)
        nights = list(_free(schedule, firings, firings[0])) if firings else []
    except (KeyError, ValueError, CronSimError):  # this host can't read its zone or its cron line
        at = schedule.next_at or now
        nights = [Night(schedule=schedule, slot=f"{at:%F}", at=at)]
    for night in nights:
        night.state = NOT_STARTED
    return nights


def recent_nights(schedule: Schedule, now: datetime, most: int) -> list[NightRow]:
    stored = with_runs(schedule.nights.order_by("-at"))[:most]
    by_slot = {night.slot: night for night in [*stored, *never_started(schedule, now, most)]}
    nights = sorted(by_slot.values(), key=lambda night: night.at, reverse=True)
    return [NightRow(night, now) for night in nights[:most]]


def coming_nights(schedule: Schedule, now: datetime) -> Iterator[Night]:
    """Unsaved rows for the firings to come, but for those whose slot has been run or skipped."""
    return _free(schedule, calendar.firings_after(schedule, now), now)


def next_night(schedule: Schedule, now: datetime) -> NightRow | None:
    if night := next(coming_nights(schedule, now), None):
        night.state = "coming"
        return NightRow(night, now)
    return None


def paused_night(schedule_id: int) -> Night | None:
    """It holds back its schedule's backfill: whoever paused it wants no other in its place."""
    paused = Run.objects.filter(pk=OuterRef("run"), state=State.PAUSED)
    return Night.objects.filter(Exists(paused), schedule=schedule_id).order_by("at").first()


def backfills(now: datetime) -> dict[int, str]:
    """A sentence for each schedule that has one under way."""
    rows = BackfillNight.objects.values_list("schedule", "schedule__queue")
    found = list(rows.annotate(left=Count("pk"), first=Min("slot")))
    served = Worker.served_queues(now) if found else ()
    return {
        schedule_id: f"Its backfill has {left} night{'' if left == 1 else 's'} still to start, "
        f"from {first}."
        + (f" It waits while {held.slot} is paused." if (held := paused_night(schedule_id)) else "")
        + ("" if queue in served else f" No worker is running for the {queue} queue.")
        for schedule_id, queue, left, first in found
    }


def nights_amiss(now: datetime, most: int) -> list[NightRow]:
    """Those that stay on the home page until someone runs or skips them.

    Each schedule's latest comes before any schedule's second, so that none buries another.
    """
    rank = Window(RowNumber(), partition_by="schedule", order_by="-at")
    stored = with_runs(_stored_amiss(now)).annotate(rank=rank).order_by("rank", "-at")[:most]
    seen: Counter[int] = Counter()

    def turn(night: Night) -> int:
        seen[night.schedule_id] += 1
        return seen[night.schedule_id]

    nights = sorted([*_overdue(now), *stored], key=lambda night: night.at, reverse=True)
    return [NightRow(night, now) for night in sorted(nights, key=turn)[:most]]


def count_nights_amiss(now: datetime) -> int:
    """How many `nights_amiss` would give with no limit."""
    return len(_overdue(now)) + _stored_amiss(now).count()


def _overdue(now: datetime) -> list[Night]:
    schedules = Schedule.objects.filter(next_at__lt=now - PROMPT).order_by("name")
    return [night for each in schedules for night in never_started(each, now, MISSED_KEPT)]


def _stored_amiss(now: datetime) -> QuerySet[Night]:
    missed = Q(state=Night.State.MISSED, changed_at__gt=now - MISSED_SHOWN)
    return Night.objects.filter(missed | Q(state__in=PENDING))


def lateness(night: Night, now: datetime) -> str:
    """Why an unfinished night won't be done in time, as a clause; or "" if it may be."""
    if not night.due_at or not night.run or night.run.is_final:
        return ""
    due = f"{calendar.local(night.schedule, night.due_at):%H:%M %Z}"
    run = night.run
    waits = run.state == State.WAITING and run.due_at is not None and run.due_at > now
    if now > night.due_at:
        why = f": it is {IN_SHORT[run.reason]}" if waits else ""
        return f"was due by {due}, and has not finished{why}"
    if run.reason == Reason.SLEEP and run.due_at and run.due_at > night.due_at:
        wakes = f"{calendar.local(night.schedule, run.due_at):%a %d %b %H:%M}"
        return f"is due by {due}, and is asleep until {wakes}"
    batch = BatchProgress.of(night.run, now)
    if batch and len(batch.recent) > 2 and (finish := batch.finish_at) and finish > night.due_at:
        expected = f"{calendar.local(night.schedule, finish):%a %H:%M}"
        return f"is due by {due}, and at this rate will finish at about {expected}"
    return ""
