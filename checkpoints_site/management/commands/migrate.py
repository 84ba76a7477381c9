"""Django's own command, which takes a database of 0.1.0 over before it migrates it."""

from typing import Any

from django.core.management import CommandError
from django.core.management.commands import migrate
from django.db import DEFAULT_DB_ALIAS

from checkpoints_site import upgrade


class Command(migrate.Command):
    def handle(self, *args: Any, **options: Any) -> None:
        changes_ours = (
            options["database"] == DEFAULT_DB_ALIAS
            and options["app_label"] in (None, "runs", "ledger")
            and not (options["plan"] or options["check_unapplied"] or options["prune"])
        )
        if not (changes_ours and upgrade.is_due()):
            super().handle(*args, **options)
            return
        # The migrations of `runs` bring all of the ledger's with them, but not the other way round.
        target = options["migration_name"] or ""
        is_a_part = target or options["app_label"] == "ledger"
        if is_a_part and not target.startswith(("zero", "0001")):
            raise CommandError(
                "A database of 0.1.0 is migrated all at once, or its processes could go on "
                "writing to it half way. Name no app and no migration."
            )
        with upgrade.taking_over(self.stderr.write):
            super().handle(*args, **options)
