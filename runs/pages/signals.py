"""A run's signals, and sending it one."""

import json
from typing import Any
from uuid import UUID

from django import forms
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger.base import clock, values
from ledger.pages.access import OPERATE, VIEW, allow, author
from ledger.pages.forms import Form
from ledger.pages.paging import first_of, page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import Stale, check_shown, tell
from runs.engine.errors import InvalidInput
from runs.engine.waits.signals import send_signal_for
from runs.models import Run, State, Step
from runs.models.run import BULKY
from runs.operations import control
from runs.pages.numbers import whole_number
from runs.pages.step import beginnings
from runs.status.motion import moves_soon
from runs.status.phrases import quoted
from runs.status.run import run_status
from runs.status.waits import Waiting, waits_of

LATEST = 5
VALUE_CHARACTERS = 600


class SignalForm(Form):
    topic = forms.CharField(
        max_length=500, strip=False, widget=forms.TextInput({"autocapitalize": "none"})
    )
    value = forms.CharField(
        label="Value (optional)",
        required=False,
        widget=forms.Textarea({"rows": 3, "autocapitalize": "none", "spellcheck": "false"}),
        help_text='JSON, such as {"tracking": "1Z99"}. Text needs its double quotes.',
    )

    def __init__(self, data: Any, waiting: Waiting | None) -> None:
        self.awaited = waiting.topic if waiting else ""
        super().__init__(data, initial={"topic": self.awaited})
        ends_a_wait = self.awaited or "shown" in self.data
        self.facts = _facts(waiting) if ends_a_wait else None

    def clean_topic(self) -> str:
        """A phone adds a space after a word, and that signal would never be read."""
        topic: str = self.cleaned_data["topic"]
        return topic if topic == self.awaited else topic.strip()

    def clean_value(self) -> Any:
        try:
            return json.loads(self.cleaned_data["value"] or "null")
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise forms.ValidationError(f"That is not JSON. {error.msg}: {where}.") from None
        except (ValueError, RecursionError):
            raise forms.ValidationError(
                "That is nested too deep, or has too long a number."
            ) from None


@allow(get=VIEW, post=OPERATE)
def signals(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run.objects.defer(*BULKY), pk=run_id, range_of=None)
    if "whole" in request.GET:
        return _whole(run, request.GET["whole"])
    status = run_status(run)
    form = SignalForm(request.POST if request.method == "POST" else None, status.waiting)
    if form.is_valid():
        try:
            tell(request, _send(request, run, form))
            return redirect(run)
        except InvalidInput as error:
            form.refuse(error.field, error)
        except Stale:
            form.refuse(
                None,
                "Nothing was sent: since that page was shown, the signal has come or the wait has "
                "ended. Press again to send this one all the same.",
            )
    unread, only_unread = run.signals.filter(read_at=None), "unread" in request.GET
    listed = unread if only_unread else run.signals.all()
    page = page_of(request, beginnings(listed, VALUE_CHARACTERS))
    context = {
        "run": run,
        "status": status,
        "signal_form": form,
        "signals": _shown(page.rows),
        "page": page,
        "unread": unread.count(),
        "only_unread": only_unread,
        "moving": moves_soon(run, status.now),
    }
    return render(request, "checkpoints/runs/signals.html", context)


def signals_part(run: Run, waiting: Waiting | None) -> dict[str, Any]:
    """For the run's page."""
    latest, more = first_of(beginnings(run.signals.order_by("-pk"), VALUE_CHARACTERS), LATEST)
    return {
        "signals": _shown(latest),
        "more_signals": more,
        "unread": run.signals.filter(read_at=None).count() if latest else 0,
        "signal_form": SignalForm(None, waiting),
    }


@transaction.atomic
def _send(request: HttpRequest, run: Run, form: SignalForm) -> str:
    topic, run = form.cleaned_data["topic"], control.locked(run.pk)
    waiting = waits_of([run], clock.now()).get(run.pk)
    send_signal_for(author(request), run, topic, form.cleaned_data["value"])
    check_shown(request, _facts(waiting), run)  # second, since a refusal of its own says more
    sent = f"Sent the signal {quoted(topic)}."
    if waiting and waiting.topic == topic:
        return sent if run.state == State.WAITING else f"{sent} It is read once the run is resumed."
    return f"{sent} It stays unread until the run waits for that topic."


def _facts(waiting: Waiting | None) -> object:
    """The wait that the form was to end. A second signal would be read by a later one."""
    if waiting and waiting.step and waiting.step.kind == Step.Kind.WAIT:
        return waiting.step.pk, waiting.has_signal
    return ()


def _shown(signals: list[Any]) -> list[Any]:
    for signal in signals:
        signal.cut = signal.size > VALUE_CHARACTERS
        if not signal.cut:
            signal.text = (
                "" if signal.text == "null" else values.as_json(values.decode(signal.text))
            )
    return signals


def _whole(run: Run, signal_id: str) -> HttpResponse:
    if (number := whole_number(signal_id)) is None:
        raise Http404
    text = values.as_json(get_object_or_404(run.signals, pk=number).value)
    headers = {"Content-Disposition": 'attachment; filename="signal.json"'}
    return HttpResponse(text, content_type="application/json", headers=headers)
