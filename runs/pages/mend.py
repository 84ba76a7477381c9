"""Correcting a stopped run's input, and doing its steps again: first the plan, and then the act."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect

from ledger.base import values
from ledger.pages.access import MEND, allow, author
from ledger.pages.rendering import render
from ledger.pages.submissions import Stale, check_shown, tell
from runs.engine.errors import InvalidInput, NotPossible
from runs.models import Run
from runs.operations.mend import check_it_has_not_moved_on, mend
from runs.pages.mend_form import MendForm
from runs.pages.mendings import corrected_since, whole_inputs
from runs.pages.numbers import whole_number
from runs.status.irreversible import against_a_correction
from runs.status.mend import MendPlan, plan_mending, why_not
from runs.status.run import run_status

PLAN_CHANGED = "The plan has changed since it was shown, so this press did nothing. Read it again."


@allow(get=MEND, post=MEND)
def mend_page(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    if request.method != "POST":
        data = QueryDict(mutable=True)
        data["step"] = request.GET.get("step", "")
        return _page(request, run, data, asks=bool(data["step"]))
    refused = ""
    try:
        check_it_has_not_moved_on(run, _seen(request, "attempt"), _seen(request, "mendings"))
        if "confirm" in request.POST and _mended(request, run):
            tell(request, "Mended, and resumed.")
            return redirect(run)
    except (InvalidInput, NotPossible) as why:
        refused = f"{why} This press did nothing."
    except Stale:
        refused = PLAN_CHANGED
    run.refresh_from_db()
    typed = MendForm(run, _input_seen(request, run), request.POST).typed()
    return _page(request, run, typed, asks=True, refused=refused)


def _mended(request: HttpRequest, run: Run) -> bool:
    """False if the page must say why not."""
    form = MendForm(run, run.input, request.POST)
    plan = _plan(form)
    if not plan or plan.obstacles or not (why := form.cleaned_data["why"]):
        return False
    mend(
        run.pk,
        author(request),
        why=why.replace("\r\n", "\n"),
        attempt=_seen(request, "attempt"),
        mendings=_seen(request, "mendings"),
        review=lambda plan: check_shown(request, _facts(plan), run),
        **form.asked,
    )
    return True


def _page(
    request: HttpRequest, run: Run, data: QueryDict, *, asks: bool, refused: str = ""
) -> HttpResponse:
    form, impossible = MendForm(run, run.input, data), why_not(run)
    form.stands_on(run.attempt, run.mendings.count())
    plan = _plan(form) if asks and not impossible else None
    can_confirm = plan is not None and not plan.obstacles
    if can_confirm and "confirm" in request.POST and not form.cleaned_data["why"]:
        form.refuse("why", "Say why, for whoever reads this run's history.")
    facts = _facts(plan) if plan and can_confirm else None
    with suppress(Stale):  # the page shows this very plan, so its form must carry this one's digest
        check_shown(request, facts, run)
    context = {
        "run": run,
        "status": run_status(run),
        "form": form,
        "plan": plan,
        "can_confirm": can_confirm,
        "facts": facts,
        "impossible": impossible,
        "refused": refused,
        "posted": request.method == "POST",
        "uncorrectable": None if plan or impossible else next(against_a_correction(run), None),
    }
    if stopped_at := run.steps.filter(name=run.step_name).first():
        context["corrected_since"] = corrected_since(run, stopped_at)
    if plan and plan.correction:
        context["changes"] = plan.correction.changes
        context["inputs"] = whole_inputs(run.input_json, plan.correction.columns["input_json"])
    in_the_way = "confirm" in request.POST and plan and plan.obstacles
    conflict = request.method == "POST" and (refused or impossible or in_the_way)
    status = 409 if conflict else 400 if form.errors else 200
    return render(request, "checkpoints/runs/mend.html", context, status=status)


def _plan(form: MendForm) -> MendPlan | None:
    """None if the form is at fault, which it then says."""
    form.is_valid()
    if form.errors.keys() - {"why"}:
        return None
    try:
        plan = plan_mending(form.run, **form.asked)
    except InvalidInput as fault:
        form.show(fault)
        return None
    return None if form.errors else plan


def _facts(plan: MendPlan) -> object:
    return (
        plan.run.changed_at.timestamp(),
        plan.run.is_paused,
        plan.from_step and plan.from_step.pk,
        plan.correction and plan.correction.columns["input_json"],
        plan.kept,
        plan.redone,
        plan.sent,
    )


def _seen(request: HttpRequest, name: str) -> int | None:
    return whole_number(request.POST.get(name, ""), digits=9)


def _input_seen(request: HttpRequest, run: Run) -> dict[str, Any]:
    """The input that the form was filled in with, though someone may have corrected it since."""
    seen = _seen(request, "mendings")
    since = run.mendings.order_by("pk")[seen:] if seen is not None else run.mendings.none()
    before = next(filter(None, since.values_list("input_before_json", flat=True)), run.input_json)
    stored: dict[str, Any] = values.decode(before)
    return stored
