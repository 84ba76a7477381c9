from django.apps import AppConfig, apps
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from checkpoints_site.pooler import allow_for_a_pooler


class SiteConfig(AppConfig):
    name = "checkpoints_site"

    def ready(self) -> None:
        from checkpoints_site.roles import grant_new_permissions

        connection_created.connect(allow_for_a_pooler)
        post_migrate.connect(grant_new_permissions, sender=apps.get_app_config("runs"))
