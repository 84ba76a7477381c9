"""Changing the ledger: amendments, which are for admins, and holds."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from ledger import amendments, holds
from ledger.amendments import Earlier, Kind, NotAmended
from ledger.base import locks
from ledger.models import Entry, Hold, State
from ledger.pages.access import AMEND, OPERATE, VIEW, allow, author
from ledger.pages.consequences import consequence, consequence_for, name_of
from ledger.pages.forms import AmendmentForm, OutsideEffectForm
from ledger.pages.rendering import render
from ledger.pages.submissions import Stale, check_shown, refuse, tell

_OFFERED = (Kind.HAPPENED, Kind.DID_NOT_HAPPEN, Kind.REVERSED, Kind.AGAIN, Kind.ACCEPT, Kind.KEEP)


@allow(get=AMEND, post=AMEND)
def amend(request: HttpRequest, entry_id: int, kind: str) -> HttpResponse:
    if kind not in _OFFERED:
        raise Http404
    if reference := request.GET.get("of"):
        save = partial(amendments.amend_earlier, entry_id, kind=kind, reference=reference)
    else:
        save = partial(amendments.amend, entry_id, kind=kind)
    return amendment_page(request, entry_id, kind, save)


def amendment_page(
    request: HttpRequest, entry_id: int, kind: str, save: Callable[..., Any]
) -> HttpResponse:
    """The form for any amendment. `save` returns what to go to next."""
    entry, posted = get_object_or_404(Entry, pk=entry_id), request.method == "POST"
    earlier, reference = None, request.GET.get("of")
    if reference:
        offered = (each for each in amendments.earlier_ones(entry) if kind in each.kinds)
        earlier = next((each for each in offered if each.reference == reference), None)
        obstacle = "" if earlier else "That no longer applies, so nothing was done."
    else:
        obstacle = "" if posted else amendments.obstacle(entry, kind)
    if obstacle:
        refuse(request, obstacle)
        return redirect(entry)
    label = amendments.label(entry, kind, of_earlier=bool(earlier))
    follows = consequence_for(earlier, kind) if earlier else consequence(entry, kind)
    form = _form(request, entry, kind, earlier)
    if form.is_valid():
        try:
            with transaction.atomic():
                onward = save(by=author(request), **form.cleaned_data)
                # Second, since a refusal of the amendment's own says more.
                check_shown(request, follows, "What this would lead to")
        except NotAmended as refusal:
            # The form keeps its old version, so a stale one stays refused until it is reopened.
            form.refuse(refusal.field, refusal)
        except Stale as stale:
            form.add_error(None, str(stale))
        else:
            tell(request, f"Recorded: {label}.")
            return redirect(onward)
    context = {
        "entry": entry,
        "money": entry.money_if_happened if kind == Kind.HAPPENED else entry.shown_money,
        "earlier": earlier and name_of(earlier),
        "form": form,
        "label": label,
        "consequence": follows,
        "moves_money": kind == Kind.UNDO,
    }
    return render(
        request, "checkpoints/ledger/amend.html", context, status=409 if form.errors else 200
    )


def _form(request: HttpRequest, entry: Entry, kind: str, earlier: Earlier | None) -> AmendmentForm:
    initial = {
        "version": entry.version,
        "confirmation_id": "" if earlier else entry.confirmation_id,
    }
    form = AmendmentForm(request.POST if request.method == "POST" else None, initial=initial)
    stands_again = entry.state in (State.REVERSING, State.REVERSED) and entry.confirmation_id
    if kind != Kind.HAPPENED or (stands_again and not earlier):
        del form.fields["confirmation_id"]
    if (
        earlier
        or kind not in amendments.LEAD_TO_A_SEND
        or not amendments.sender_may_be_alive(entry)
    ):
        del form.fields["override"]
    return form


@allow(get=AMEND, post=AMEND)
def enter(request: HttpRequest) -> HttpResponse:
    form = OutsideEffectForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            entry = amendments.enter(by=author(request), **form.cleaned_data)
        except NotAmended as refusal:
            form.refuse(refusal.field, refusal)
        else:
            tell(request, f"Entered the {entry}.")
            return redirect(entry)
    return render(
        request, "checkpoints/ledger/enter.html", {"form": form}, status=409 if form.errors else 200
    )


@allow(get=VIEW, post=OPERATE)
def hold_page(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        try:
            _hold_or_release(request)
        except holds.UnknownAction as refusal:
            refuse(request, refusal)
        return redirect("checkpoints:holds")
    rules = _rules()
    actions = [(name, holds.label(name), holds.is_held(name)) for name in holds.known_actions()]
    return render(request, "checkpoints/ledger/holds.html", {"actions": actions, "rules": rules})


@transaction.atomic
def _hold_or_release(request: HttpRequest) -> None:
    """Each button names what it does, so a second press never flips it back."""
    if "release" in request.POST:
        locks.expire_if_idle()
        # A hold that was placed since is not this press's to lift.
        check_shown(request, _rules(lock=True), "What is on hold")
        holds.release(action := request.POST["release"], author(request))
        tell(request, f"Released {action or 'every action'}.")
    elif "hold" in request.POST:
        holds.hold(action := request.POST["hold"], author(request))
        tell(request, f"Held {action or 'every action'}.")
    else:
        raise Http404


def _rules(*, lock: bool = False) -> list[tuple[Any, ...]]:
    rules = Hold.objects.select_for_update() if lock else Hold.objects.all()
    return list(rules.order_by("action").values_list("action", "held", "at"))
