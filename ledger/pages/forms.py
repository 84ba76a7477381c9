import json
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.forms.renderers import DjangoTemplates
from django.utils import timezone

from ledger import holds
from ledger.actions import description_of
from ledger.base import values
from ledger.models import Entry, State

# More than IDs and times can ever be out of step by.
OUT_OF_ORDER = timedelta(hours=1)


class Form(forms.Form):
    default_renderer = DjangoTemplates  # the stylesheet fits this one's markup

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.setdefault("label_suffix", "")
        super().__init__(*args, **kwargs)


def reason_field() -> forms.CharField:
    return forms.CharField(
        max_length=2000,
        widget=forms.Textarea({"rows": 2}),
        help_text="What you checked, and where. It is kept for good, with your name.",
    )


def confirmation_field() -> forms.CharField:
    return forms.CharField(label="Confirmation ID", max_length=500, help_text="The provider's own.")


class AmendmentForm(Form):
    version = forms.IntegerField(widget=forms.HiddenInput, min_value=0)
    confirmation_id = confirmation_field()
    reason = reason_field()
    override = forms.BooleanField(
        label="Its worker was never seen to end. I have made sure that it is gone.", required=False
    )


class OutsideEffectForm(Form):
    action = forms.ChoiceField(choices=lambda: [(name, name) for name in holds.known_actions()])
    subject = forms.CharField(max_length=200, help_text="Just as its runs name it, such as 1042.")
    confirmation_id = confirmation_field()
    request = forms.CharField(
        label="Request (optional)",
        required=False,
        max_length=100_000,
        help_text='As JSON, such as {"amount": 8420, "currency": "usd"}. A run that asks for '
        "anything else then blocks. Left empty, it meets whatever a run asks for.",
    )
    reason = reason_field()

    def clean_request(self) -> str:
        if not self.cleaned_data["request"]:
            return ""
        try:
            request = json.loads(self.cleaned_data["request"])
            if not isinstance(request, dict):
                raise ValueError("it must be an object")
            described = description_of("", self.cleaned_data.get("action", ""))
            usual = not (described.amount or described.currency)
            if usual and ("amount" in request or "currency" in request):
                if not (money := described.money(request)) or money.amount <= 0:
                    raise ValueError("it needs a currency, and an amount in whole minor units")
                request["currency"] = request["currency"].lower()
            return values.encode(request)
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"That JSON can't be used: {error}.") from None


def date_field(label: str) -> forms.DateField:
    return forms.DateField(label=label, required=False, widget=forms.DateInput({"type": "date"}))


class SearchForm(Form):
    q = forms.CharField(label="Subject or confirmation ID", required=False, max_length=500)
    action = forms.CharField(required=False, max_length=80)
    state = forms.ChoiceField(required=False, choices=[("", "Any"), *State.choices])
    since = date_field("From")
    until = date_field("To")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choices = [("", "Any"), *((name, name) for name in holds.known_actions())]
        self.fields["action"].widget = forms.Select(choices=choices)

    def entries(self, *, whole: bool = False) -> QuerySet[Entry]:
        entries: QuerySet[Entry] = Entry.objects.all()
        if not self.is_valid():
            return entries.none()
        asked = self.cleaned_data
        if action := asked["action"]:
            entries = entries.filter(Q(action=action) | Q(action__startswith=f"{action}:"))
        if asked["state"]:
            entries = entries.filter(state=asked["state"])
        if asked["since"]:
            entries = _since(entries, start_of(asked["since"]))
        if asked["until"]:
            entries = _before(entries, start_of(asked["until"], days_later=1))
        if text := asked["q"]:
            # A whole number or ID is found by index; only a part of one needs a scan.
            exact = Q(subject__in=[text, text.removeprefix("#")]) | Q(confirmation_id=text)
            part = Q(subject__icontains=text) | Q(confirmation_id__icontains=text) | Q(key=text)
            part |= Q(left_standing__contains=text)
            entries = entries.filter(
                exact if whole or Entry.objects.filter(exact).exists() else part
            )
        return entries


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
