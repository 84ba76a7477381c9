"""Issuing tokens, and checking the one that a request bears."""

import secrets
from contextlib import suppress
from datetime import timedelta

from django import forms
from django.db import IntegrityError, OperationalError
from django.http import HttpRequest
from django.utils.crypto import salted_hmac
from django.utils.http import urlsafe_base64_encode
from ninja.security import HttpBearer

from ledger.base import clock
from ledger.pages.forms import Form
from runs.api.errors import ApiError
from runs.engine.agents import public_agents
from runs.models import Token
from runs.models.tokens import PREFIX, VERBS


class TokenForm(Form):
    name = forms.SlugField(
        max_length=100,
        help_text="What the log will call it, such as shop.",
        error_messages={"invalid": "Use only the letters a to z, digits, hyphens and underscores."},
    )
    verbs = forms.MultipleChoiceField(
        label="It may",
        choices=list(VERBS.items()),
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one thing that it may do."},
    )
    agents = forms.MultipleChoiceField(
        label="Only for these agents (with none ticked, for all)",
        choices=lambda: [(name, name) for name in public_agents()],
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    def secret_for(self, by: str) -> str:
        """The same when this person sends this form again, so that it need never be stored.

        It takes both the site's key and the form's random `once`, which is stored nowhere.
        """
        press = [self.data.get("once") or secrets.token_urlsafe(), by, self.cleaned_data]
        keyed = salted_hmac(__name__, ascii(press), algorithm="sha256")
        return PREFIX + urlsafe_base64_encode(keyed.digest())

    def issue(self, by: str) -> str:
        try:
            return Token.issue(by=by, secret=self.secret_for(by), **self.cleaned_data)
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
            # Reads and metrics must go on when the disk is full.
            with suppress(OperationalError):
                Token.objects.filter(pk=found.pk).update(used_at=now)
        return found
