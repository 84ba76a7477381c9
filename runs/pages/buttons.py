"""Resume, Pause, Cancel and notes. Each is a POST, and safe to press twice."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger.models import MAY_STAND, Entry
from ledger.pages.access import OPERATE, allow, author
from ledger.pages.rendering import render
from runs.engine.errors import NotPossible
from runs.models import Run
from runs.operations import control
from runs.status.run import run_status


@allow(post=OPERATE)
def resume(request: HttpRequest, run_id: UUID) -> HttpResponse:
    attempt = _number(request, "attempt")
    if record := _number(request, "set_aside"):

        def set_aside(run_id: UUID, by: str) -> Run:
            return control.set_aside(run_id, record, by, attempt=attempt)

        return _press(request, run_id, set_aside, f"Set record {record:,} aside, and resumed.")
    act = control.allow_rejects if "allow_rejects" in request.POST else control.resume
    return _press(request, run_id, partial(act, attempt=attempt), "Resumed.")


@allow(get=OPERATE, post=OPERATE)
def pause(request: HttpRequest, run_id: UUID) -> HttpResponse:
    if request.method == "POST":
        return _press(request, run_id, control.pause, "Asked to pause.")
    return _confirmation(request, run_id, "checkpoints/runs/pause.html")


@allow(get=OPERATE, post=OPERATE)
def cancel(request: HttpRequest, run_id: UUID) -> HttpResponse:
    if request.method == "POST":
        return _press(request, run_id, control.cancel, "Cancelled.")
    return _confirmation(request, run_id, "checkpoints/runs/cancel.html")


@allow(post=OPERATE)
def note(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run, text = get_object_or_404(Run, pk=run_id), request.POST.get("text", "").strip()
    if text:
        mark = request.POST.get("mark", "") + text  # Back and a new text make a new note
        control.add_note(run.pk, author(request), text.replace("\r\n", "\n"), mark)
    return redirect(f"{run.get_absolute_url()}#thread")


def _confirmation(request: HttpRequest, run_id: UUID, template: str) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id)
    if run.is_final:
        return redirect(run)
    left = Entry.objects.filter(steps__run=run, state__in=MAY_STAND).order_by("steps__pk")[:50]
    return render(request, template, {"run": run, "status": run_status(run), "entries": left})


def _press(
    request: HttpRequest, run_id: UUID, act: Callable[[UUID, str], Run], done: str
) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id)
    try:
        act(run.pk, author(request))
    except NotPossible as refusal:
        messages.warning(request, str(refusal))
    else:
        messages.success(request, done)
    return redirect(run)


def _number(request: HttpRequest, name: str) -> int | None:
    text = request.POST.get(name, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 13 else None
