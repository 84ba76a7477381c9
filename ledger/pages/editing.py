"""Changing the ledger: amendments, which are for admins, and holds."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger import amendments, holds
from ledger.amendments import Kind, NotAmended
from ledger.models import Entry
from ledger.pages.access import AMEND, OPERATE, VIEW, allow, author
from ledger.pages.consequences import consequence, label
from ledger.pages.forms import AmendmentForm, OutsideEffectForm
from ledger.pages.rendering import render


@allow(get=AMEND, post=AMEND)
def amend(request: HttpRequest, entry_id: int, kind: str) -> HttpResponse:
    if kind not in Kind.values or kind in (Kind.RELEASE, Kind.ENTERED, Kind.UNDO):
        raise Http404

    def save(version: int, **given: Any) -> Entry:
        return amendments.amend(entry_id, version, kind, **given)

    return amendment_page(request, entry_id, kind, save)


def amendment_page(
    request: HttpRequest, entry_id: int, kind: str, save: Callable[..., Any]
) -> HttpResponse:
    """The form for any amendment. `save` returns what to go to next."""
    entry = get_object_or_404(Entry, pk=entry_id)
    if request.method != "POST" and (obstacle := amendments.obstacle(entry, kind)):
        messages.warning(request, obstacle)
        return redirect(entry)
    initial = {"version": entry.version, "confirmation_id": entry.confirmation_id}
    form = AmendmentForm(request.POST if request.method == "POST" else None, initial=initial)
    if kind != Kind.HAPPENED:
        del form.fields["confirmation_id"]
    if kind not in amendments.LEAD_TO_A_SEND or not amendments.sender_may_be_alive(entry):
        del form.fields["override"]
    if form.is_valid():
        try:
            onward = save(by=author(request), **form.cleaned_data)
        except NotAmended as refusal:
            # The form keeps its old version, so a stale one stays refused until it is reopened.
            form.add_error(None, str(refusal))
            entry.refresh_from_db()
        else:
            messages.success(request, f"Recorded: {label(entry, kind)}.")
            return redirect(onward)
    context = {
        "entry": entry,
        "form": form,
        "label": label(entry, kind),
        "consequence": consequence(entry, kind),
        "moves_money": kind == Kind.UNDO,
    }
    return render(
        request, "checkpoints/ledger/amend.html", context, status=409 if form.errors else 200
    )


@allow(get=AMEND, post=AMEND)
def enter(request: HttpRequest) -> HttpResponse:
    form = OutsideEffectForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        given = dict(form.cleaned_data)
        given["request_json"] = given.pop("request")
        try:
            return redirect(amendments.enter(by=author(request), **given))
        except NotAmended as refusal:
            form.add_error(None, str(refusal))
    return render(
        request, "checkpoints/ledger/enter.html", {"form": form}, status=409 if form.errors else 200
    )


@allow(get=VIEW, post=OPERATE)
def hold_page(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        # Each button names what it does, so a second press never flips it back.
        verb = "release" if "release" in request.POST else "hold"
        if verb not in request.POST:
            raise Http404
        try:
            getattr(holds, verb)(request.POST[verb], author(request))
        except holds.UnknownAction as refusal:
            messages.warning(request, str(refusal))
        return redirect("checkpoints:holds")
    actions = [(name, holds.is_held(name)) for name in holds.known_actions()]
    return render(
        request,
        "checkpoints/ledger/holds.html",
        {"actions": actions, "any_held": bool(holds.summary())},
    )
