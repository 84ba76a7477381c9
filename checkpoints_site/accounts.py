"""What holds for every account, whether a page or a command changes it."""

import unicodedata

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.forms import UsernameField
from django.contrib.auth.models import Permission, User
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError


def lock() -> None:
    """Changes to accounts take turns on one row, since a new name has no row of its own to lock."""
    always_there = Permission.objects.filter(codename="amend_entry")
    list(always_there.select_for_update(no_key=True).order_by("pk"))


def name_field() -> UsernameField:
    return UsernameField(
        max_length=150,
        validators=[User.username_validator],
        error_messages={"required": "Give a username."},
    )


def check_name_is_free(name: str) -> None:
    """Compared here, because SQLite ignores the case of ASCII letters only."""
    for other in User.objects.values_list("username", flat=True):
        if _folded(other) == _folded(name):
            raise ValidationError(f"A user with that name already exists: {other}.")


def end_sessions(person: User) -> None:
    """Django only ignores the sessions of someone without access, and would honour them again."""
    theirs = [
        session.pk
        for session in Session.objects.iterator()
        if session.get_decoded().get(SESSION_KEY) == str(person.pk)
    ]
    Session.objects.filter(pk__in=theirs).delete()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
