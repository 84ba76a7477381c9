import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError
from django.db import transaction

from checkpoints_site import accounts
from checkpoints_site.roles import ROLES, give_role
from runs.management import base

# 0.1.0 took such passwords, so a script that gives one is warned, and goes on.
ADVISORY = ("password_too_similar", "password_entirely_numeric")


class Command(base.Command):
    help = "Adds a person who can sign in. Asks for the password, or reads it from standard input."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--role", choices=ROLES, default="operator")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            user = User(username=accounts.name_field().clean(options["name"]))
            accounts.check_name_is_free(user.username)
            password = _ask_password()
            self._check(password, user)
            user.set_password(password)
            with transaction.atomic():
                accounts.lock()
                accounts.check_name_is_free(user.username)
                user.save()
                give_role(user, options["role"], base.whoever_typed())
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        self.say(f"Added {user.username}, with the role {options['role']}.")

    def _check(self, password: str, user: User) -> None:
        try:
            validate_password(password, user)
        except ValidationError as error:
            if sys.stdin.isatty() or any(each.code not in ADVISORY for each in error.error_list):
                raise
            self.stderr.write(f"Warning: {' '.join(error.messages)} Choose a better one soon.")


def _ask_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass.getpass()
    if password != getpass.getpass("Again: "):
        raise CommandError("The two passwords differ.")
    return password
