"""Who may do what. Everyone who can sign in is an operator; admins may also amend the ledger."""

from django.contrib.auth.models import Group, Permission, User

ROLES = ("operator", "admin")


def give_role(user: User, role: str) -> None:
    admins, _ = Group.objects.get_or_create(name="admins")
    admins.permissions.add(
        Permission.objects.get(content_type__app_label="ledger", codename="amend_entry")
    )
    if role == "admin":
        user.groups.add(admins)
    else:
        user.groups.remove(admins)
