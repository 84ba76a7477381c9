"""The forms that change the ledger, and what every form is built on."""

import json
from decimal import Decimal
from typing import Any

from django import forms
from django.forms.renderers import DjangoTemplates

from ledger import holds, statement
from ledger.actions import description_of
from ledger.base import values
from ledger.base.money import Money, minor_digits
from ledger.models import Entry


class Form(forms.Form):
    default_renderer = DjangoTemplates()  # the stylesheet fits this one's markup

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.setdefault("label_suffix", "")
        super().__init__(*args, **kwargs)

    def refuse(self, field: str | None, why: object) -> None:
        """At the field if the form shows it, and above them all if not."""
        shown = field and field in self.fields and not self.fields[field].widget.is_hidden
        self.add_error(field if shown else None, str(why))


class CurrencyField(forms.CharField):
    widget = forms.TextInput({"placeholder": "Such as USD", "autocapitalize": "characters"})

    def clean(self, value: Any) -> str:
        code: str = super().clean(value)
        if code and minor_digits(code) is None:
            raise forms.ValidationError("Give a currency's code of three letters, such as USD.")
        return code.upper()


def bare_subject(text: str) -> str:
    """1042, for "Order 1042" or "#1042"."""
    return text.rpartition(" ")[2].lstrip("#")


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
    action = forms.ChoiceField(
        choices=lambda: [
            ("", "Choose one"),
            *((name, holds.label(name)) for name in holds.known_actions()),
        ]
    )
    subject = forms.CharField(max_length=200, help_text="Just as its runs name it, such as 1042.")
    confirmation_id = confirmation_field()
    amount = forms.DecimalField(
        label="Amount, if money moved",
        required=False,
        widget=forms.TextInput({"inputmode": "decimal"}),
        help_text="Such as 84.20. A run that asks for another amount then blocks.",
        error_messages={
            "invalid": "Write it in digits, with a point and no commas, such as 1084.20."
        },
    )
    currency = CurrencyField(required=False)
    request = forms.CharField(
        label="Request (optional)",
        required=False,
        max_length=100_000,
        help_text="The whole of it, as JSON. A run that asks for anything else then blocks.",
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
            usual = described.amount in (None, "amount") and not described.currency
            if usual and ("amount" in request or "currency" in request):
                if not (money := described.money(request)) or money.amount <= 0:
                    raise ValueError("it needs a currency, and an amount in whole minor units")
                request["currency"] = request["currency"].lower()
            return values.encode(request)
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"That JSON can't be used: {error}.") from None

    def clean(self) -> None:
        given = self.cleaned_data
        if "subject" in given:
            self._question_the_subject(given["subject"])
        if {"action", "amount", "currency", "request"} <= given.keys():
            given["request_json"] = given.pop("request")
            given["money"] = self._money(given.pop("amount"), given.pop("currency"))

    def _money(self, amount: Decimal | None, currency: str) -> Money | None:
        action, request_json = self.cleaned_data["action"], self.cleaned_data["request_json"]
        requested = description_of("", action).money(values.decode(request_json or "{}"))
        money = Money.of(amount, currency)
        if amount is None and (currency or (not requested and statement.moves_money(action))):
            self.add_error("amount", "Give the amount, or the statement would not add up.")
        elif amount is not None and not currency:
            self.add_error("currency", "Give the amount's currency, such as USD.")
        elif amount is not None and (not money or amount <= 0):
            digits = minor_digits(currency)
            self.add_error(
                "amount",
                f"Give an amount above 0 and below 14 digits, with at most {digits} decimals.",
            )
        elif money and request_json and money != requested:
            self.add_error(
                "request", f"This asks for {requested or 'no amount'}, and the amount is {money}."
            )
        return money

    def _question_the_subject(self, subject: str) -> None:
        """A subject that runs write another way would not keep them from doing it again."""
        bare = bare_subject(subject)
        known = Entry.objects.values_list("subject", flat=True)
        if known.filter(subject=subject).exists():
            return
        alike = known.filter(subject__in=[bare, f"#{bare}", bare.upper(), bare.lower()]).first()
        other = alike or bare
        if other in ("", subject):
            return
        # The box vouches for this very subject, and not for one that is typed later.
        vouched = self.data.get("as_typed") == subject
        box = forms.CheckboxInput({"value": subject}, check_test=lambda _: vouched)
        self.fields["as_typed"] = forms.BooleanField(
            label=f"Its runs do name it “{subject}”", required=False, widget=box
        )
        self.order_fields(["action", "subject", "as_typed"])
        if not vouched:
            self.add_error(
                "subject",
                f"A run for “{other}” would not match “{subject}”, and would do it again. "
                "Correct it, or tick the box below.",
            )
