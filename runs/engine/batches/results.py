"""Writes a night's result where its schedule says, before the night counts as succeeded."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from django.db import transaction

from ledger.base import clock, locks, values
from ledger.base.reasons import Reason
from runs.engine.attempt import Attempt
from runs.engine.batches.outputs import Export, Row, format_for
from runs.engine.batches.paths import result_file
from runs.engine.errors import Stop
from runs.files.replacing import make_folder, write_whole
from runs.models import Event, Night, Run, Schedule, Step
from runs.schedules import calendar, keys


class _Superseded(Exception):
    """A later night has written to the same path."""


class _Returned(Export):
    """What an agent with no batch returned: a row, or one for each item of a list."""

    def __init__(self, run: Run, result_json: str) -> None:
        super().__init__(run)
        self.result = values.decode(result_json)

    def rows(self) -> Iterator[Row]:
        for item in self.result if isinstance(self.result, list) else [self.result]:
            yield item if isinstance(item, dict) else {"result": item}

    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows() for name in row))


def path_for(result: str, file: str, day: date, read: str = "") -> Path:
    """From a schedule's two patterns. {yesterday} could make it the input of a night nearby."""
    inputs = [calendar.dated(file, day + timedelta(days=days)) for days in (-1, 0, 1)]
    return result_file(calendar.dated(result, day), [read, *inputs])


def write_result(attempt: Attempt, result_json: str) -> None:
    """Call it once the agent has returned. After a crash, the replay comes here again."""
    if unasked := [each.name for each in attempt.saved.values() if each.kind == Step.Kind.SHARDS]:
        attempt.surely(partial(_release_the_renamed, attempt, unasked))
    if keys.may_be_a_nights(attempt.claim.key):
        attempt.surely(partial(_write, attempt, result_json))


@transaction.atomic
def _release_the_renamed(attempt: Attempt, unasked: list[str]) -> None:
    """A finished batch that a later one has replaced is no part of the run's outputs."""
    attempt.hold_fence()
    finished = Step.objects.filter(
        run=attempt.claim.run_id, kind=Step.Kind.SHARDS, state=Step.State.DONE
    )
    if last := finished.exclude(name__in=unasked).order_by("pk").last():
        finished.filter(name__in=unasked, pk__lt=last.pk).update(state=Step.State.RELEASED)


def _write(attempt: Attempt, result_json: str) -> None:
    nights = Night.objects.select_related("schedule", "run").exclude(schedule__result="")
    if not (night := nights.filter(run=attempt.claim.run_id).first()) or not night.run:
        return
    schedule, run, day = night.schedule, night.run, calendar.day_of_slot(night.slot)
    rows = Export(run, ended=True)
    rows = rows if rows.steps else _Returned(run, result_json)
    try:
        path = path_for(schedule.result, schedule.file, day, run.file_path)
        make_folder(path.parent)
        parts = _watched(attempt, rows.written_as(format_for(path)))
        write_whole(path, parts, run.pk.hex, partial(_while_it_may, attempt, night, path))
    except _Superseded:
        with transaction.atomic():
            attempt.hold_fence()
            _note(attempt, f"Its result was not written to {path}, which holds a later night's.")
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise Stop(
            Reason.RESULT_NOT_WRITTEN,
            f"Its result could not be written to {calendar.dated(schedule.result, day)}: {cause}.",
        ) from None
    finally:
        attempt.watch.enter_engine()


def _watched(attempt: Attempt, parts: Iterator[bytes]) -> Iterator[bytes]:
    """A large file is no hang. A disk gets as long as an agent's own code does."""
    attempt.watch.enter_agent()
    for part in parts:
        attempt.watch.enter_agent()
        yield part


@contextmanager
def _while_it_may(attempt: Attempt, night: Night, path: Path) -> Iterator[None]:
    """An attempt that has lost its run, as to a Cancel, puts no file in place."""
    attempt.watch.enter_engine()
    with transaction.atomic():
        locks.expire_if_idle()
        # Nights that share a path take turns. A schedule is locked before any run.
        list(Schedule.objects.select_for_update(no_key=True).filter(pk=night.schedule_id))
        attempt.hold_fence()
        if night.schedule.nights.filter(at__gt=night.at, result_path=str(path)).exists():
            raise _Superseded
        yield
        Night.objects.filter(pk=night.pk).update(result_path=str(path))
        _note(attempt, f"Its result was written to {path}.")


def _note(attempt: Attempt, text: str) -> None:
    Event.objects.get_or_create(
        run_id=attempt.claim.run_id,
        kind=Event.Kind.NOTE,
        by="Checkpoints",
        detail=text,
        defaults={"attempt": attempt.claim.attempt, "at": clock.now()},
    )
