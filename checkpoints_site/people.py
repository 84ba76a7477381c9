"""The admins' page of people and their roles."""

from typing import Any

from axes.utils import reset
from django import forms
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from checkpoints_site import accounts
from checkpoints_site.roles import ROLES, a_role, give_role, role_of
from ledger.models import AuditEvent
from ledger.pages.access import AMEND, allow, author
from ledger.pages.forms import Form
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import Stale, check_shown, refuse, tell


class PersonForm(Form):
    username = accounts.name_field()
    role = forms.ChoiceField(
        choices=[(role, role.capitalize()) for role in ROLES], show_hidden_initial=True
    )
    password = forms.CharField(
        strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True)
    )
    is_active = forms.BooleanField(label="Can sign in", required=False, show_hidden_initial=True)

    def __init__(self, data: Any, person: User) -> None:
        role = role_of(person) if person.pk else "operator"
        super().__init__(data, initial={"role": role, "is_active": person.is_active})
        self.person = person
        del self.fields["username" if person.pk else "is_active"]
        if person.pk:
            self.fields["password"].required = False
            self.fields["password"].label = "New password (optional)"

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        self.person.username = name  # The password must not be like it.
        accounts.check_name_is_free(name)
        return name

    def clean_password(self) -> str:
        if password := self.cleaned_data["password"]:
            validate_password(password, self.person)
        return str(password)

    def carried_over_to(self, person: User) -> "PersonForm":
        """What the admin changed is kept, and what they left alone follows the person."""
        now = PersonForm(None, person).initial
        typed = {name: self.cleaned_data[name] for name in self.changed_data}
        shown = {self.add_initial_prefix(name): str(value) for name, value in now.items()}
        return PersonForm({**now, **typed, **shown}, person)


@sensitive_post_parameters("password")
@allow(get=AMEND, post=AMEND)
@never_cache  # A form that comes back holds the password that was typed.
def people(request: HttpRequest, user_id: int | None = None) -> HttpResponse:
    person = User() if user_id is None else get_object_or_404(User, pk=user_id)
    if person == request.user:  # so that there is always an admin left
        refuse(request, "Only another admin can change your own role.")
        return redirect("people")
    form = PersonForm(request.POST if request.method == "POST" else None, person)
    if form.is_valid():
        try:
            tell(request, _save(request, form))
            return redirect("people")
        except ValidationError as taken:
            form.add_error("username", taken)
        except Stale as stale:
            person = get_object_or_404(User, pk=user_id)
            form = form.carried_over_to(person)
            form.refuse(None, f"{stale} {_standing(person)} Your own changes are kept below.")
    context: dict[str, Any] = {"form": form, "facts": None}
    if user_id is None:
        page = page_of(request, User.objects.prefetch_related("groups"), newest_first=False)
        context |= {"page": page, "people": [(each, role_of(each)) for each in page.rows]}
    else:
        context |= {"person": person, "standing": _standing(person), "facts": _facts(person)}
    return render(request, "site/people.html", context)


def _save(request: HttpRequest, form: PersonForm) -> str:
    """Returns what it did."""
    person, given, by = form.person, form.cleaned_data, author(request)
    hashed = given["password"] and make_password(given["password"])  # Slow, so before the lock.
    with transaction.atomic():
        accounts.lock()
        # Two admins who demote each other at once take turns, and the second is no longer one.
        if not User.objects.get(username=by).has_perm(AMEND):
            raise PermissionDenied
        if person.pk:
            person = get_object_or_404(User.objects.select_for_update(no_key=True), pk=person.pk)
            check_shown(request, _facts(person), f"The account of {person.username}")
            return _change(person, given["role"], given["is_active"], hashed, by)
        accounts.check_name_is_free(person.username)
        person.save()
        _change(person, None, True, hashed, by)
        give_role(person, given["role"], by)
    return f"Added {person.username}, as {a_role(given['role'])}."


def _change(person: User, role: str | None, is_active: bool, hashed: str, by: str) -> str:
    name, did = person.username, []
    if person.is_active != is_active:
        person.is_active = is_active
        # On restoring too, since a sign-in may have been under way as the access ended.
        accounts.end_sessions(person)
        did.append(f"{'Restored' if is_active else 'Ended'} the access of {name}")
    if hashed:
        person.password = hashed
        reset(username=name)
        did.append(f"Set the password of {name}")
    person.save(update_fields=["is_active", "password"])
    for what in did:
        AuditEvent.record(by, what)
    if role and role != role_of(person):
        give_role(person, role, by)
        did.append(f"Made {name} {a_role(role)}")
    return ". ".join(did or [f"Nothing was changed for {name}"]) + "."


def _facts(person: User) -> list[object]:
    return [role_of(person), person.is_active, person.password]


def _standing(person: User) -> str:
    access = "can sign in" if person.is_active else "has no access"
    return f"{person.username} is {a_role(role_of(person))}, and {access}."
