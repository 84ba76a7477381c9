"""A corrected schedule corrects its nights that have a run and have not begun."""

from typing import cast
from uuid import UUID

from ledger.base import clock, values
from ledger.base.reasons import Reason
from runs.models import Event, Night, Run, Schedule, State
from runs.models.states import DUE, STOPPED, TROUBLED
from runs.schedules import keys, scheduler


def correct_nights(schedule: Schedule, by: str) -> list[Night]:
    """Those that it changed. The caller has locked the schedule, which comes before any run."""
    idle = Run.objects.filter(state__in=[*DUE, *STOPPED], snapshot=None)
    corrected = []
    for night in schedule.nights.filter(run__in=idle).order_by("at"):
        # Under its lock no worker can claim it, so one that has no step now has done nothing.
        run = idle.select_for_update(no_key=True).filter(pk=cast(UUID, night.run_id)).first()
        if run and not run.steps.exists() and _correct(run, night, by):
            night.run = run
            corrected.append(night)
    return corrected


def _correct(run: Run, night: Night, by: str) -> bool:
    wanted = scheduler.run_columns(night)
    was_mended = run.mendings.exclude(input_after_json="").exists()
    if keeps_its_input := was_mended and wanted["agent"] == run.agent:
        wanted |= {"input_json": run.input_json, "turn": run.turn}
    changes = {name: value for name, value in wanted.items() if getattr(run, name) != value}
    if not changes:
        return False
    holders = Run.objects.filter(agent=wanted["agent"], key=run.key).exclude(state=State.CANCELLED)
    if "agent" in changes and run.key and holders.exists():
        changes["key"] = keys.spare_key(night)
    if "turn" in changes:  # it leaves one line for another, and the sweep moves the first on
        in_line = changes["turn"] is not None and run.state not in TROUBLED
        changes |= {"has_turn": False, "begins_at": clock.now() if in_line else None}
        if run.reason == Reason.TURN:
            run.enqueue(clock.now())
    changes["file_last_tried"] = scheduler.CORRECTED if run.state in STOPPED else ""
    for name, value in changes.items():
        setattr(run, name, value)
    run.save(update_fields=list(changes))
    reads = f" on {run.file_path}" if run.file_path else ""
    run.events.create(
        kind=Event.Kind.AMENDED,
        attempt=run.attempt,
        by=values.storable(by)[:200],
        detail=f"Its schedule was corrected, and it will run {run.agent}{reads} as that now says."
        + " It keeps the input that it was given by a mending." * keeps_its_input,
        at=clock.now(),
    )
    return True
