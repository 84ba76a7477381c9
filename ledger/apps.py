from typing import Any

from django.apps import AppConfig, apps
from django.db import router
from django.db.models.signals import post_migrate


class LedgerConfig(AppConfig):
    name = "ledger"
    default_auto_field = "django.db.models.BigAutoField"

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
