from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from runs.management import base
from runs.models import Token
from runs.models.tokens import VERBS


class Command(base.Command):
    help = "Makes, lists and revokes the API's tokens. A new one is printed once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("what", choices=["add", "list", "revoke"])
        parser.add_argument("name", metavar="NAME", nargs="?", default="")
        parser.add_argument("--verbs", default="", help=f"comma-separated, of {', '.join(VERBS)}")
        parser.add_argument("--agents", default="", help="comma-separated; default: every agent")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["what"] == "add":
            self._add(options)
        elif options["what"] == "list":
            for token in Token.objects.filter(revoked_at=None).order_by("name"):
                self.say(f"{token.name}: {token.scope}")
        elif (
            found := options["name"].isprintable()
            and Token.objects.filter(name=options["name"]).first()
        ):
            revoked = found.revoke(base.whoever_typed())
            self.say(f"Revoked the {found}." if revoked else f"The {found} was already revoked.")
        else:
            raise CommandError(f"No token is named {options['name']!r}.")

    def _add(self, options: dict[str, Any]) -> None:
        from runs.api.tokens import TokenForm

        lists = {name: options[name].replace(",", " ").split() for name in ("verbs", "agents")}
        form = TokenForm({"name": options["name"], **lists})
        if not (secret := form.is_valid() and form.issue(base.whoever_typed())):
            field, problems = next(iter(form.errors.items()))
            raise CommandError(f"{'NAME' if field == 'name' else '--' + field}: {problems[0]}")
        self.say(secret)
