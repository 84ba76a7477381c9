"""Viewers look, operators start and resume, and admins mend runs and entries and manage access."""

from typing import Any

from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission, User
from django.db import DEFAULT_DB_ALIAS, transaction

from ledger.models import AuditEvent

_PERMISSIONS = {"viewer": [], "operator": ["operate"], "admin": ["operate", "amend_entry", "mend"]}
ROLES = tuple(_PERMISSIONS)


@transaction.atomic
def give_role(user: User, role: str, by: str = "") -> None:
    group, _ = Group.objects.get_or_create(name=f"{role}s")
    _grant(group, role)
    user.groups.remove(*Group.objects.filter(name__in=[f"{each}s" for each in ROLES]))
    user.groups.add(group)
    if role != "admin" and user.is_superuser:
        user.is_superuser = False
        user.save(update_fields=["is_superuser"])
    if by:
        AuditEvent.record(by, f"Made {user.username} {a_role(role)}")


def grant_new_permissions(using: str = DEFAULT_DB_ALIAS, **sent: Any) -> None:
    """After a migration, so that people who have a role get what a release has added to it."""
    try:
        sent["apps"].get_model("auth", "Group")
    except (KeyError, LookupError):  # a flush, or a migration that stopped short of the groups
        return
    create_permissions(using=using, **sent)  # Django's own receiver comes after this one
    for role in ROLES:
        if group := Group.objects.using(using).filter(name=f"{role}s").first():
            _grant(group, role)


def _grant(group: Group, role: str) -> None:
    ours = Permission.objects.filter(content_type__app_label__in=["runs", "ledger"])
    group.permissions.add(*ours.filter(codename__in=_PERMISSIONS[role]))


def a_role(role: str) -> str:
    return f"{'a' if role == 'viewer' else 'an'} {role}"


def role_of(user: User) -> str:
    """Someone with no role may only look."""
    names = {group.name for group in user.groups.all()}
    held = [role for role in ROLES if f"{role}s" in names]
    return "admin" if user.is_superuser else (held or ["viewer"])[-1]
