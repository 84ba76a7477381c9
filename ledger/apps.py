from pathlib import Path
from typing import Any

from django.apps import AppConfig, apps
from django.db import router
from django.db.models.signals import post_migrate

_PACKAGE = Path(__file__).resolve().parent


class LedgerConfig(AppConfig):
    name = "ledger"
    default_auto_field = "django.db.models.BigAutoField"
    # Where Django finds templates/ and static/. A wheel has them in this package, and a checkout
    # has them beside it.
    path = str(_PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent)

    def ready(self) -> None:
        post_migrate.connect(self.name_installation, sender=self)

    def name_installation(self, using: str, **kwargs: Any) -> None:
        """Done at migration, so that even the earliest backup derives today's keys."""
        try:
            installation = kwargs.get("apps", apps).get_model("ledger", "Installation")
        except LookupError:  # this app is not migrated yet
            return
        if router.allow_migrate_model(using, installation):
            installation.objects.using(using).get_or_create(pk=1)
