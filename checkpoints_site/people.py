"""The admins' page of people and their roles."""

from typing import Any

from axes.utils import reset
from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from checkpoints_site.roles import ROLES, give_role, role_of
from ledger.models import AuditEvent
from ledger.pages.access import AMEND, allow, author
from ledger.pages.forms import Form
from ledger.pages.paging import page_of
from ledger.pages.rendering import render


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


@allow(get=AMEND, post=AMEND)
def people(request: HttpRequest, user_id: int | None = None) -> HttpResponse:
    person = get_object_or_404(User, pk=user_id) if user_id else User()
    if person == request.user:  # so that there is always an admin left
        messages.warning(request, "Only another admin can change your own role.")
        return redirect("people")
    form = PersonForm(request.POST if request.method == "POST" else None, person)
    if form.is_valid():
        try:
            form.save(author(request))
        except IntegrityError:
            form.add_error("username", "Someone has that name already.")
        else:
            messages.success(request, f"Saved {person.username}.")
            return redirect("people")
    page = page_of(request, User.objects.prefetch_related("groups"), newest_first=False)
    rows = [(each, role_of(each)) for each in page.rows]
    context = {"form": form, "page": page, "people": rows, "person": person if user_id else None}
    return render(request, "site/people.html", context)
