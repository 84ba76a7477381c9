"""Resuming, pausing and cancelling one run, and writing in its thread."""

import hashlib
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from ledger.amendments import NotAmended, amending
from ledger.base import clock, locks
from ledger.base.outages import after_commit
from ledger.base.reasons import Reason
from ledger.base.redaction import typed_text
from ledger.base.values import storable
from ledger.models import DID_NOT_HAPPEN, Amendment, AuditEvent, Entry
from ledger.models import State as EntryState
from ledger.protocol import still_wanted
from runs.engine import ledger_runs
from runs.engine.batches.parts import rejections_in, renumber
from runs.engine.batches.steering import steer
from runs.engine.creation import start_for
from runs.engine.endings import Cancellation, end
from runs.engine.errors import AlreadyDone, KeyTaken, NotPossible
from runs.engine.waits.admission import FIRST_IN_LINE
from runs.engine.waits.conditions import any_being_cancelled
from runs.models import Event, Run, State, Step
from runs.models.states import FINAL, STOPPED, TROUBLED
from runs.operations import family
from runs.operations.waking import effects_made
from runs.status.resume import REFUSALS, final_refusal

NOTE_CHARACTERS = 2000
CHILDREN_AT_A_TIME = 100


@locks.atomic_with_retries
def resume(
    run_id: UUID,
    by: str,
    *,
    attempt: int | None = None,
    in_bulk: bool = False,
    by_itself: bool = False,
) -> Run:
    """Pass the `attempt` that the person saw, so a second press can't answer a later failure.

    Only a person's Resume of this very run lifts a pause, never one `in_bulk` or `by_itself`.
    """
    run = locked(run_id)
    if attempt not in (None, run.attempt) or (in_bulk and run.state != State.FAILED):
        raise _not_resumed(run)
    if (in_bulk or by_itself) and run.is_paused:
        raise NotPossible(f"{run} was paused{_who(run, Event.Kind.PAUSED)}.")
    if run.followed and not run.is_final and any_being_cancelled([run.pk]):
        raise NotPossible(f"{run} is being cancelled with its parent.")
    if run.reason in REFUSALS:
        step = run.steps.filter(name=run.step_name).select_related("entry").first()
        if step and (why := final_refusal(run, step)):
            raise NotPossible(f"Resume is off: {why}.")
    was_paused = run.is_paused
    if run.pause_requested and run.state == State.RUNNING:
        run.pause_requested, run.paused_with_parent = False, None
        run.save(update_fields=["pause_requested", "paused_with_parent"])
        steer(run)
    elif run.state in STOPPED:
        _queue_again(run)
    else:
        raise _not_resumed(run)
    if was_paused:
        family.resume_children(run, by)
    note_event(run, Event.Kind.RESUMED, by, logged=not in_bulk)  # a bulk resume is logged once
    return run


def _queue_again(run: Run) -> None:
    """For a stopped run that the caller has locked. Its steps get their tries anew."""
    run.steps.exclude(tries_spent=0, waits_spent=0).update(tries_spent=0, waits_spent=0)
    run.steps.filter(name=run.step_name, state=Step.State.OVERDUE).update(state=Step.State.FAILED)
    # Started work goes ahead of the runs that have not begun.
    due_at = run.created_at if effects_made().filter(run=run).exists() else None
    in_line = run.turn is not None and run.state in TROUBLED
    run.enqueue(
        clock.now(),
        due_at,
        crashes=0,
        error="",
        traceback="",
        record=None,
        paused_with_parent=None,
        begins_at=FIRST_IN_LINE if in_line else run.begins_at,
    )


@locks.atomic_with_retries
def pause(run_id: UUID, by: str) -> Run:
    """A running run pauses at its next checkpoint, so the step in hand is not wasted.

    A failed or blocked one keeps its state and its cause, and nothing resumes it but a person.
    """
    run = locked(run_id)
    if run.is_paused and run.paused_with_parent:  # from now on it outlasts the parent's Resume
        run.paused_with_parent = None
        run.save(update_fields=["paused_with_parent"])
        note_event(run, Event.Kind.PAUSED, by)
        return run
    if run.is_paused:
        raise AlreadyDone(f"{run} was already paused{_who(run, Event.Kind.PAUSED)}.")
    if run.is_final:
        raise NotPossible(f"{run} can't be paused: its state is {run.state}.")
    if run.state in (State.RUNNING, *TROUBLED):
        run.pause_requested = True
        run.save(update_fields=["pause_requested"])
        steer(run)
    else:
        run.suspend(Reason.PAUSED, clock.now())
    family.pause_children(run, by)
    note_event(run, Event.Kind.PAUSED, by)
    return run


