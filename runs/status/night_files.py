"""Which nights wait for a file. The scheduler acts on this, and the pages promise no more."""

from ledger.base.reasons import Reason
from runs.models import Night, Run, State
from runs.schedules import calendar
from runs.status.nights import PENDING, day_of

FILE_REASONS = (Reason.FILE_MISSING, Reason.FILE_UNREADABLE)


def goes_on_by_itself(run: Run) -> bool:
    """Whether a readable file is all that it takes for this failed night to be resumed."""
    return run.reason in FILE_REASONS and is_tried_with_a_new_file(run)


def is_tried_with_a_new_file(run: Run) -> bool:
    """Also true of bad input, which may be the file's columns. That is tried, and not promised."""
    unread = run.file_path and not run.snapshot_id and run.state == State.FAILED
    if not unread or run.is_paused or run.reason not in (*FILE_REASONS, Reason.BAD_INPUT):
        return False
    night = Night.objects.select_related("schedule").filter(run=run).first()
    if not night or not night.schedule.next_at:
        return False
    # Under a name with no date, the file is the latest night's alone.
    later = night.schedule.nights.filter(at__gt=night.at)
    return not later.filter(run__file_path=run.file_path).exists() and not any(
        calendar.dated(night.schedule.file, day_of(each)) == run.file_path
        for each in later.filter(state__in=PENDING)
    )
