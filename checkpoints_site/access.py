"""The admins' pages: people, tokens, and the log of who did what."""

from typing import Any

from axes.utils import reset
from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from checkpoints_site.roles import ROLES, give_role, role_of
from ledger.base.values import storable
from ledger.models import AuditEvent
from ledger.pages.editing import admins_only, form_page
from ledger.pages.forms import Form
from ledger.pages.paging import page_of
from runs.api.tokens import TokenForm
from runs.models import Token


class PersonForm(Form):
    username = forms.CharField(max_length=150, validators=[User.username_validator])
    role = forms.ChoiceField(choices=[(role, role.capitalize()) for role in ROLES])
    password = forms.CharField(
        strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )
    is_active = forms.BooleanField(label="Can sign in", required=False)

    def __init__(self, data: Any, person: User) -> None:
        role = role_of(person) if person.pk else "operator"
        super().__init__(data, initial={"role": role, "is_active": person.is_active})
        self.person = person
        del self.fields["username" if person.pk else "is_active"]
        if person.pk:
            self.fields["password"].required, self.fields["password"].label = (
                False,
                "New password (optional)",
            )

    def clean_password(self) -> str:
        if password := self.cleaned_data["password"]:
            validate_password(password, self.person)
        return str(password)

    @transaction.atomic
    def save(self, by: str) -> None:
        person, given = self.person, self.cleaned_data
        # Two admins who demote each other at once take turns, and the second is no longer one.
        pair = (
            User.objects.select_for_update()
            .filter(username__in=[by, person.username])
            .order_by("pk")
        )
        if not any(each.username == by and each.has_perm("ledger.amend_entry") for each in pair):
            raise PermissionDenied
        was = role_of(person) if person.pk else None
        person.username = given.get("username", person.username)
        if person.is_active != given.get("is_active", True):
            person.is_active = not person.is_active
            AuditEvent.record(
                by, f"{'Restored' if person.is_active else 'Ended'} the access of {person.username}"
            )
        if given["password"]:
            person.set_password(given["password"])
            reset(username=person.username)
            AuditEvent.record(by, f"Set the password of {person.username}")
        person.save()
        if given["role"] != was:
            give_role(person, given["role"], by)


@admins_only
@form_page
def people(request: HttpRequest, user_id: int | None = None) -> HttpResponse:
    person = get_object_or_404(User, pk=user_id) if user_id else User()
    if person == request.user:  # so that there is always an admin left
        messages.warning(request, "Only another admin can change your own role.")
        return redirect("people")
    form = PersonForm(request.POST if request.method == "POST" else None, person)
    if form.is_valid():
        try:
            form.save(request.user.get_username())
        except IntegrityError:
            form.add_error("username", "Someone has that name already.")
        else:
            messages.success(request, f"Saved {person.username}.")
            return redirect("people")
    page = page_of(request, User.objects.prefetch_related("groups"), newest_first=False)
    rows = [(each, role_of(each)) for each in page.rows]
    context = {"form": form, "page": page, "people": rows, "person": person if user_id else None}
    return render(request, "access/people.html", context)


@admins_only
@never_cache
@form_page
def tokens(request: HttpRequest) -> HttpResponse:
    form = TokenForm(request.POST if request.method == "POST" else None)
    # Shown in this one answer, and never put in a cookie or the session.
    secret = form.is_valid() and form.issue(request.user.get_username())
    page = page_of(request, Token.objects.all())
    context = {"form": TokenForm() if secret else form, "secret": secret, "page": page}
    return render(request, "access/tokens.html", context)


@admins_only
@require_POST
def revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    get_object_or_404(Token, pk=token_id).revoke(request.user.get_username())
    return redirect("tokens")


@admins_only
@require_safe
def log(request: HttpRequest) -> HttpResponse:
    by = storable(request.GET.get("by", ""))
    page = page_of(request, AuditEvent.objects.filter(by=by) if by else AuditEvent.objects.all())
    return render(request, "access/log.html", {"page": page, "by": by})
