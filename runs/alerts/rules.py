"""Stores an alert for whatever needs a person and has none."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import groupby

from django.conf import settings
from django.db import transaction
from django.db.models import BooleanField, Exists, Expression, ExpressionWrapper, Q
from django.urls import reverse

from ledger.base import clock
from ledger.base.mount import unmounted
from runs.engine import sql
from runs.models import Alert, Question, Risk, Run
from runs.models.run import BULKY
from runs.status.attention import Attention, Need
from runs.status.groups import Group
from runs.status.run import run_status, run_statuses
from runs.status.words import capitalised, counted

_LOCK_NUMBER = 0x43484B51
# Failures at one stage are one outage until they pause this long, or have gone on that long.
QUIET = timedelta(minutes=30)
REMIND_AFTER = timedelta(hours=6)
STOPS = "stops:"
LOOSE_ENDS = "loose ends"
LOOSE_ENDS_KEPT = 1000
CONTRADICTIONS = PAUSED_RUNS = 20
QUESTIONS = "questions"
# New questions raise at most this many alerts in that time. The rest gather for the next.
QUESTION_ALERTS, QUESTION_SPAN = 3, timedelta(minutes=10)

Condition = tuple[str, str, str]  # key, sentence, path


def any_news() -> Expression:
    """A run has stopped, or an alert is about to go whose cause may have ended."""
    stopped = Exists(Run.objects.filter(alert_due=True))
    unsent = Exists(Alert.objects.filter(next_try_at__isnull=False, tries=0))
    return ExpressionWrapper(stopped | unsent, BooleanField())


def raise_alerts() -> None:
    attention = Attention(clock.now())
    _in_turn(lambda: _note_stops(attention))  # first, so that a fault in the rest spares it
    _raise_question_alert(attention)
    present = list(_conditions(attention))
    _in_turn(lambda: _note_conditions(present, attention.now))


def raise_loose_end_alert() -> None:
    attention = Attention(clock.now())
    own = {end.entry.pk for end in attention.contradictions(CONTRADICTIONS)}  # an alert each
    ids = [each for each in attention.newest_loose_end_ids(LOOSE_ENDS_KEPT) if each not in own]
    sentence = path = ""
    for end in attention.loose_ends(1, pk__in=ids[:1]):
        sentence, path = (
            f"{capitalised(str(end.entry))}: {end.sentence}",
            end.entry.get_absolute_url(),
        )
    if len(ids) > 1:
        count = attention.count(Need.LOOSE_END) - len(own)
        sentence, path = f"{count:,} ledger entries need a person. {sentence}", _home()
    if sentence or not ids:  # otherwise it was dealt with as it was read
        _in_turn(lambda: _note_loose_ends(ids, sentence, path, attention.now))


def _in_turn(write: Callable[[], None]) -> None:
    """What takes long to read is read before this, since it holds SQLite's one write lock."""
    with transaction.atomic():
        if sql.try_advisory_lock(_LOCK_NUMBER):
            write()


def store(key: str, sentence: str, path: str, now: datetime, count: int = 1) -> Alert:
    """It waits a little, so that one outage gathers into one alert and a blip raises none."""
    send_at = now + timedelta(seconds=settings.CHECKPOINTS_ALERT_SECONDS)
    return Alert.objects.create(
        key=key,
        sentence=sentence,
        path=unmounted(path),
        count=count,
        created_at=now,
        last_seen_at=now,
        next_try_at=send_at,
    )


def _home() -> str:
    return reverse("checkpoints:home")


def _note_stops(attention: Attention) -> None:
    now = attention.now
    outages = Alert.objects.filter(is_open=True, key__startswith=STOPS)
    over = Q(last_seen_at__lt=now - QUIET) | Q(created_at__lt=now - REMIND_AFTER)
    outages.filter(over).update(is_open=False)
    due = attention.stopped_runs.filter(alert_due=True).select_for_update(
        skip_locked=True, no_key=True
    )
    stopped = sorted(due.defer(*BULKY)[:500], key=outage_of)
    for key, group in groupby(stopped, key=outage_of):
        runs = list(group)
        alert = outages.filter(key=key).first()
        if alert and alert.tries and not _still_stopped(alert, attention):
            outages.filter(pk=alert.pk).update(is_open=False)  # that was dealt with; this is new
            alert = None
        count = len(runs) + (alert.count if alert else 0)
        sentence, path = _account(runs[-1], count)
        if not alert:
            store(key, sentence, path, now, count)
            continue
        outages.filter(pk=alert.pk).update(count=count, last_seen_at=now)
        outages.filter(pk=alert.pk, tries=0).update(sentence=sentence, path=unmounted(path))
    Run.objects.filter(pk__in=[run.pk for run in stopped]).update(alert_due=False)
    for unsent in outages.filter(tries=0):
        if not _still_stopped(unsent, attention):  # someone was quicker
            outages.filter(pk=unsent.pk, tries=0).delete()


def outage_of(run: Run) -> str:
    """Each batch is news by itself. Declines are kept apart, so that a trickle hides no outage."""
    if run.records_total is not None or run.file_path:
        return f"{STOPS}{run.pk}:{run.attempt}"
    return f"{STOPS}{run.agent}:{run.stage}:{run.risk == Risk.DECLINED}"


def _still_stopped(alert: Alert, attention: Attention) -> bool:
    since = alert.created_at - timedelta(minutes=1)
    told_of = attention.stopped_runs.filter(alert_due=False, changed_at__gt=since)
    return any(outage_of(run) == alert.key for run in told_of.defer(*BULKY).iterator())


