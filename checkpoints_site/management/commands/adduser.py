import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError
from django.db import transaction

from checkpoints_site.roles import ROLES, give_role
from runs.management import base


class Command(base.Command):
    help = "Adds a person who can sign in. Asks for the password, or reads it from standard input."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--role", choices=ROLES, default="operator")

    def handle(self, *args: Any, **options: Any) -> None:
        user = User(username=options["name"])
        try:
            user.full_clean(exclude=["password"])
            password = _ask_password()
            validate_password(password, user)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        user.set_password(password)
        with transaction.atomic():
            user.save()
            give_role(user, options["role"], base.whoever_typed())
        self.say(f"Added {user.username}, with the role {options['role']}.")


def _ask_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass.getpass()
    if password != getpass.getpass("Again: "):
        raise CommandError("The two passwords differ.")
    return password
