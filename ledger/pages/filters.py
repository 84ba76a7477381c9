"""Choosing entries and movements, for the pages, the downloads, the API and the commands."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.utils import timezone

from ledger import holds, statement
from ledger.models import Entry, Movement, Send, State
from ledger.pages.forms import CurrencyField, Form, bare_subject

# More than IDs and times can ever be out of step by.
OUT_OF_ORDER = timedelta(hours=1)


class DateField(forms.DateField):
    widget = forms.DateInput({"type": "date"})


class DatesForm(Form):
    """Both days count, in the zone that the pages show."""

    since = DateField(label="From", required=False)
    until = DateField(label="To", required=False)

    def clean_until(self) -> date | None:
        since: date | None = self.cleaned_data.get("since")
        until: date | None = self.cleaned_data["until"]
        if since and until and until < since:
            raise forms.ValidationError("This is before the first day.")
        return until


class _ActionForm(DatesForm):
    action = forms.CharField(required=False, max_length=80)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        names = dict.fromkeys(filter(None, [*holds.known_actions(), data.get("action")]))
        choices = [("", "Any"), *((name, holds.label(name)) for name in names)]
        self.fields["action"].widget = forms.Select(choices=choices)

    def entries_of_the_action(self) -> QuerySet[Entry]:
        """With their undos."""
        entries: QuerySet[Entry] = Entry.objects.all()
        if action := self.cleaned_data["action"]:
            return entries.filter(Q(action=action) | Q(action__startswith=f"{action}:"))
        return entries


class StatementForm(_ActionForm):
    currency = CurrencyField(required=False)
    field_order = ["action", "currency"]

    def clean_action(self) -> str:
        """A mistyped name would give an empty statement."""
        action: str = self.cleaned_data["action"]
        try:
            holds.check_action(action)
        except holds.UnknownAction as error:
            raise forms.ValidationError(str(error)) from None
        return action

    def movements(self) -> QuerySet[Movement]:
        movements: QuerySet[Movement] = Movement.objects.all()
        if not self.is_valid():
            return movements.none()
        asked = self.cleaned_data
        if asked["action"]:
            movements = movements.filter(action=asked["action"])
        if asked["currency"]:  # an amount that is unknown may be in this currency
            priced = [asked["action"]] if asked["action"] else holds.known_actions()
            unknown = Q(currency="", action__in=list(filter(statement.moves_money, priced)))
            movements = movements.filter(Q(currency=asked["currency"]) | unknown)
        if asked["since"]:
            movements = movements.filter(at__gte=start_of(asked["since"]))
        if asked["until"]:
            movements = movements.filter(at__lt=start_of(asked["until"], days_later=1))
        return movements

    def summary(self, movements: QuerySet[Movement]) -> statement.Summary:
        entries = self.entries_of_the_action()
        if until := self.cleaned_data["until"]:
            entries = entries.filter(created_at__lt=start_of(until, days_later=1))
        return statement.summarise(movements, entries)


class SearchForm(_ActionForm):
    q = forms.CharField(label="Subject or confirmation ID", required=False, max_length=500)
    state = forms.ChoiceField(required=False, choices=[("", "Any"), *State.choices])
    field_order = ["q", "action", "state"]

    def entries(self, *, whole: bool = False) -> QuerySet[Entry]:
        if not self.is_valid():
            return Entry.objects.none()
        entries, asked = self.entries_of_the_action(), self.cleaned_data
        if asked["state"]:
            entries = entries.filter(state=asked["state"])
        if asked["since"]:
            entries = _since(entries, start_of(asked["since"]))
        if asked["until"]:
            entries = _before(entries, start_of(asked["until"], days_later=1))
        if text := asked["q"]:
            # A whole number or ID is found by index; only a part of one needs a scan.
            named = entries_named(text, *([] if whole else [bare_subject(text)]))
            part = Q(subject__icontains=text) | Q(confirmation_id__icontains=text) | Q(key=text)
            part |= _with_movements(Q(confirmation_id__icontains=text) | Q(key=text))
            part |= Q(pk__in=Send.objects.filter(remark__icontains=text).values("entry"))
            entries = entries.filter(
                named if whole or Entry.objects.filter(named).exists() else part
            )
        return entries


def entries_named(text: str, *subjects: str) -> Q:
    """By a subject, or by any ID that was ever confirmed."""
    movements = Movement.objects.filter(confirmation_id=text)
    ids = {each for pair in movements.values_list("entry", "undo_entry") for each in pair if each}
    return Q(subject__in=[text, text.removeprefix("#"), *subjects]) | Q(pk__in=ids)


def _with_movements(condition: Q) -> Q:
    movements = Movement.objects.filter(condition)
    return Q(pk__in=movements.values("entry")) | Q(pk__in=movements.values("undo_entry"))


def _since(entries: QuerySet[Entry], moment: datetime) -> QuerySet[Entry]:
    """Pages go by ID, so a span of time is also given as a span of IDs, with room to spare."""
    earlier = Entry.objects.filter(created_at__lt=moment - OUT_OF_ORDER).order_by("-created_at")
    return entries.filter(
        created_at__gte=moment, pk__gt=earlier.values_list("pk", flat=True).first() or 0
    )


def _before(entries: QuerySet[Entry], moment: datetime) -> QuerySet[Entry]:
    later = Entry.objects.filter(created_at__gt=moment + OUT_OF_ORDER).order_by("created_at")
    bound = later.values_list("pk", flat=True).first()
    return entries.filter(created_at__lt=moment, **({"pk__lt": bound} if bound else {}))


def start_of(day: date, days_later: int = 0) -> datetime:
    day = min(max(day, date(1970, 1, 1)), date(9000, 1, 1))
    return timezone.make_aware(datetime.combine(day + timedelta(days=days_later), time()))