@locks.atomic_with_retries
def cancel(run_id: UUID, by: str, *, with_parent: bool = False) -> Run:
    """Takes effect at once. A call already in flight is still recorded in the ledger.

    Its own children are paused in the same commit, and then cancelled one by one.
    """
    run = locked(run_id)
    if run.state == State.CANCELLED:
        raise AlreadyDone(f"{run} was already cancelled{_who(run, Event.Kind.CANCELLED)}.")
    if run.is_final:
        raise NotPossible(f"{run} can't be cancelled: it has succeeded.")
    if has_children := family.unfinished_children(run.pk).exists():
        family.pause_children(run, by)  # first, since runs are locked before entries
        run.follow_up_due = True
    lock_entries(run.steps.all())
    end(Cancellation(run, by))
    shown = family.with_its_parent(by) if with_parent else by
    note_event(run, Event.Kind.CANCELLED, shown, logged=not with_parent)
    if has_children and not with_parent:
        after_commit(lambda: cancel_children(run.pk))
    return run


def cancel_children(parent_id: UUID) -> bool:
    """Cancels some of a cancelled run's children, and says whether there were any."""
    links = family.unfinished_children(parent_id).values_list("run", flat=True)
    children = list(links[:CHILDREN_AT_A_TIME])
    event = Event.objects.filter(run=parent_id, kind=Event.Kind.CANCELLED).first()
    by = event.by.removesuffix(family.with_its_parent("")) if event else ""
    for run_id in children:
        with suppress(NotPossible):
            cancel(run_id, by, with_parent=True)
    return bool(children)


@locks.atomic_with_retries
def set_aside(run_id: UUID, number: int, by: str, *, attempt: int | None = None) -> Run:
    """Rejects the record that a batch stopped at, and resumes."""
    run = locked(run_id)
    if run.set_aside.filter(number=number).exists() and run.record != number:
        raise AlreadyDone(
            f"Record {number:,} was already set aside{_who(run, Event.Kind.SET_ASIDE)}."
        )
    if run.state != State.FAILED or run.record != number:
        raise NotPossible(f"{run} is not stopped at record {number:,}.")
    run.set_aside.create(
        step_name=run.step_name,
        number=number,
        record_key=run.record_key,
        reason=f"Set aside by {storable(by)}: {run.error}",
    )
    note_event(
        run, Event.Kind.SET_ASIDE, by, f"Record {number:,} will be listed among the rejects."
    )
    return resume(run_id, by, attempt=attempt)


@locks.atomic_with_retries
def allow_rejects(run_id: UUID, by: str, *, attempt: int | None = None) -> Run:
    """Lifts this run's limit on rejects, and resumes."""
    run = resume(run_id, by, attempt=attempt)
    Run.objects.filter(pk=run_id).update(max_rejected_percent=100)
    note_event(run, Event.Kind.AMENDED, by, "Its limit on rejects was lifted.")
    return run


@transaction.atomic
def retry_rejects(run_id: UUID, by: str) -> Run:
    """A new run of the same agent, whose batches read only what this one rejected."""
    run = locked(run_id)
    count = rejections_in(run.pk).count()
    if not run.is_final:
        raise NotPossible(f"{run} has not ended, so its rejects are not all known.")
    if not count or run.being_pruned:
        raise NotPossible(f"{run} rejected nothing.")
    for batch in run.steps.filter(kind=Step.Kind.SHARDS):
        renumber(batch)
    return start_for(
        by,
        run.agent,
        key=f"rejects-of-{run.pk}",
        input=run.input,
        file=run.snapshot,
        title=f"Rejects of {run.title.removeprefix('Rejects of ')}"[:200],
        retry_of=run,
        records_total=count,
        max_rejected_percent=100,
    )