def _account(run: Run, count: int) -> tuple[str, str]:
    if count == 1:
        return f"{run} ({run.state}): {run_status(run).sentence}", run.get_absolute_url()
    at = f" at {run.stage}" if run.stage else ""
    return f"{counted(count, run.agent)} have stopped{at}, the latest with: {run.error}", Group(
        run.agent, run.stage
    ).path


def _raise_question_alert(attention: Attention) -> None:
    """One alert for all the questions that no alert has told of."""
    now, new = attention.now, attention.questions.filter(alerted=False)
    # It waits here and not once it is stored, so a question that is answered at once raises none.
    gathered = now - timedelta(seconds=settings.CHECKPOINTS_ALERT_SECONDS)
    if (first := new.listed().first()) is None or first.asked_at > gathered:
        return
    recent = Alert.objects.filter(key=QUESTIONS, created_at__gt=now - QUESTION_SPAN)
    if recent.count() >= QUESTION_ALERTS:
        return

    def note() -> None:
        ids = list(new.values_list("pk", flat=True))
        if first.pk not in ids:  # It has been answered, or another host was quicker.
            return
        sentence = f"{first.run} asks an {first.role}: {first.text[:300]}"
        path = first.get_absolute_url()
        if len(ids) > 1:
            sentence = f"{len(ids):,} new questions wait for an answer. {sentence}"
            path = reverse("checkpoints:questions")
        alert = store(QUESTIONS, sentence, path, now, len(ids))
        Alert.objects.filter(pk=alert.pk).update(is_open=False, next_try_at=now)
        # By ID, since more may have been asked since these were read.
        for at in range(0, len(ids), 500):
            Question.objects.filter(pk__in=ids[at : at + 500]).update(alerted=True)

    _in_turn(note)


def _note_conditions(present: list[Condition], now: datetime) -> None:
    """One alert for as long as a condition lasts."""
    lasting = Alert.objects.filter(is_open=True).exclude(
        Q(key__startswith=STOPS) | Q(key=LOOSE_ENDS)
    )
    known = set(lasting.values_list("key", flat=True))
    for key, sentence, path in present:
        if key not in known:
            store(key, sentence, path, now)
    ended = lasting.filter(key__in=known - {key for key, _, _ in present})
    ended.filter(tries=0).delete()
    ended.update(is_open=False)


def _note_loose_ends(ids: list[int], sentence: str, path: str, now: datetime) -> None:
    """One alert for them all, and another only for an entry that the last did not tell of."""
    current = Alert.objects.filter(is_open=True, key=LOOSE_ENDS)
    if ids and (sent := current.exclude(tries=0).first()):
        told = [each for each in sent.entry_ids or [] if each in ids]
        if len(told) == len(ids) or sent.created_at > now - QUIET:
            current.update(entry_ids=told)  # one that comes back is news again
            return
    current.exclude(tries=0).update(is_open=False)
    if not ids:
        current.delete()
        return
    if not current.exists():
        store(LOOSE_ENDS, sentence, path, now)
    current.filter(tries=0).update(
        sentence=sentence, path=unmounted(path), count=len(ids), entry_ids=ids
    )


def _conditions(attention: Attention) -> Iterator[Condition]:
    if attention.no_workers:
        yield "workers", "No workers are running, so nothing can move.", _home()
    for queue in attention.unserved_queues:
        waiting = counted(queue.due)
        sentence = f"No worker is running for the {queue.name} queue, where {waiting} must wait."
        yield f"workers:{queue.name}", sentence, _home()
    for agent in attention.unserved_agents:
        yield f"agent:{agent.queue}:{agent.name}", agent.sentence, _home()
    if run := attention.stalled_runs.defer(*BULKY).order_by("pk").first():
        sentence = f"{run} has stalled: its worker was lost, and no other has taken it up."
        yield "stalled", sentence, run.get_absolute_url()
    for paused in run_statuses(attention.paused_runs.listed().order_by("pk")[:PAUSED_RUNS]):
        run = paused.run
        yield f"paused:{run.pk}:{run.attempt}", f"{run}: {paused.sentence}", run.get_absolute_url()
    for end in attention.contradictions(CONTRADICTIONS):
        sentence = f"The provider confirmed a {end.entry} that the ledger doesn't account for."
        yield f"contradiction:{end.entry.pk}", sentence, end.entry.get_absolute_url()
    yield from _night_conditions(attention)


def _night_conditions(attention: Attention) -> Iterator[Condition]:
    amiss = sorted(attention.missed_nights, key=lambda row: row.night.at)
    for schedule_id, row in {row.night.schedule_id: row for row in amiss}.items():
        # One a schedule, until a night that is amiss comes well after the last alert.
        last = Alert.objects.filter(key__startswith=f"night:{schedule_id}:").order_by("pk").last()
        sentence = f"{row.night} ({row.label.lower()}): {row.sentence}"
        if not last or row.night.at > last.created_at + REMIND_AFTER:
            yield f"night:{schedule_id}:{row.night.slot}", sentence, reverse("checkpoints:nights")
        elif last.is_open:
            yield last.key, sentence, reverse("checkpoints:nights")
    late = dict(attention.late_nights)
    for night in attention.nights_with_a_deadline:
        assert night.run
        key = f"late:{night.run.pk}"
        # Once raised it stays open, so an estimate that wavers wakes nobody twice.
        clause = late.get(night, "")
        if clause or Alert.objects.filter(key=key, is_open=True, tries__gt=0).exists():
            yield key, f"{night} {clause}.", night.run.get_absolute_url()
