"""Viewers look, operators start and resume, and admins amend the ledger and manage access."""

from django.contrib.auth.models import Group, Permission, User
from django.db import transaction

from ledger.models import AuditEvent

_PERMISSIONS = {"viewer": [], "operator": ["operate"], "admin": ["operate", "amend_entry"]}
ROLES = tuple(_PERMISSIONS)


@transaction.atomic
def give_role(user: User, role: str, by: str = "") -> None:
    group, _ = Group.objects.get_or_create(name=f"{role}s")
    ours = Permission.objects.filter(content_type__app_label__in=["runs", "ledger"])
    group.permissions.add(*ours.filter(codename__in=_PERMISSIONS[role]))
    user.groups.remove(*Group.objects.filter(name__in=[f"{each}s" for each in ROLES]))
    user.groups.add(group)
    if role != "admin" and user.is_superuser:
        user.is_superuser = False
        user.save(update_fields=["is_superuser"])
    if by:
        AuditEvent.record(by, f"Made {user.username} {a_role(role)}")


def a_role(role: str) -> str:
    return f"{'a' if role == 'viewer' else 'an'} {role}"


def role_of(user: User) -> str:
    """Someone with no role may only look."""
    names = {group.name for group in user.groups.all()}
    held = [role for role in ROLES if f"{role}s" in names]
    return "admin" if user.is_superuser else (held or ["viewer"])[-1]
