"""Resume, Pause, Cancel and notes. Each is a POST, and safe to press twice."""

from collections.abc import Callable
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger.base import locks
from ledger.models import DID_NOT_HAPPEN, MAY_STAND
from ledger.pages.access import OPERATE, allow, author
from ledger.pages.paging import PAGE_SIZE, first_of
from ledger.pages.rendering import render
from ledger.pages.submissions import Stale, check_shown, refuse, tell
from runs.engine.errors import InvalidInput, NotPossible
from runs.models import Event, Run, State
from runs.operations import budgets, control, family
from runs.pages.numbers import whole_number
from runs.status.children import with_parents
from runs.status.entries import as_used_by
from runs.status.run import run_status


@allow(post=OPERATE)
def resume(request: HttpRequest, run_id: UUID) -> HttpResponse:
    attempt = _number(request, "attempt")
    if record := _number(request, "set_aside"):

        def set_aside(run_id: UUID, by: str) -> Run:
            return control.set_aside(run_id, record, by, attempt=attempt)

        return _press(
            request, run_id, set_aside, f"Set record {record:,} aside, and resumed.", _resume_facts
        )
    if "token_budget" in request.POST:
        tokens = _number(request, "token_budget", digits=16) or 0

        def raise_budget(run_id: UUID, by: str) -> Run:
            return budgets.raise_budget(run_id, tokens, by, attempt=attempt)

        done = f"Raised its budget to {tokens:,} tokens, and resumed."
        return _press(request, run_id, raise_budget, done, _resume_facts)
    act = control.allow_rejects if "allow_rejects" in request.POST else control.resume

    def plainly(run_id: UUID, by: str) -> Run:
        budgets.check_resume_can_help(control.locked(run_id), "below")
        return act(run_id, by, attempt=attempt)

    return _press(request, run_id, plainly, "Resumed.", _resume_facts)


@allow(get=OPERATE, post=OPERATE)
def pause(request: HttpRequest, run_id: UUID) -> HttpResponse:
    if request.method == "POST":
        return _press(request, run_id, control.pause, "Asked to pause.")
    return _confirmation(request, run_id, "checkpoints/runs/pause.html")


@allow(get=OPERATE, post=OPERATE)
def cancel(request: HttpRequest, run_id: UUID) -> HttpResponse:
    if request.method == "POST":
        return _press(request, run_id, control.cancel, "Cancelled.", _cancel_facts)
    return _confirmation(request, run_id, "checkpoints/runs/cancel.html")


@allow(post=OPERATE)
def note(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run, text = (
        get_object_or_404(Run, pk=run_id, range_of=None),
        request.POST.get("text", "").strip(),
    )
    if text:
        mark = request.POST.get("mark", "") + text  # Back and a new text make a new note
        control.add_note(run.pk, author(request), text.replace("\r\n", "\n"), mark)
    else:
        refuse(request, "The note was empty, so nothing was added.")
    return redirect(f"{run.get_absolute_url()}#thread")


def _resume_facts(run: Run) -> object:
    return run_status(run).resume_facts


def _cancel_facts(run: Run) -> object:
    """A run that has merely moved on is still cancelled, but not one that someone has resumed."""
    return run.events.filter(kind=Event.Kind.RESUMED).count()


def _confirmation(request: HttpRequest, run_id: UUID, template: str) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    if run.is_final:
        refuse(request, f"{run} has already ended: its state is {run.state}.")
        return redirect(run)
    steps = run.steps.filter(entry__state__in=MAY_STAND).select_related("entry").order_by("pk")
    shown, more = first_of(steps, PAGE_SIZE)
    entries = [as_used_by(run, step) for step in shown]
    context = {
        "run": run,
        "status": run_status(run),
        "entries": [entry for entry in entries if entry.state in MAY_STAND],
        "more": more,
        "undo": run.steps.filter(
            saved=0,
            entry__undoes__isnull=False,
            entry__called_off=False,
            entry__state__in=DID_NOT_HAPPEN,
        ).first(),
        "own_children": family.unfinished_children(run.pk).count(),
        "parent": with_parents(
            run.parents.filter(step__saved=0, step__run__state=State.WAITING)
        ).first(),
        "facts": _cancel_facts(run),
    }
    return render(request, template, context)


def _press(
    request: HttpRequest,
    run_id: UUID,
    act: Callable[[UUID, str], Run],
    done: str,
    facts_of: Callable[[Run], object] | None = None,
) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)

    @locks.atomic_with_retries
    def act_on_what_was_shown() -> None:
        facts = facts_of and facts_of(control.locked(run.pk))
        act(run.pk, author(request))
        if facts_of:  # second, since a refusal of the act's own says more
            check_shown(request, facts, run)

    try:
        act_on_what_was_shown()
    except (InvalidInput, NotPossible, Stale) as refusal:
        refuse(request, refusal)
    else:
        tell(request, done)
    return redirect(run)


def _number(request: HttpRequest, name: str, digits: int = 12) -> int | None:
    return whole_number(request.POST.get(name, ""), digits)