@transaction.atomic
def release_entry(run_id: UUID, entry_id: int, version: int, by: str, reason: str) -> Run:
    """An admin's word that this run need not account for an effect which it once asked for."""
    run = locked(run_id)
    steps = run.steps.filter(entry=entry_id)
    if run.state != State.BLOCKED or not steps.exists():
        raise NotAmended("An entry can be released only from a blocked run that holds it.")
    reason = reason.strip() and f"{reason.strip()} (from run {run.pk})"
    with amending(entry_id, version, Amendment.Kind.RELEASE, by=by, reason=reason) as in_hand:
        entry = in_hand.entry
        steps.update(entry=None, state=Step.State.RELEASED, error="")
    run.error = f"The {entry} was released from this run. Resume it."
    run.reason = Reason.EFFECT_RELEASED
    run.save(update_fields=["error", "reason"])
    note_event(run, Event.Kind.AMENDED, by, f"The {entry} was released from this run.")
    return run


@transaction.atomic
def add_note(run_id: UUID, by: str, text: str, mark: str = "") -> Event:
    """The same author and `mark` add it once."""
    run, text = locked(run_id), typed_text(text, NOTE_CHARACTERS)
    mark = mark and hashlib.sha256(ascii([by, mark]).encode()).hexdigest()
    earlier = run.events.filter(mark=mark).first() if mark else None
    if earlier and earlier.detail != text:
        raise KeyTaken("That key belongs to another note.", "key")
    return earlier or note_event(run, Event.Kind.NOTE, by, text, mark)


def settle_undo_runs(**_: object) -> None:
    for run in undo_runs_at_rest():
        settle_undo_run(run)


def undo_runs_at_rest(changed_since: datetime | None = None) -> QuerySet[Run]:
    # The states are named by exclusion, so the database doesn't read every waiting run by state.
    runs = Run.objects.filter(agent=ledger_runs.UNDO).exclude(
        state__in=[State.QUEUED, State.RUNNING, *FINAL]
    )
    if not changed_since:
        return runs
    changed = Entry.objects.filter(changed_at__gt=changed_since)
    return runs.filter(
        Q(changed_at__gt=changed_since)
        | Exists(changed.filter(pk=OuterRef("for_entry")))
        | Exists(changed.filter(undoes=OuterRef("for_entry")))
    )


def settle_undo_run(run: Run) -> None:
    """Ends an undo's run if it has nothing left to send, so nobody is asked to resume it."""
    undo = Entry.objects.get(pk=run.input["entry_id"])
    with suppress(NotPossible):
        if undo.state in DID_NOT_HAPPEN and not still_wanted(undo):
            cancel(run.pk, "Checkpoints (the undo was called off)")
        elif undo.state == EntryState.CONFIRMED and run.state in TROUBLED:
            resume(
                run.pk, "Checkpoints (the undo was confirmed)", attempt=run.attempt, by_itself=True
            )


def _not_resumed(run: Run) -> NotPossible:
    who = _who(run, Event.Kind.RESUMED)
    if run.state == State.CANCELLED:
        return NotPossible(f"{run} was cancelled{_who(run, Event.Kind.CANCELLED)}, which is final.")
    if run.state in STOPPED and not who:
        return NotPossible(f"{run} has been tried again since, and is at attempt {run.attempt}.")
    if run.state in STOPPED:
        return NotPossible(f"{run} was already resumed{who}, and has stopped again since.")
    now = "has succeeded" if run.is_final else f"is {run.state}"
    if who:
        return AlreadyDone(f"{run} was already resumed{who}, and {now}.")
    return (NotPossible if run.is_final else AlreadyDone)(f"{run} {now}, and needs no resume.")


def locked(run_id: UUID) -> Run:
    locks.expire_if_idle()
    return Run.objects.select_for_update(no_key=True).get(pk=run_id)


def lock_entries(steps: QuerySet[Step]) -> list[int]:
    """For the steps of locked runs. Undos come first, as in an amendment, and then one order."""
    used = Entry.objects.filter(pk__in=steps.values("entry"))
    in_order = used.alias(is_effect=Q(undoes=None)).order_by("is_effect", "pk")
    return list(in_order.select_for_update(no_key=True).values_list("pk", flat=True))


def note_event(
    run: Run, kind: str, by: str, detail: str = "", mark: str = "", *, logged: bool = True
) -> Event:
    by = storable(by)[:200]
    if logged:
        what = f"{Event.Kind(kind).label}: {run}" + (f". {detail}" if detail else "")
        AuditEvent.record(by, what, run.get_absolute_url())
    return run.events.create(
        kind=kind, attempt=run.attempt, by=by, detail=detail, mark=mark, at=clock.now()
    )


def _who(run: Run, kind: str) -> str:
    event = run.events.filter(kind=kind).order_by("pk").last()
    return f" by {event.by}" if event else ""
