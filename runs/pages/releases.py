"""Releasing a step that a blocked run's agent no longer asks for."""

from uuid import UUID

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger.pages.access import AMEND, allow, author
from ledger.pages.forms import Form, reason_field
from ledger.pages.rendering import render
from ledger.pages.submissions import Stale, check_shown, refuse, tell
from runs.engine.errors import NotPossible
from runs.models import Run
from runs.operations.releases import release_step, skipped_step


class ReleaseForm(Form):
    reason = reason_field()


@allow(get=AMEND, post=AMEND)
def release(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    if (step := skipped_step(run)) is None:
        refuse(request, f"{run} is not blocked at a step that could be released.")
        return redirect(run)
    form = ReleaseForm(request.POST if request.method == "POST" else None)
    if not form.is_valid():
        context = {"run": run, "step": step, "form": form}
        status = 409 if form.errors else 200
        return render(request, "checkpoints/runs/release.html", context, status=status)
    try:
        with transaction.atomic():
            release_step(run.pk, step.name, author(request), form.cleaned_data["reason"])
            check_shown(request, step.name, "The step that it is blocked at")
    except (NotPossible, Stale) as refusal:
        refuse(request, refusal)
    else:
        tell(request, "Released the step.")
    return redirect(run)
