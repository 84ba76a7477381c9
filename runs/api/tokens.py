"""Issuing tokens, and checking the one that a request bears."""

from datetime import timedelta

from django import forms
from django.db import IntegrityError
from django.http import HttpRequest
from ninja.security import HttpBearer

from ledger.base import clock
from ledger.pages.forms import Form
from runs.api.errors import ApiError
from runs.engine.agents import public_agents
from runs.models import Token
from runs.models.tokens import VERBS


class TokenForm(Form):
    name = forms.SlugField(max_length=100, help_text="What the log will call it, such as shop.")
    verbs = forms.MultipleChoiceField(
        label="It may", choices=list(VERBS.items()), widget=forms.CheckboxSelectMultiple
    )
    agents = forms.MultipleChoiceField(
        label="Only for these agents (with none ticked, for all)",
        choices=lambda: [(name, name) for name in public_agents()],
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    def issue(self, by: str) -> str:
        try:
            return Token.issue(by=by, **self.cleaned_data)
        except IntegrityError:
            self.add_error("name", "A token has, or once had, that name.")
            return ""


class Bearer(HttpBearer):
    def __init__(self, verb: str) -> None:
        super().__init__()
        self.verb = verb

    def __call__(self, request: HttpRequest) -> Token:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        return self.authenticate(request, secret.strip() if scheme.lower() == "bearer" else "")

    def authenticate(self, request: HttpRequest, token: str) -> Token:
        found = Token.holding(token)
        if found is None:
            raise ApiError(
                401, "Send a valid token, as Authorization: Bearer TOKEN.", "Authorization"
            )
        if self.verb not in found.verbs:
            raise ApiError(403, f"The {found} lacks the verb {self.verb}.", "Authorization")
        now = clock.now()
        if not found.used_at or now - found.used_at > timedelta(minutes=1):
            Token.objects.filter(pk=found.pk).update(used_at=now)
        return found
