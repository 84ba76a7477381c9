"""A run's mendings as its history shows them: who, why, the input and the steps set aside."""

from typing import Any

from django.db.models import BooleanField, Count, ExpressionWrapper, Q
from django.http import Http404, HttpRequest, HttpResponse

from ledger.base import values
from ledger.base.reasons import Reason
from ledger.pages.paging import first_of, page_of
from ledger.pages.rendering import render
from runs.engine.corrections import Change, changes
from runs.models import Run, State, Step
from runs.pages.numbers import whole_number

LISTED = 5
_ASKS_OTHERWISE = (Reason.REQUEST_CHANGED, Reason.EFFECT_SKIPPED)


def mendings_part(run: Run, stopped_at: Step | None) -> dict[str, Any]:
    """The latest few, without their inputs, which may be large."""
    corrected = ExpressionWrapper(~Q(input_after_json=""), BooleanField())
    latest = (
        run.mendings.order_by("-pk")
        .values("pk", "by", "why", "at", "from_step")
        .annotate(corrected=corrected, set_aside=Count("steps"))
    )
    shown, more = first_of(latest, LISTED)
    since = corrected_since(run, stopped_at) if stopped_at else []
    return {"mendings": shown[::-1], "more_mendings": more, "corrected_since": since}


def corrected_since(run: Run, step: Step) -> list[Change]:
    """What may have blocked the run: how its input differs from the one that the step began on."""
    if run.state != State.BLOCKED or run.reason not in _ASKS_OTHERWISE:
        return []
    corrections = run.mendings.filter(at__gte=step.started_at).exclude(input_before_json="")
    before = corrections.order_by("pk").values_list("input_before_json", flat=True).first()
    return changes(before, run.input_json) if before else []


def mending_page(request: HttpRequest, run: Run, mending_id: str) -> HttpResponse:
    number = whole_number(mending_id)
    if not (number and (mending := run.mendings.filter(pk=number).first())):
        raise Http404
    ids = run.mendings.order_by("pk").values_list("pk", flat=True)
    steps = mending.steps.only("name", "saved", "mending")
    context = {
        "run": run,
        "mending": mending,
        "page": page_of(request, steps, newest_first=False),
        "earlier": ids.filter(pk__lt=mending.pk).last(),
        "later": ids.filter(pk__gt=mending.pk).first(),
    }
    if mending.input_after_json:
        before, after = mending.input_before_json, mending.input_after_json
        context |= {"changes": changes(before, after), "inputs": whole_inputs(before, after)}
    return render(request, "checkpoints/runs/mending.html", context)


def whole_inputs(before_json: str, after_json: str) -> dict[str, str]:
    return {
        when: values.as_json(values.decode(text), indent=2)
        for when, text in (("before", before_json), ("after", after_json))
    }
